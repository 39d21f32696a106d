//! `millrace topic create`, `alter` and `delete`.

use std::collections::BTreeMap;

use clap::value_parser;
use millrace_client::{Admin, ErrorKind, NewTopic, SettingChange};
use serde_json::{Value, json};

use super::show::{setting_row, settings_table};
use crate::cli::Failure;
use crate::cli::table::{Block, Format};

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("expected NAME=VALUE, such as retention.ms=-1")?;
    Ok((name.into(), value.into()))
}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  millrace topic create orders -p 6 -r 3 -s cleanup.policy=compact")]
pub(super) struct Create {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    /// How many partitions [default: the broker's]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many brokers hold each partition [default: the broker's]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// A setting of the topic's own; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Succeed if the topic exists, and leave it as it is
    #[arg(long)]
    if_not_exists: bool,
}

impl Create {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let create = async |name: &str| {
            let mut topic = NewTopic::new(name);
            if let Some(count) = self.partitions {
                topic = topic.partitions(count);
            }
            if let Some(count) = self.replicas {
                topic = topic.replicas(count);
            }
            for (name, value) in &self.set {
                topic = topic.setting(name, value);
            }
            match admin.create_topic(topic).await {
                Ok(()) => Ok("created"),
                Err(it) if self.if_not_exists && it.kind() == ErrorKind::TopicExists => {
                    Ok("exists")
                }
                Err(error) => Err(error.into()),
            }
        };
        format.change_each("topic", &self.topics, create).await
    }
}

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("change").required(true).multiple(true)))]
#[command(after_help = "\
Example:
  millrace topic alter orders -p 12 -s retention.ms=86400000 --reset cleanup.policy")]
pub(super) struct Alter {
    topic: String,
    /// Add partitions until there are this many. A key may then go to another partition
    #[arg(short, long, group = "change", value_name = "TOTAL")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Give the topic a value of its own; may be repeated
    #[arg(short, long, group = "change", value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Go back to the default; may be repeated
    #[arg(long, group = "change", value_name = "NAME")]
    reset: Vec<String>,
}

impl Alter {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let topic = &self.topic;
        let count = admin.describe_topic(topic).await?.partitions.len() as i32;
        let total = self.partitions.unwrap_or(count);
        if total < count {
            let message = format!("topic {topic} has {count} partitions, and cannot lose any");
            return Err(Failure::new(message));
        }
        let changes = self.changes(admin).await?;

        // Settings go first: they are the likelier to be refused, and they can be undone.
        if !changes.is_empty() {
            admin.alter_topic_settings(topic, changes.values().cloned()).await?;
        }
        if total > count {
            admin.grow_topic(topic, total).await.map_err(|error| match changes.is_empty() {
                true => error.into(),
                false => Failure::new(format!("the settings were changed, but then: {error}")),
            })?;
        }

        let mut settings = admin.topic_settings(topic).await?;
        settings.retain(|setting| changes.contains_key(setting.name.as_str()));
        let settings = Value::from_iter(settings.iter().map(setting_row));
        let result = json!({ "topic": topic, "partitions": total, "settings": settings });
        format
            .print(&result, |it| [Block::fields(it, &["topic", "partitions"]), settings_table(it)])
    }

    async fn changes(&self, admin: &Admin) -> Result<BTreeMap<&str, SettingChange>, Failure> {
        let set = self.set.iter().map(|(name, value)| (&**name, SettingChange::set(name, value)));
        let mut changes = BTreeMap::from_iter(set);
        if self.reset.is_empty() {
            return Ok(changes);
        }
        // Kafka accepts the reset of any name, and a misspelt one would seem to have worked.
        let known = admin.topic_settings(&self.topic).await?;
        for name in &self.reset {
            if self.set.iter().any(|(set, _)| set == name) {
                return Err(Failure::new(format!("{name} is given to both --set and --reset")));
            }
            if known.iter().all(|setting| setting.name != *name) {
                return Err(Failure::new(format!("topic {} has no setting {name}", self.topic)));
            }
            changes.insert(name, SettingChange::reset(name));
        }
        Ok(changes)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Delete {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    /// Succeed if there is no such topic
    #[arg(long)]
    if_exists: bool,
}

impl Delete {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let delete = async |name: &str| match admin.delete_topic(name).await {
            Ok(()) => Ok("deleted"),
            Err(it) if self.if_exists && it.kind() == ErrorKind::TopicNotFound => Ok("absent"),
            Err(error) => Err(error.into()),
        };
        format.change_each("topic", &self.topics, delete).await
    }
}
