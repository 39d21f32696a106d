//! JoinGroup 0-9. The answer waits for the next generation.

use millrace_metadata::Operation;
use millrace_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use crate::handlers::{Call, Handler, Reply, Rule};

/// No id that the coordinator hands out is longer, and this copy is kept for as long as the wait.
const ECHOED_CHARACTERS: usize = 2048;

impl Handler for JoinGroupRequest {
    const RULE: Rule<Self> = Rule::Group(
        Operation::Read,
        |it| &it.group_id,
        |_, (error_code, _)| JoinGroupResponse { error_code, ..Default::default() },
    );
    const PARKS: bool = true;

    async fn handle(self, call: Call) -> impl Future<Output = Reply<JoinGroupResponse>> + 'static {
        let member_id = self.member_id.chars().take(ECHOED_CHARACTERS).collect();
        let joined = call.park(call.place(&self.group_id), self).await;
        async move {
            let response = joined.await.unwrap_or_else(|error| JoinGroupResponse {
                error_code: error.code,
                member_id,
                ..Default::default()
            });
            let bytes =
                response.members.iter().map(|it| it.member_id.len() + it.metadata.len()).sum();
            Reply::Send(response, call.reserve_response(bytes).await)
        }
    }
}
