//! OffsetCommit 2-9. It is answered once every in-sync replica has synced the offsets.

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestTopic, OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use millrace_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use crate::handlers::{Call, Handler, Reply, Rule, Target};

fn rows(topic: &OffsetCommitRequestTopic, error_code: ErrorCode) -> OffsetCommitResponseTopic {
    let rows = topic.partitions.iter().map(|row| OffsetCommitResponsePartition {
        partition_index: row.partition_index,
        error_code,
    });
    OffsetCommitResponseTopic { name: topic.name.clone(), partitions: rows.collect() }
}

fn refuse(request: &OffsetCommitRequest, code: ErrorCode) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| rows(topic, code)).collect();
    OffsetCommitResponse { topics, throttle_time_ms: 0 }
}

impl Handler for OffsetCommitRequest {
    const RULE: Rule<Self> = Rule::Group(
        Operation::Read,
        |it| &it.group_id,
        |request, (code, _)| refuse(&request, code),
    );

    async fn handle(
        mut self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetCommitResponse>> + 'static {
        let rights = call.rights();
        let denied: Vec<_> = (self.topics)
            .extract_if(.., |it| rights.check(Operation::Read, Target::Topic(&it.name)).is_err())
            .map(|topic| rows(&topic, ErrorCode::TOPIC_AUTHORIZATION_FAILED))
            .collect();
        let mut response = refuse(&self, ErrorCode::NONE);
        let has_work = !self.topics.is_empty() || denied.is_empty();
        let answer = has_work.then(|| call.consult(call.place(&self.group_id), self));
        async move {
            if let Some(answer) = answer {
                match answer.await {
                    Ok(committed) => response = committed,
                    Err(error) => {
                        let rows = response.topics.iter_mut().flat_map(|it| &mut it.partitions);
                        rows.for_each(|row| row.error_code = error.code);
                    }
                }
            }
            response.topics.extend(denied);
            response.into()
        }
    }
}
