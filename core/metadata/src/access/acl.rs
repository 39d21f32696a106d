//! One rule of access, and the filters that find rules.

use serde::{Deserialize, Serialize};

use super::{Operation, PatternType, Permission, ResourceType};

/// The name of the only resource of its type.
pub const CLUSTER_RESOURCE: &str = "kafka-cluster";

/// As a literal name, every resource. As a host, every address.
pub(crate) const WILDCARD: &str = "*";
pub(crate) const WILDCARD_PRINCIPAL: &str = "User:*";

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern_type: PatternType,
    pub name: String,
    /// Such as `User:ann`.
    pub principal: String,
    /// An IP address or `*`. As in Kafka, anything else is kept and matches nobody.
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

/// `None` matches anything. A wildcard in any other field matches only a wildcard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclFilter {
    pub resource_type: Option<ResourceType>,
    pub pattern: PatternFilter,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatternFilter {
    /// Patterns of either type that have exactly the name.
    #[default]
    Any,
    /// Patterns that cover a resource with the name.
    Match,
    Only(PatternType),
}

impl AclFilter {
    pub(crate) fn matches(&self, acl: &Acl) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        fits(&self.resource_type, &acl.resource_type)
            && fits(&self.operation, &acl.operation)
            && fits(&self.permission, &acl.permission)
            && fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && match self.pattern {
                PatternFilter::Any => fits(&self.name, &acl.name),
                PatternFilter::Match => self.name.as_ref().is_none_or(|name| acl.covers(name)),
                PatternFilter::Only(only) => {
                    only == acl.pattern_type && fits(&self.name, &acl.name)
                }
            }
    }
}

impl Acl {
    fn covers(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}
