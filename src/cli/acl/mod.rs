//! `millrace acl`: who may do what.

mod rules;

use clap::ArgGroup;
use millrace_client::{Acl, Admin, Permission};
use serde_json::{Value, json};

use self::rules::{Resources, Rules, principal, word};
use super::table::{Block, Format};
use super::{Connect, Failure};

const COLUMNS: [&str; 8] =
    ["principal", "permission", "operation", "resource", "name", "pattern", "host", "result"];

#[derive(Debug, clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the ACLs, or those of one principal, or those that apply to some resources
    #[command(visible_alias = "ls")]
    List {
        /// A user's name, or a whole principal such as User:ann
        #[arg(value_parser = principal)]
        principal: Option<String>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Allow operations on resources
    #[command(after_help = "\
Examples:
  millrace acl allow shop --producer --topic orders
  millrace acl allow billing --consumer --topic orders --group billing
  millrace acl allow ann --operation all --topic test- --group test- --prefix")]
    Allow(Rules),
    /// Deny operations on resources, whatever other ACLs allow
    Deny(Rules),
    /// Remove those of a principal's ACLs that match every flag given
    #[command(visible_alias = "rm")]
    Remove(Remove),
}

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true).args(NARROWING).arg("all")))]
struct Remove {
    #[command(flatten)]
    rules: Rules,
    /// Only those that allow, or only those that deny
    #[arg(long, value_name = "WHICH", value_parser = ["allow", "deny"])]
    permission: Option<String>,
    /// Every ACL of the principal
    #[arg(long, conflicts_with_all = NARROWING)]
    all: bool,
    /// Succeed if there is nothing to remove
    #[arg(long)]
    if_exists: bool,
}

const NARROWING: [&str; 9] = [
    "topic",
    "group",
    "transactional_id",
    "cluster",
    "operation",
    "producer",
    "consumer",
    "host",
    "permission",
];

pub(crate) async fn run(
    Command { action, format }: Command,
    connect: &Connect,
) -> Result<(), Failure> {
    let admin = async || connect.client().await.map(|client| Admin::new(&client));
    let add = async |acls: Vec<Acl>| {
        admin().await?.create_acls(acls.clone()).await?;
        Ok::<_, Failure>((acls, Some("added")))
    };
    let (acls, result) = match action {
        Action::List { principal, resources } => {
            let mut acls = admin().await?.list_acls().await?;
            acls.retain(|acl| principal.as_ref().is_none_or(|it| *it == acl.principal));
            acls.retain(|acl| resources.are_covered_by(&acl.resource));
            (acls, None)
        }
        Action::Allow(rules) => add(rules.acls(Permission::Allow)?).await?,
        Action::Deny(rules) => add(rules.acls(Permission::Deny)?).await?,
        Action::Remove(remove) => (remove.run(&admin().await?).await?, Some("removed")),
    };
    let rows = Value::from_iter(acls.iter().map(|acl| row(acl, result)));
    format.print(&rows, |rows| match result {
        Some(_) => [Block::table(rows, &COLUMNS).unless_empty()],
        None => [Block::table(rows, &COLUMNS[..COLUMNS.len() - 1])],
    })
}

impl Remove {
    async fn run(self, admin: &Admin) -> Result<Vec<Acl>, Failure> {
        let is_chosen = |permission: Permission| {
            self.permission.as_ref().is_none_or(|chosen| *chosen == word(permission))
        };
        let mut acls = admin.list_acls().await?;
        acls.retain(|acl| self.rules.matches(acl) && is_chosen(acl.permission));
        if acls.is_empty() && !self.if_exists {
            return Err(Failure::new("no ACL matches; `millrace acl list` shows them"));
        }
        admin.delete_acls(acls.clone()).await?;
        Ok(acls)
    }
}

fn row(acl: &Acl, result: Option<&str>) -> Value {
    let mut row = json!({
        "principal": acl.principal,
        "permission": word(acl.permission),
        "operation": word(acl.operation),
        "resource": word(acl.resource.kind),
        "name": acl.resource.name,
        "pattern": if acl.resource.is_prefix { "prefix" } else { "literal" },
        "host": acl.host,
    });
    if let Some(result) = result {
        row["result"] = result.into();
    }
    row
}
