//! SyncGroup 0-5. The answer waits for the leader's assignment, and for that to be committed.

use millrace_metadata::Operation;
use millrace_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for SyncGroupRequest {
    const RULE: Rule<Self> = Rule::Group(
        Operation::Read,
        |it| &it.group_id,
        |_, (error_code, _)| SyncGroupResponse { error_code, ..Default::default() },
    );
    const PARKS: bool = true;

    async fn handle(self, call: Call) -> impl Future<Output = Reply<SyncGroupResponse>> + 'static {
        let synced = call.park(call.place(&self.group_id), self).await;
        async move {
            let response = synced.await.unwrap_or_else(|error| SyncGroupResponse {
                error_code: error.code,
                ..Default::default()
            });
            let memory = call.reserve_response(response.assignment.len()).await;
            Reply::Send(response, memory)
        }
    }
}
