//! DeleteGroups 0-2. Only an empty group is deleted, and its offsets go with it.

use millrace_coordinator::DeleteGroup;
use millrace_metadata::Operation;
use millrace_protocol::messages::delete_groups::DeletableGroupResult;
use millrace_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for DeleteGroupsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DeleteGroupsResponse>> + 'static {
        let answers = call.consult_each(self.groups_names, Operation::Delete, DeleteGroup);
        async move {
            let mut results = Vec::new();
            for (group_id, answer) in answers {
                let error_code = answer.await.err().map(|error| error.code).unwrap_or_default();
                results.push(DeletableGroupResult { group_id, error_code });
            }
            DeleteGroupsResponse { results, throttle_time_ms: 0 }.into()
        }
    }
}
