//! OffsetDelete 0. The offsets of a topic that a member subscribes to are kept.

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_delete::{
    OffsetDeleteRequestTopic, OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use millrace_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::handlers::{Call, Handler, Reply, Rule, Target};

fn refuse(error_code: ErrorCode) -> OffsetDeleteResponse {
    OffsetDeleteResponse { error_code, ..Default::default() }
}

fn deny(topic: OffsetDeleteRequestTopic) -> OffsetDeleteResponseTopic {
    let rows = topic.partitions.iter().map(|row| OffsetDeleteResponsePartition {
        partition_index: row.partition_index,
        error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    });
    OffsetDeleteResponseTopic { name: topic.name, partitions: rows.collect() }
}

impl Handler for OffsetDeleteRequest {
    const RULE: Rule<Self> =
        Rule::Group(Operation::Delete, |it| &it.group_id, |_, (code, _)| refuse(code));

    async fn handle(
        mut self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetDeleteResponse>> + 'static {
        let rights = call.rights();
        let denied: Vec<_> = (self.topics)
            .extract_if(.., |it| rights.check(Operation::Read, Target::Topic(&it.name)).is_err())
            .map(deny)
            .collect();
        let answer = call.consult(call.place(&self.group_id), self);
        async move {
            let response = match answer.await {
                Ok(mut topics) => {
                    topics.extend(denied);
                    OffsetDeleteResponse { topics, ..Default::default() }
                }
                Err(error) => refuse(error.code),
            };
            response.into()
        }
    }
}
