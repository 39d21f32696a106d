//! The flags that describe ACLs, and the ACLs that they stand for.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::net::IpAddr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use millrace_client::Operation::{
    All, Alter, AlterConfigs, ClusterAction, Create, Delete, Describe, DescribeConfigs,
    IdempotentWrite, Read, Write,
};
use millrace_client::{Acl, Operation, Permission, Resource, ResourceKind};

use crate::cli::Failure;

const OPERATIONS: [(&str, Operation); 11] = [
    ("all", All),
    ("read", Read),
    ("write", Write),
    ("create", Create),
    ("delete", Delete),
    ("alter", Alter),
    ("describe", Describe),
    ("describe-configs", DescribeConfigs),
    ("alter-configs", AlterConfigs),
    ("idempotent-write", IdempotentWrite),
    ("cluster-action", ClusterAction),
];

/// A variant's name as on the command line: `DescribeConfigs` is `describe-configs`.
pub(super) fn word(variant: impl Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !word.is_empty() {
            word.push('-');
        }
        word.push(letter.to_ascii_lowercase());
    }
    word
}

pub(super) fn principal(text: &str) -> Result<String, &'static str> {
    let (kind, name) = text.split_once(':').unwrap_or_default();
    match if kind.eq_ignore_ascii_case("user") { name } else { text } {
        "" => Err("expected a user's name, or * for everyone"),
        name => Ok(format!("User:{name}")),
    }
}

fn operation() -> impl TypedValueParser<Value = Operation> {
    PossibleValuesParser::new(OPERATIONS.map(|(name, _)| name)).try_map(|given| {
        let found = OPERATIONS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        found.map(|(_, operation)| operation).ok_or("no such operation")
    })
}

fn host(text: &str) -> Result<String, &'static str> {
    (text == "*" || text.parse::<IpAddr>().is_ok())
        .then(|| text.into())
        .ok_or("expected an IP address, or * for any")
}

#[derive(Debug, clap::Args)]
pub(super) struct Resources {
    /// A topic, or * for all; may be repeated
    #[arg(short, long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group, or * for all; may be repeated
    #[arg(short, long, value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id, or * for all; may be repeated
    #[arg(long, value_name = "NAME")]
    transactional_id: Vec<String>,
    /// The cluster as a whole
    #[arg(long)]
    cluster: bool,
}

impl Resources {
    fn list(&self, is_prefix: bool) -> Vec<Resource> {
        let named = (self.topic.iter().map(Resource::topic))
            .chain(self.group.iter().map(Resource::group))
            .chain(self.transactional_id.iter().map(Resource::transactional_id));
        let named = named.map(|resource| if is_prefix { resource.prefixed() } else { resource });
        named.chain(self.cluster.then(Resource::cluster)).collect()
    }

    /// Whether an ACL for `pattern` applies to any of these. If there are none, every ACL counts.
    pub(super) fn are_covered_by(&self, pattern: &Resource) -> bool {
        let covers = |Resource { kind, name, .. }: &Resource| match pattern.is_prefix {
            _ if *kind != pattern.kind => false,
            true => name.starts_with(&pattern.name),
            false => pattern.name == *name || pattern.name == "*",
        };
        let resources = self.list(false);
        resources.is_empty() || resources.iter().any(covers)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Rules {
    /// A user's name, a certificate's subject such as CN=billing, or * for everyone
    #[arg(value_parser = principal)]
    principal: String,
    #[command(flatten)]
    resources: Resources,
    /// Each name stands for every name that starts with it
    #[arg(long)]
    prefix: bool,
    /// Operations on each of the resources, separated by commas
    #[arg(short, long, value_name = "OPERATION", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = operation())]
    operation: Vec<Operation>,
    /// Write, describe and create the topics; write and describe the transactional ids
    #[arg(long)]
    producer: bool,
    /// Read and describe the topics; read the groups
    #[arg(long)]
    consumer: bool,
    /// Only for clients at this address [default: any]
    #[arg(long, value_name = "IP", value_parser = host)]
    host: Option<String>,
}

impl Rules {
    fn names_operations(&self) -> bool {
        self.producer || self.consumer || !self.operation.is_empty()
    }

    /// Denying `describe` for one role would take it from the other too.
    fn operations_on(&self, kind: ResourceKind, permission: Permission) -> BTreeSet<Operation> {
        let (producer, consumer): (&[Operation], &[Operation]) = match kind {
            ResourceKind::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceKind::Group => (&[], &[Read]),
            ResourceKind::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let roles = [(self.producer, producer), (self.consumer, consumer)];
        let implied = roles.into_iter().filter(|(is_given, _)| *is_given).flat_map(|role| role.1);
        let implied = implied.filter(|it| permission == Permission::Allow || **it != Describe);
        implied.chain(&self.operation).copied().collect()
    }

    pub(super) fn acls(&self, permission: Permission) -> Result<Vec<Acl>, Failure> {
        let resources = self.resources.list(self.prefix);
        if resources.is_empty() {
            return Err(Failure::new("give --topic, --group, --transactional-id or --cluster"));
        }
        if !self.names_operations() {
            return Err(Failure::new("give --operation, --producer or --consumer"));
        }
        let mut acls = BTreeSet::new();
        for resource in resources {
            let operations = self.operations_on(resource.kind, permission);
            if operations.is_empty() {
                let flag = word(resource.kind);
                return Err(Failure::new(format!(
                    "that role has no use for --{flag}; give --operation"
                )));
            }
            if resource.name.ends_with('*') && (resource.is_prefix || resource.name != "*") {
                let name = &resource.name;
                return Err(Failure::new(format!(
                    "{name} is no pattern: give * alone, or the start of a name with --prefix"
                )));
            }
            acls.extend(operations.into_iter().map(|operation| {
                let mut acl = Acl::allow(&self.principal, operation, resource.clone());
                acl.permission = permission;
                acl.host(self.host.as_deref().unwrap_or("*"))
            }));
        }
        Ok(Vec::from_iter(acls))
    }

    /// A flag that was not given matches anything. Names match as they are written.
    pub(super) fn matches(&self, acl: &Acl) -> bool {
        let resources = self.resources.list(self.prefix);
        let operations = self.operations_on(acl.resource.kind, acl.permission);
        acl.principal == self.principal
            && (resources.is_empty() || resources.contains(&acl.resource))
            && (!resources.is_empty() || !self.prefix || acl.resource.is_prefix)
            && (!self.names_operations() || operations.contains(&acl.operation))
            && self.host.as_ref().is_none_or(|host| *host == acl.host)
    }
}
