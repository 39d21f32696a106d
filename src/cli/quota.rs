//! `millrace quota`: limits on how fast users and client ids write and read.

use clap::ArgGroup;
use millrace::values;
use millrace_client::{Admin, Quota, QuotaEntity, QuotaName};
use serde_json::{Value, json};

use super::table::{Block, Format};
use super::{Connect, Failure};

#[derive(Debug, clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the quotas, in bytes a second on each broker
    #[command(visible_alias = "ls")]
    List,
    /// Set limits, and leave the others as they are
    #[command(group(ArgGroup::new("limit").required(true).multiple(true)))]
    #[command(after_help = "\
Examples:
  millrace quota set --default-user --produce-rate 10MiB --consume-rate 50MiB
  millrace quota set --for-user ann --for-client backfill --produce-rate 1MiB")]
    Set {
        #[command(flatten)]
        entity: Entity,
        /// Bytes that may be written to each broker in a second
        #[arg(long, value_name = "SIZE", value_parser = rate, group = "limit")]
        produce_rate: Option<f64>,
        /// Bytes that may be read from each broker in a second
        #[arg(long, value_name = "SIZE", value_parser = rate, group = "limit")]
        consume_rate: Option<f64>,
    },
    /// Remove one limit, or both
    #[command(visible_alias = "rm")]
    Remove {
        #[command(flatten)]
        entity: Entity,
        /// Only the limit on writing
        #[arg(long)]
        produce_rate: bool,
        /// Only the limit on reading
        #[arg(long)]
        consume_rate: bool,
        /// Succeed if there is nothing to remove
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
struct Entity {
    /// The user to limit
    #[arg(long, value_name = "NAME")]
    for_user: Option<String>,
    /// Each user who has no quota
    #[arg(long, conflicts_with = "for_user")]
    default_user: bool,
    /// The client id to limit
    #[arg(long, value_name = "ID")]
    for_client: Option<String>,
    /// Each client id that has no quota
    #[arg(long, conflicts_with = "for_client")]
    default_client: bool,
}

impl From<Entity> for QuotaEntity {
    fn from(Entity { for_user, default_user, for_client, default_client }: Entity) -> Self {
        let part = |name: Option<String>, is_default: bool| {
            name.map(QuotaName::Named).or(is_default.then_some(QuotaName::Default))
        };
        let for_user = for_user.map(|name| name.strip_prefix("User:").unwrap_or(&name).to_owned());
        let mut entity = Self::default_user();
        (entity.user, entity.client) =
            (part(for_user, default_user), part(for_client, default_client));
        entity
    }
}

fn rate(text: &str) -> Result<f64, String> {
    match values::size(text.strip_suffix("/s").unwrap_or(text))? {
        0 => {
            Err("expected at least 1; to stop a client altogether, use `millrace acl deny`".into())
        }
        bytes => Ok(bytes as f64),
    }
}

pub(crate) async fn run(
    Command { action, format }: Command,
    connect: &Connect,
) -> Result<(), Failure> {
    let admin = Admin::new(&connect.client().await?);
    let (entity, result) = match action {
        Action::List => {
            let quotas = admin.list_quotas().await?;
            let rows = quotas.iter().map(|quota| {
                let limit = |name: &str| quota.limits.get(name).map(|bytes| *bytes as u64);
                let mut row = row(&quota.entity);
                row["produce_rate"] = limit(Quota::PRODUCE_RATE).into();
                row["consume_rate"] = limit(Quota::CONSUME_RATE).into();
                row
            });
            let columns = ["user", "client", "produce_rate", "consume_rate"];
            return format.print(&rows.collect(), |rows| [Block::table(rows, &columns)]);
        }
        Action::Set { entity, produce_rate, consume_rate } => {
            let entity = QuotaEntity::from(entity);
            let given = [(Quota::PRODUCE_RATE, produce_rate), (Quota::CONSUME_RATE, consume_rate)];
            admin.set_quota(&entity, given.into_iter().filter_map(|(k, v)| Some((k, v?)))).await?;
            (entity, "set")
        }
        Action::Remove { entity, produce_rate, consume_rate, if_exists } => {
            let entity = QuotaEntity::from(entity);
            let quota = admin.list_quotas().await?.into_iter().find(|it| it.entity == entity);
            let limits = quota.map(|quota| quota.limits).unwrap_or_default();
            let given = [(Quota::PRODUCE_RATE, produce_rate), (Quota::CONSUME_RATE, consume_rate)];
            let chosen = given.into_iter().filter(|it| it.1 || !(produce_rate || consume_rate));
            let names = Vec::from_iter(chosen.map(|it| it.0).filter(|it| limits.contains_key(*it)));
            if !names.is_empty() {
                admin.remove_quota(&entity, names).await?;
                (entity, "removed")
            } else if if_exists {
                (entity, "absent")
            } else {
                return Err(Failure::new(
                    "there is no such quota; `millrace quota list` shows them",
                ));
            }
        }
    };
    let mut row = row(&entity);
    row["result"] = result.into();
    format.print(&json!([row]), |rows| [Block::table(rows, &["user", "client", "result"])])
}

fn row(entity: &QuotaEntity) -> Value {
    let [user, client] = [&entity.user, &entity.client].map(|part| {
        part.as_ref().map(|name| match name {
            QuotaName::Default => "<default>",
            QuotaName::Named(name) => name.as_str(),
        })
    });
    json!({ "user": user, "client": client })
}
