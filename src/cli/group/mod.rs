//! `millrace group`: listing, describing, resetting and deleting consumer groups.

mod delete;
mod reset;
mod show;

use std::str::FromStr;

use millrace_client::{Admin, TopicPartition};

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
    /// List the groups
    #[command(visible_alias = "ls")]
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Reset(reset::Reset),
    /// Delete groups that have no members, or some of a group's offsets
    #[command(visible_alias = "rm")]
    Delete(delete::Delete),
}

pub(crate) async fn run(command: Command, connect: &Connect) -> Result<(), Failure> {
    let (admin, format) = (&Admin::new(&connect.client().await?), command.format);
    match command.action {
        Action::List => show::list(admin, format).await,
        Action::Describe { group } => show::describe(admin, &group, format).await,
        Action::Reset(reset) => reset.run(admin, format).await,
        Action::Delete(delete) => delete.run(admin, format).await,
    }
}

/// `orders`, or `orders:0,3`.
#[derive(Clone, Debug)]
struct Selection {
    topic: String,
    /// None stands for all.
    partitions: Vec<i32>,
}

impl Selection {
    fn contains(&self, place: &TopicPartition) -> bool {
        *place.topic == self.topic
            && (self.partitions.is_empty() || self.partitions.contains(&place.partition))
    }
}

impl FromStr for Selection {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((topic, numbers)) = text.split_once(':') else {
            return Ok(Self { topic: text.into(), partitions: Vec::new() });
        };
        let partitions = numbers.split(',').map(str::parse).collect::<Result<_, _>>();
        let partitions =
            partitions.map_err(|_| "expected partitions' numbers, as in orders:0,3")?;
        Ok(Self { topic: topic.into(), partitions })
    }
}
