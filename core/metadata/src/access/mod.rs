//! Who may log in, what they may do, and how fast.

mod acl;
mod authorizer;
mod codes;
mod quotas;
mod users;

pub use acl::{Acl, AclFilter, CLUSTER_RESOURCE, PatternFilter};
pub(crate) use acl::{WILDCARD, WILDCARD_PRINCIPAL};
pub(crate) use authorizer::Acls;
pub use authorizer::Caller;
pub use codes::{Operation, PatternType, Permission, ResourceType, ScramMechanism};
pub(crate) use quotas::Quotas;
pub use quotas::{Quota, QuotaEntity, QuotaKind, QuotaName, QuotaRates};
pub use users::Credential;
pub(crate) use users::Users;
