//! OffsetFetch 1-9. Below version 8 it is for one group, and version 1 has errors only for
//! partitions. A group that is named twice is refused the second time.
//!
//! With `require_stable`, a partition is refused while an open transaction has an offset for it.

use std::collections::BTreeSet;

use millrace_coordinator::FetchStable;
use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use millrace_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

const MANY_GROUPS_VERSION: i16 = 8;

fn fail(topic: OffsetFetchRequestTopics, error_code: ErrorCode) -> OffsetFetchResponseTopics {
    let rows =
        topic.partition_indexes.into_iter().map(|partition_index| OffsetFetchResponsePartitions {
            partition_index,
            committed_offset: -1,
            metadata: Some(String::new()),
            error_code,
            ..Default::default()
        });
    OffsetFetchResponseTopics { name: topic.name, partitions: rows.collect() }
}

/// Asks the coordinator before it returns. A topic that the caller may not describe is refused if
/// it was named, and is otherwise left out.
fn ask<'a>(
    call: &Call,
    rights: &'a Rights<'a>,
    mut group: OffsetFetchRequestGroup,
    is_stable: bool,
) -> Result<
    impl Future<Output = Result<Vec<OffsetFetchResponseTopics>, ErrorCode>> + use<'a>,
    ErrorCode,
> {
    rights.check(Operation::Describe, Target::Group(&group.group_id))?;
    let is_denied = |topic: &mut OffsetFetchRequestTopics| {
        rights.check(Operation::Describe, Target::Topic(&topic.name)).is_err()
    };
    let denied = group.topics.iter_mut().flat_map(|topics| topics.extract_if(.., is_denied));
    let denied: Vec<_> = denied.map(|it| fail(it, ErrorCode::TOPIC_AUTHORIZATION_FAILED)).collect();
    let place = call.place(&group.group_id);
    let answer = match is_stable {
        true => call.consult(place, FetchStable(group)),
        false => call.consult(place, group),
    };
    Ok(async move {
        let mut topics = answer.await.map_err(|error| error.code)?;
        topics.retain(|topic| rights.allow(Operation::Describe, Target::Topic(&topic.name)));
        topics.extend(denied);
        Ok(topics)
    })
}

async fn fetch(
    call: &Call,
    groups: Vec<OffsetFetchRequestGroup>,
    is_stable: bool,
) -> Vec<OffsetFetchResponseGroup> {
    let (rights, mut seen) = (call.rights(), BTreeSet::new());
    let answers = groups.into_iter().map(|group| match seen.insert(group.group_id.clone()) {
        true => (group.group_id.clone(), ask(call, &rights, group, is_stable)),
        false => (group.group_id, Err(ErrorCode::INVALID_REQUEST)),
    });
    let mut groups = Vec::new();
    for (group_id, answer) in answers.collect::<Vec<_>>() {
        let result = match answer {
            Ok(answer) => answer.await,
            Err(code) => Err(code),
        };
        let error_code = result.as_ref().err().copied().unwrap_or_default();
        groups.push(OffsetFetchResponseGroup {
            group_id,
            error_code,
            topics: result.unwrap_or_default(),
        });
    }
    groups
}

fn to_old(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let rows = topic.partitions.into_iter().map(|row| OffsetFetchResponsePartition {
        partition_index: row.partition_index,
        committed_offset: row.committed_offset,
        committed_leader_epoch: row.committed_leader_epoch,
        metadata: row.metadata,
        error_code: row.error_code,
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: rows.collect() }
}

fn to_new(topic: OffsetFetchRequestTopic) -> OffsetFetchRequestTopics {
    OffsetFetchRequestTopics { name: topic.name, partition_indexes: topic.partition_indexes }
}

impl Handler for OffsetFetchRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        mut self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetFetchResponse>> + 'static {
        async move {
            if call.version < MANY_GROUPS_VERSION {
                let topics = self.topics.clone().map(|it| it.into_iter().map(to_new).collect());
                let group_id = self.group_id;
                self.groups =
                    vec![OffsetFetchRequestGroup { group_id, topics, ..Default::default() }];
            }
            let size = |groups: &Vec<OffsetFetchResponseGroup>| {
                let rows = groups.iter().flat_map(|it| &it.topics).flat_map(|it| &it.partitions);
                let bytes =
                    rows.map(|row| size_of_val(row) + row.metadata.as_ref().map_or(0, String::len));
                2 * bytes.sum::<usize>()
            };
            let build = async || fetch(&call, self.groups.clone(), self.require_stable).await;
            let (mut groups, memory) = call.build_response(build, size).await;

            let response = match groups.pop_if(|_| call.version < MANY_GROUPS_VERSION) {
                None => OffsetFetchResponse { groups, ..Default::default() },
                Some(OffsetFetchResponseGroup { error_code, topics, .. }) => {
                    let topics = if error_code.is_error() && call.version < 2 {
                        let asked = self.topics.into_iter().flatten();
                        asked.map(|it| to_old(fail(to_new(it), error_code))).collect()
                    } else {
                        topics.into_iter().map(to_old).collect()
                    };
                    OffsetFetchResponse { topics, error_code, ..Default::default() }
                }
            };
            Reply::Send(response, memory)
        }
    }
}
