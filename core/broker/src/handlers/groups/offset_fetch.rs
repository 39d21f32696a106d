//! OffsetFetch 1-9. Below version 8 it is for one group, and version 1 has errors only for
//! partitions. A group that is named twice is refused the second time.

use std::collections::BTreeSet;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use millrace_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use crate::handlers::{Call, Handler, Reply};

const MANY_GROUPS_VERSION: i16 = 8;

async fn fetch(call: &Call, groups: Vec<OffsetFetchRequestGroup>) -> Vec<OffsetFetchResponseGroup> {
    let mut seen = BTreeSet::new();
    let answers = groups.into_iter().map(|group| {
        let id = group.group_id.clone();
        let answer = seen.insert(id.clone()).then(|| call.consult(call.place(&id), group));
        (id, answer)
    });
    let mut groups = Vec::new();
    for (group_id, answer) in answers.collect::<Vec<_>>() {
        let result = match answer {
            Some(answer) => answer.await.map_err(|error| error.code),
            None => Err(ErrorCode::INVALID_REQUEST),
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

fn fail(topic: OffsetFetchRequestTopic, error_code: ErrorCode) -> OffsetFetchResponseTopic {
    let rows =
        topic.partition_indexes.into_iter().map(|partition_index| OffsetFetchResponsePartition {
            partition_index,
            committed_offset: -1,
            metadata: Some(String::new()),
            error_code,
            ..Default::default()
        });
    OffsetFetchResponseTopic { name: topic.name, partitions: rows.collect() }
}

impl Handler for OffsetFetchRequest {
    async fn handle(
        mut self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetFetchResponse>> + 'static {
        async move {
            if call.version < MANY_GROUPS_VERSION {
                let to_new = |OffsetFetchRequestTopic { name, partition_indexes }| {
                    OffsetFetchRequestTopics { name, partition_indexes }
                };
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
            let build = async || fetch(&call, self.groups.clone()).await;
            let (mut groups, memory) = call.build_response(build, size).await;

            let response = match groups.pop_if(|_| call.version < MANY_GROUPS_VERSION) {
                None => OffsetFetchResponse { groups, ..Default::default() },
                Some(OffsetFetchResponseGroup { error_code, topics, .. }) => {
                    let topics = if error_code.is_error() && call.version < 2 {
                        self.topics.into_iter().flatten().map(|it| fail(it, error_code)).collect()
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
