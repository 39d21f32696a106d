//! `millrace topic list` and `describe`.

use millrace_client::{Admin, Setting, SettingSource};
use serde_json::{Value, json};

use crate::cli::Failure;
use crate::cli::table::{Block, Format};

#[derive(Debug, clap::Args)]
pub(super) struct List {
    /// Include the brokers' own topics
    #[arg(short, long)]
    all: bool,
}

impl List {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let topics = admin.list_topics().await?.into_iter();
        let rows = topics.filter(|topic| self.all || !topic.is_internal).map(|topic| {
            json!({
                "topic": topic.name,
                "partitions": topic.partitions,
                "replicas": topic.replicas,
                "internal": topic.is_internal,
            })
        });
        let table = |rows: &Value| [Block::table(rows, &["topic", "partitions", "replicas"])];
        format.print(&rows.collect(), table)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Describe {
    topic: String,
    /// Show every setting, and not only the topic's own
    #[arg(short, long)]
    all: bool,
}

impl Describe {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let topic = admin.describe_topic(&self.topic).await?;
        let mut settings = admin.topic_settings(&self.topic).await?;
        settings.retain(|setting| self.all || setting.source == SettingSource::Topic);
        let partitions = topic.partitions.iter().map(|partition| {
            json!({
                "partition": partition.id,
                "leader": partition.leader,
                "replicas": partition.replicas,
                "in_sync": partition.in_sync,
                "start": partition.start_offset,
                "end": partition.end_offset,
                "status": match partition.leader {
                    None => "offline",
                    Some(_) if partition.end_offset.is_none() => "unreachable",
                    Some(_) if partition.in_sync.len() < partition.replicas.len() => {
                        "under-replicated"
                    }
                    Some(_) => "ok",
                },
            })
        });
        let description = json!({
            "topic": topic.name,
            "internal": topic.is_internal,
            "partitions": Value::from_iter(partitions),
            "settings": Value::from_iter(settings.iter().map(setting_row)),
        });
        let columns = ["partition", "leader", "replicas", "in_sync", "start", "end", "status"];
        format.print(&description, |topic| {
            [Block::table(&topic["partitions"], &columns), settings_table(topic)]
        })
    }
}

pub(super) fn setting_row(setting: &Setting) -> Value {
    let source = match setting.source {
        SettingSource::Topic => "topic",
        SettingSource::Cluster => "cluster",
        SettingSource::Broker => "broker",
        SettingSource::Default => "default",
        _ => "unknown",
    };
    json!({ "setting": setting.name, "value": setting.value, "source": source })
}

pub(super) fn settings_table(topic: &Value) -> Block {
    Block::table(&topic["settings"], &["setting", "value", "source"]).unless_empty()
}
