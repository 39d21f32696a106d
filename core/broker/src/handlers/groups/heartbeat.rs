//! Heartbeat 0-4. As in Kafka it succeeds while the coordinator is loading, since every session
//! starts anew after that.

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for HeartbeatRequest {
    const RULE: Rule<Self> = Rule::Group(
        Operation::Read,
        |it| &it.group_id,
        |_, (error_code, _)| HeartbeatResponse { error_code, ..Default::default() },
    );

    async fn handle(self, call: Call) -> impl Future<Output = Reply<HeartbeatResponse>> + 'static {
        let answer = call.consult(call.place(&self.group_id), self);
        async move {
            let error_code = match answer.await.map_err(|error| error.code) {
                Ok(()) | Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
                Err(code) => code,
            };
            HeartbeatResponse { error_code, throttle_time_ms: 0 }.into()
        }
    }
}
