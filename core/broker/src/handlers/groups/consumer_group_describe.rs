//! ConsumerGroupDescribe 0-1. A classic group is not found, which sends a client to DescribeGroups.

use millrace_coordinator::{DescribeConsumer, GroupError};
use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::consumer_group_describe::DescribedGroup;
use millrace_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

/// About what a member, or one of its topics, takes, built and encoded.
const ENTRY_BYTES: usize = 256;

/// The message names no topic, since that is what must not be shown.
fn check_topics(group: DescribedGroup, rights: &Rights<'_>) -> Result<DescribedGroup, GroupError> {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    let may_describe = assignments
        .flat_map(|assignment| &assignment.topic_partitions)
        .all(|it| rights.check(Operation::Describe, Target::Topic(&it.topic_name)).is_ok());
    if may_describe {
        return Ok(group);
    }
    let message = "the group reads a topic that the ACLs do not allow the caller to Describe";
    Err(GroupError { code: ErrorCode::TOPIC_AUTHORIZATION_FAILED, message: Some(message.into()) })
}

async fn describe(request: &ConsumerGroupDescribeRequest, call: &Call) -> Vec<DescribedGroup> {
    let (ids, rights) = (request.group_ids.clone(), call.rights());
    let mut groups = Vec::new();
    for (group_id, answer) in call.consult_each(ids, Operation::Describe, DescribeConsumer) {
        groups.push(match answer.await.and_then(|group| check_topics(group, &rights)) {
            Ok(group) => DescribedGroup {
                authorized_operations: rights
                    .operations(request.include_authorized_operations, Target::Group(&group_id)),
                ..group
            },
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
    const RULE: Rule<Self> = Rule::EachItem;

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
