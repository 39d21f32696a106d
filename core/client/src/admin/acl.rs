//! What an ACL says.

/// An enum whose variants have Kafka's numbers, and one more for a number that is new.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            /// The broker named one that this library does not know.
            Unknown,
        }

        impl $name {
            pub(super) fn from_wire(code: i8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            pub(super) fn code(self) -> i8 {
                match self {
                    $(Self::$variant => $code,)*
                    Self::Unknown => 0,
                }
            }
        }
    };
}

numbered! {
    /// What an [`Acl`] allows or denies. Allowing `Read`, `Write`, `Delete` or `Alter` also allows
    /// `Describe`, and allowing `AlterConfigs` allows `DescribeConfigs`.
    Operation {
        /// Every operation.
        All = 2,
        /// Fetching from a topic; joining a group, and committing its offsets.
        Read = 3,
        /// Producing to a topic, or with a transactional id.
        Write = 4,
        /// Creating a topic.
        Create = 5,
        /// Deleting a topic, its records, or a group.
        Delete = 6,
        /// Adding partitions; on the cluster, changing users, ACLs and replicas.
        Alter = 7,
        /// Seeing that the resource exists, and its state.
        Describe = 8,
        /// What Kafka's brokers ask of each other.
        ClusterAction = 9,
        /// Reading settings; on the cluster, quotas too.
        DescribeConfigs = 10,
        /// Changing settings; on the cluster, quotas too.
        AlterConfigs = 11,
        /// Getting a producer id, which `Write` on any topic allows too.
        IdempotentWrite = 12,
        /// Creating Kafka's delegation tokens for a user.
        CreateTokens = 13,
        /// Listing a user's delegation tokens.
        DescribeTokens = 14,
        /// Taking part in a two-phase commit with a transactional id.
        TwoPhaseCommit = 15,
    }
}

numbered! {
    /// What kind of thing a [`Resource`] is.
    ResourceKind {
        /// A topic.
        Topic = 2,
        /// A consumer group.
        Group = 3,
        /// The cluster as a whole.
        Cluster = 4,
        /// A transactional producer's id.
        TransactionalId = 5,
        /// One of Kafka's delegation tokens.
        DelegationToken = 6,
        /// A user, as the owner of delegation tokens.
        User = 7,
    }
}

numbered! {
    /// What an [`Acl`] does.
    Permission {
        /// Allows, unless another ACL denies.
        Allow = 3,
        /// Denies, whatever others allow.
        Deny = 2,
    }
}

/// What an [`Acl`] applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Resource {
    /// Its kind.
    pub kind: ResourceKind,
    /// Its name. Unless it is a prefix, `*` stands for every name.
    pub name: String,
    /// Whether it stands for every name that starts with `name`.
    pub is_prefix: bool,
}

impl Resource {
    fn new(kind: ResourceKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), is_prefix: false }
    }

    /// The topic of this name.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::new(ResourceKind::Topic, name)
    }

    /// The consumer group of this name.
    pub fn group(name: impl Into<String>) -> Self {
        Self::new(ResourceKind::Group, name)
    }

    /// This transactional id.
    pub fn transactional_id(name: impl Into<String>) -> Self {
        Self::new(ResourceKind::TransactionalId, name)
    }

    /// The cluster as a whole.
    pub fn cluster() -> Self {
        Self::new(ResourceKind::Cluster, "kafka-cluster")
    }

    /// Every resource of this kind whose name starts with this one's.
    #[must_use]
    pub fn prefixed(self) -> Self {
        Self { is_prefix: true, ..self }
    }
}

/// Allows or denies one principal one operation on a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Acl {
    /// Such as `User:ann`, `User:CN=billing` for a certificate, or `User:*` for everyone.
    pub principal: String,
    /// What it applies to.
    pub resource: Resource,
    /// Whether it allows or denies.
    pub permission: Permission,
    /// What it allows or denies.
    pub operation: Operation,
    /// The client's IP address, or `*` for any.
    pub host: String,
}

impl Acl {
    /// Allows the operation, from any host.
    pub fn allow(principal: impl Into<String>, operation: Operation, resource: Resource) -> Self {
        let (principal, permission) = (principal.into(), Permission::Allow);
        Self { principal, resource, permission, operation, host: "*".into() }
    }

    /// Denies the operation, from any host.
    pub fn deny(principal: impl Into<String>, operation: Operation, resource: Resource) -> Self {
        Self { permission: Permission::Deny, ..Self::allow(principal, operation, resource) }
    }

    /// Applies only to clients at this IP address.
    #[must_use]
    pub fn host(self, address: impl Into<String>) -> Self {
        Self { host: address.into(), ..self }
    }
}
