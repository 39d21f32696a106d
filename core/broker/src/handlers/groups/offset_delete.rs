//! OffsetDelete 0. The offsets of a topic that a member subscribes to are kept.

use millrace_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::handlers::{Call, Handler, Reply};

impl Handler for OffsetDeleteRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<OffsetDeleteResponse>> + 'static {
        let answer = call.consult(call.place(&self.group_id), self);
        async move {
            let response = match answer.await {
                Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
                Err(error) => OffsetDeleteResponse { error_code: error.code, ..Default::default() },
            };
            response.into()
        }
    }
}
