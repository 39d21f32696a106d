//! OffsetCommit 2-9. It is answered once every in-sync replica has synced the offsets.

use millrace_protocol::messages::offset_commit::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use millrace_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use crate::handlers::{Call, Handler, Reply};

impl Handler for OffsetCommitRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetCommitResponse>> + 'static {
        let asked = self.topics.iter().map(|topic| {
            let rows = topic.partitions.iter().map(|row| OffsetCommitResponsePartition {
                partition_index: row.partition_index,
                ..Default::default()
            });
            OffsetCommitResponseTopic { name: topic.name.clone(), partitions: rows.collect() }
        });
        let mut topics: Vec<_> = asked.collect();
        let answer = call.consult(call.place(&self.group_id), self);
        async move {
            let response = answer.await.unwrap_or_else(|error| {
                let rows = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
                rows.for_each(|row| row.error_code = error.code);
                OffsetCommitResponse { topics, throttle_time_ms: 0 }
            });
            response.into()
        }
    }
}
