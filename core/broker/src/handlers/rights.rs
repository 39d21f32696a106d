//! What the caller of a request may do, by the ACLs of one version of the metadata.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use millrace_coordinator::GroupError;
use millrace_metadata::{CLUSTER_RESOURCE, Caller, Cluster, Operation, ResourceType};
use millrace_protocol::ErrorCode;

use super::Client;
use super::admin::decision::Failure;

/// How much of a name a message repeats, since each row of a response may have one.
const SHOWN_BYTES: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) enum Target<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Target<'a> {
    fn resource(self) -> (ResourceType, &'a str) {
        match self {
            Self::Cluster => (ResourceType::Cluster, CLUSTER_RESOURCE),
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(id) => (ResourceType::Group, id),
            Self::TransactionalId(id) => (ResourceType::TransactionalId, id),
        }
    }
}

/// An operation that no ACL allows. It becomes an error code, with or without a message.
#[derive(Debug)]
pub(super) struct Denial<'a> {
    principal: &'a str,
    operation: Operation,
    target: Target<'a>,
}

impl fmt::Display for Denial<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn shown(name: &str) -> impl fmt::Display {
            name[..name.floor_char_boundary(SHOWN_BYTES)].escape_debug()
        }
        write!(out, "the ACLs do not allow {} to {:?} ", shown(self.principal), self.operation)?;
        match self.target {
            Target::Cluster => write!(out, "the cluster"),
            Target::Topic(name) => write!(out, "topic \"{}\"", shown(name)),
            Target::Group(id) => write!(out, "group \"{}\"", shown(id)),
            Target::TransactionalId(id) => write!(out, "transactional id \"{}\"", shown(id)),
        }
    }
}

impl From<Denial<'_>> for ErrorCode {
    fn from(denial: Denial<'_>) -> Self {
        match denial.target {
            Target::Cluster => Self::CLUSTER_AUTHORIZATION_FAILED,
            Target::Topic(_) => Self::TOPIC_AUTHORIZATION_FAILED,
            Target::Group(_) => Self::GROUP_AUTHORIZATION_FAILED,
            Target::TransactionalId(_) => Self::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        }
    }
}

impl From<Denial<'_>> for Failure {
    fn from(denial: Denial<'_>) -> Self {
        let message = denial.to_string();
        (denial.into(), message)
    }
}

impl From<Denial<'_>> for GroupError {
    fn from(denial: Denial<'_>) -> Self {
        let (code, message) = denial.into();
        Self { code, message: Some(message) }
    }
}

pub(super) struct Rights<'a> {
    client: &'a Client,
    standing: Standing,
}

enum Standing {
    /// Authentication is off, or the caller is this broker's super user.
    Unchecked,
    Checked(Rc<str>, Arc<Cluster>),
    /// The gate lets no request that has a rule through before the login, so this is a second lock.
    Nameless,
}

impl Client {
    pub(super) fn rights(&self) -> Rights<'_> {
        let standing = if !self.gate.enforces_acls() || self.gate.is_super_user() {
            Standing::Unchecked
        } else {
            let checked = |principal| Standing::Checked(principal, self.core.cluster());
            self.gate.principal().map_or(Standing::Nameless, checked)
        };
        Rights { client: self, standing }
    }
}

impl Rights<'_> {
    /// Whether authentication is on, whoever the caller is.
    pub(super) fn are_enforced(&self) -> bool {
        self.client.gate.enforces_acls()
    }

    /// `None` for a caller who may do anything.
    pub(super) fn checked_principal(&self) -> Option<&str> {
        match &self.standing {
            Standing::Unchecked => None,
            Standing::Checked(principal, _) => Some(principal),
            Standing::Nameless => Some("nobody"),
        }
    }

    fn ask<T: Default>(&self, unchecked: T, ask: impl FnOnce(&Cluster, Caller<'_>) -> T) -> T {
        match &self.standing {
            Standing::Unchecked => unchecked,
            Standing::Checked(principal, cluster) => {
                ask(cluster, Caller { principal, address: self.client.address })
            }
            Standing::Nameless => T::default(),
        }
    }

    /// For listings, and for a right that another can stand in for: a "no" is not logged.
    pub(super) fn allow(&self, operation: Operation, target: Target<'_>) -> bool {
        let (kind, name) = target.resource();
        self.ask(true, |cluster, caller| cluster.allows(caller, operation, kind, name))
    }

    pub(super) fn allow_on_some_topic(&self, operation: Operation) -> bool {
        self.ask(true, |cluster, caller| cluster.allows_any(caller, operation, ResourceType::Topic))
    }

    pub(super) fn check<'a>(
        &'a self,
        operation: Operation,
        target: Target<'a>,
    ) -> Result<(), Denial<'a>> {
        if self.allow(operation, target) { Ok(()) } else { Err(self.deny(operation, target)) }
    }

    /// Clients retry, so only a connection's first denial is logged by default.
    #[cold]
    fn deny<'a>(&'a self, operation: Operation, target: Target<'a>) -> Denial<'a> {
        let principal = self.checked_principal().unwrap_or_default();
        let denial = Denial { principal, operation, target };
        let host = self.client.host.trim_start_matches('/');
        match self.client.was_denied.replace(true) {
            false => tracing::info!("refused a request from {host}: {denial}"),
            true => tracing::debug!("refused a request from {host}: {denial}"),
        }
        denial
    }

    /// The right to create any topic can also be given on the cluster.
    pub(super) fn check_creation<'a>(&'a self, topic: &'a str) -> Result<(), Denial<'a>> {
        match self.allow(Operation::Create, Target::Cluster) {
            true => Ok(()),
            false => self.check(Operation::Create, Target::Topic(topic)),
        }
    }

    /// The field of authorized operations in a response. Each is a bit, by its number.
    pub(super) fn operations(&self, are_wanted: bool, target: Target<'_>) -> i32 {
        let (kind, name) = target.resource();
        match target {
            _ if !are_wanted => i32::MIN,
            Target::Cluster if !self.allow(Operation::Describe, target) => 0,
            _ => self.ask(kind.operations(), |cluster, caller| {
                cluster.authorized_operations(caller, kind, name)
            }),
        }
    }
}
