//! DescribeAcls 1-3.

use millrace_metadata::{Acl, AclFilter, Operation};
use millrace_protocol::messages::delete_acls::DeleteAclsFilter;
use millrace_protocol::messages::describe_acls::{AclDescription, DescribeAclsResource};
use millrace_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::acls;
use crate::handlers::admin::decision::Failure;
use crate::handlers::{Call, Handler, Reply, Rule};

fn translate(request: DescribeAclsRequest) -> Result<AclFilter, Failure> {
    acls::filter(DeleteAclsFilter {
        resource_type_filter: request.resource_type_filter,
        resource_name_filter: request.resource_name_filter,
        pattern_type_filter: request.pattern_type_filter,
        principal_filter: request.principal_filter,
        host_filter: request.host_filter,
        operation: request.operation,
        permission_type: request.permission_type,
    })
}

fn by_resource(sorted: &[&Acl]) -> Vec<DescribeAclsResource> {
    let describe = |acl: &&Acl| AclDescription {
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
    };
    let runs = sorted.chunk_by(|a, b| {
        (a.resource_type, a.pattern_type, &a.name) == (b.resource_type, b.pattern_type, &b.name)
    });
    runs.map(|run| DescribeAclsResource {
        resource_type: run[0].resource_type.code(),
        resource_name: run[0].name.clone(),
        pattern_type: run[0].pattern_type.code(),
        acls: run.iter().map(describe).collect(),
    })
    .collect()
}

fn refuse((error_code, message): Failure) -> DescribeAclsResponse {
    DescribeAclsResponse { error_code, error_message: Some(message), ..Default::default() }
}

impl Handler for DescribeAclsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Describe, |_, failure| refuse(failure));

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeAclsResponse>> + 'static {
        async move {
            let filter = match translate(self) {
                _ if !call.rights().are_enforced() => return refuse(acls::disabled()).into(),
                Ok(filter) => filter,
                Err(failure) => return refuse(failure).into(),
            };
            let cluster = call.core().cluster();
            let found = cluster.acls(&filter);
            let bytes = found.iter().copied().map(acls::row_bytes).sum();
            let memory = call.reserve_response(bytes).await;
            let resources = by_resource(&found);
            Reply::Send(DescribeAclsResponse { resources, ..Default::default() }, memory)
        }
    }
}
