//! CreateAcls 1-3. An ACL that exists already is no error.

use millrace_metadata::{AccessChange, Acl, Operation, PatternType, Permission, ResourceType};
use millrace_protocol::messages::create_acls::{AclCreation, AclCreationResult};
use millrace_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::acls::{self, known};
use crate::handlers::admin::decision::{Failure, decide, status};
use crate::handlers::{Call, Handler, Reply, Rule};

fn translate(given: AclCreation) -> Result<Acl, Failure> {
    Ok(Acl {
        resource_type: known(given.resource_type, "resource type", ResourceType::from_code)?,
        pattern_type: known(given.resource_pattern_type, "pattern type", PatternType::from_code)?,
        name: given.resource_name,
        principal: given.principal,
        host: given.host,
        operation: known(given.operation, "operation", Operation::from_code)?,
        permission: known(given.permission_type, "permission", Permission::from_code)?,
    })
}

fn respond(results: impl Iterator<Item = Result<(), Failure>>) -> CreateAclsResponse {
    let row = |(error_code, error_message)| AclCreationResult { error_code, error_message };
    CreateAclsResponse { results: results.map(status).map(row).collect(), throttle_time_ms: 0 }
}

fn refuse(request: CreateAclsRequest, failure: Failure) -> CreateAclsResponse {
    respond(request.creations.iter().map(|_| Err(failure.clone())))
}

impl Handler for CreateAclsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Alter, refuse);

    async fn handle(self, call: Call) -> impl Future<Output = Reply<CreateAclsResponse>> + 'static {
        let core = call.core();
        let response = if call.rights().are_enforced() {
            let rows = self.creations.into_iter().map(|given| ((), translate(given)));
            let ask = |acls| core.shared.admin.alter_access(AccessChange::CreateAcls(acls));
            respond(decide(core, rows, ask).await.into_iter().map(|((), result)| result))
        } else {
            refuse(self, acls::disabled())
        };
        std::future::ready(response.into())
    }
}
