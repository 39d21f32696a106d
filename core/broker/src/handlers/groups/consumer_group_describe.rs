//! ConsumerGroupDescribe 0-1. A classic group is not found, which sends a client to DescribeGroups.

use millrace_coordinator::DescribeConsumer;
use millrace_protocol::messages::consumer_group_describe::DescribedGroup;
use millrace_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use crate::handlers::{Call, Handler, Reply};

/// About what a member, or one of its topics, takes, built and encoded.
const ENTRY_BYTES: usize = 256;

async fn describe(request: &ConsumerGroupDescribeRequest, call: &Call) -> Vec<DescribedGroup> {
    let authorized_operations = super::authorized_operations(request.include_authorized_operations);
    let mut groups = Vec::new();
    for (group_id, answer) in call.consult_each(request.group_ids.clone(), DescribeConsumer) {
        groups.push(match answer.await {
            Ok(group) => DescribedGroup { authorized_operations, ..group },
            Err(error) => DescribedGroup {
                group_id,
                error_code: error.code,
                error_message: error.message,
                ..Default::default()
            },
        });
    }
    groups
}

fn size(groups: &[DescribedGroup]) -> usize {
    let members = groups.iter().flat_map(|group| &group.members);
    let entries = members
        .map(|it| 1 + it.subscribed_topic_names.len() + it.assignment.topic_partitions.len());
    entries.sum::<usize>() * ENTRY_BYTES
}

impl Handler for ConsumerGroupDescribeRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ConsumerGroupDescribeResponse>> + 'static {
        async move {
            let build = async || describe(&self, &call).await;
            let (groups, memory) = call.build_response(build, |groups| size(groups)).await;
            Reply::Send(ConsumerGroupDescribeResponse { groups, throttle_time_ms: 0 }, memory)
        }
    }
}
