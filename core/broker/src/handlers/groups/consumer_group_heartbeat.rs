//! ConsumerGroupHeartbeat 0-1.

use millrace_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use crate::handlers::{Call, Handler, Reply};

impl Handler for ConsumerGroupHeartbeatRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ConsumerGroupHeartbeatResponse>> + 'static {
        let answer = call.consult(call.place(&self.group_id), self);
        async move {
            let response = answer.await.unwrap_or_else(|error| ConsumerGroupHeartbeatResponse {
                error_code: error.code,
                error_message: error.message,
                ..Default::default()
            });
            response.into()
        }
    }
}
