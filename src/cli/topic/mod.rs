//! `millrace topic`: listing, describing, creating, altering, trimming and deleting topics.

mod change;
mod show;
mod trim;

use std::ops::RangeInclusive;

use millrace_client::{Admin, PartitionDescription, TopicPartition};

use super::table::Format;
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
    /// List the topics
    #[command(visible_alias = "ls")]
    List(show::List),
    /// Show a topic's partitions, offsets and settings
    Describe(show::Describe),
    /// Create topics
    Create(change::Create),
    /// Change a topic's settings, or add partitions
    Alter(change::Alter),
    /// Delete a topic's oldest records
    Trim(trim::Trim),
    /// Delete topics with their records
    #[command(visible_alias = "rm")]
    Delete(change::Delete),
}

pub(crate) async fn run(command: Command, connect: &Connect) -> Result<(), Failure> {
    let (admin, format) = (&Admin::new(&connect.client().await?), command.format);
    match command.action {
        Action::List(list) => list.run(admin, format).await,
        Action::Describe(describe) => describe.run(admin, format).await,
        Action::Create(create) => create.run(admin, format).await,
        Action::Alter(alter) => alter.run(admin, format).await,
        Action::Trim(trim) => trim.run(admin, format).await,
        Action::Delete(delete) => delete.run(admin, format).await,
    }
}

/// The start and end offsets of the `chosen` partitions, or of all if none is chosen. A change
/// that is planned from these needs each to be online.
pub(super) async fn ranges(
    admin: &Admin,
    topic: &str,
    chosen: &[i32],
) -> Result<Vec<(TopicPartition, RangeInclusive<i64>)>, Failure> {
    let all = admin.describe_topic(topic).await?.partitions;
    if let Some(id) = chosen.iter().find(|id| all.iter().all(|it| it.id != **id)) {
        let count = all.len();
        return Err(Failure::new(format!("topic {topic} has no partition {id}: it has {count}")));
    }
    let range = |partition: &PartitionDescription| {
        let place = TopicPartition::new(topic, partition.id);
        match partition.start_offset.zip(partition.end_offset) {
            Some((start, end)) => Ok((place, start..=end)),
            None => Err(Failure::new(format!(
                "{place} is offline, so nothing was changed; name the other partitions to skip it"
            ))),
        }
    };
    all.iter().filter(|it| chosen.is_empty() || chosen.contains(&it.id)).map(range).collect()
}
