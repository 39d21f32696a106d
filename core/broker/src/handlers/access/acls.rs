//! What the three requests about ACLs have in common.

use millrace_metadata::{
    Acl, AclFilter, Operation, PatternFilter, PatternType, Permission, ResourceType,
};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::delete_acls::DeleteAclsFilter;

use crate::handlers::admin::decision::{Failure, invalid};

/// In any field of a filter.
const ANY: i8 = 1;
/// As a filter's pattern type.
const MATCH: i8 = 2;

/// What listing an ACL takes, besides its strings.
const ROW_BYTES: usize = 192;

pub(super) fn disabled() -> Failure {
    let message = "this broker checks no ACLs: give it a listener with authentication (--security)";
    (ErrorCode::SECURITY_DISABLED, message.into())
}

pub(super) fn known<T>(code: i8, what: &str, parse: fn(i8) -> Option<T>) -> Result<T, Failure> {
    parse(code).ok_or_else(|| invalid(format!("{code} is not the number of an ACL's {what}")))
}

fn known_or_any<T>(code: i8, what: &str, parse: fn(i8) -> Option<T>) -> Result<Option<T>, Failure> {
    (code != ANY).then(|| known(code, what, parse)).transpose()
}

pub(super) fn filter(given: DeleteAclsFilter) -> Result<AclFilter, Failure> {
    let resource_type = given.resource_type_filter;
    Ok(AclFilter {
        resource_type: known_or_any(resource_type, "resource type", ResourceType::from_code)?,
        pattern: match given.pattern_type_filter {
            ANY => PatternFilter::Any,
            MATCH => PatternFilter::Match,
            code => PatternFilter::Only(known(code, "pattern type", PatternType::from_code)?),
        },
        name: given.resource_name_filter,
        principal: given.principal_filter,
        host: given.host_filter,
        operation: known_or_any(given.operation, "operation", Operation::from_code)?,
        permission: known_or_any(given.permission_type, "permission", Permission::from_code)?,
    })
}

/// The memory for its row in a response, built and then encoded.
pub(super) fn row_bytes(acl: &Acl) -> usize {
    ROW_BYTES + 2 * (acl.name.len() + acl.principal.len() + acl.host.len())
}
