//! DeleteAcls 1-3. The observer applies the filters, so they find even what this broker has not
//! yet heard of.

use millrace_metadata::{Acl, Operation};
use millrace_protocol::messages::delete_acls::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use millrace_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::acls;
use crate::handlers::admin::decision::{Failure, decide};
use crate::handlers::{Call, Handler, Reply, Rule};

fn deleted(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl {
        resource_type: acl.resource_type.code(),
        resource_name: acl.name,
        pattern_type: acl.pattern_type.code(),
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
        ..Default::default()
    }
}

fn respond(results: impl IntoIterator<Item = Result<Vec<Acl>, Failure>>) -> DeleteAclsResponse {
    let row = |result: Result<Vec<Acl>, Failure>| match result {
        Ok(acls) => DeleteAclsFilterResult {
            matching_acls: acls.into_iter().map(deleted).collect(),
            ..Default::default()
        },
        Err((error_code, message)) => DeleteAclsFilterResult {
            error_code,
            error_message: Some(message),
            matching_acls: Vec::new(),
        },
    };
    let filter_results = results.into_iter().map(row).collect();
    DeleteAclsResponse { filter_results, throttle_time_ms: 0 }
}

fn refuse(request: DeleteAclsRequest, failure: Failure) -> DeleteAclsResponse {
    respond(request.filters.iter().map(|_| Err(failure.clone())))
}

impl Handler for DeleteAclsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Alter, refuse);

    async fn handle(self, call: Call) -> impl Future<Output = Reply<DeleteAclsResponse>> + 'static {
        let (core, are_enforced) = (call.core(), call.rights().are_enforced());
        let check = |given| if are_enforced { acls::filter(given) } else { Err(acls::disabled()) };
        let rows = self.filters.into_iter().map(|given| ((), check(given)));
        let decided = decide(core, rows, |filters| core.shared.admin.delete_acls(filters)).await;
        let results: Vec<_> = decided.into_iter().map(|((), result)| result).collect();
        async move {
            let bytes = results.iter().flatten().flatten().map(acls::row_bytes).sum();
            let memory = call.reserve_response(bytes).await;
            Reply::Send(respond(results), memory)
        }
    }
}
