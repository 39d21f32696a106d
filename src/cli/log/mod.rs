//! `millrace log`: reading and repairing a stopped broker's data directory.

mod dump;
mod listing;
mod repair;
mod verify;

use std::fmt::Write as _;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use millrace_broker::StoppedDirectory;
use millrace_protocol::Offset;
use millrace_storage::inspect::{Finding, Label, Replica, Standing};
use serde_json::{Value, json};

use super::Failure;
use super::output::{self, Out};

#[derive(Debug, clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the partitions, or print their segments, batches or records
    Dump(dump::Command),
    /// Check every file, and exit with 1 if any is damaged
    Verify(verify::Command),
    /// Salvage what is left of damaged partitions, keeping the original files
    Repair(repair::Command),
}

pub(crate) fn run(Command { action }: Command) -> Result<(), Failure> {
    match action {
        Action::Dump(command) => dump::run(&command),
        Action::Verify(command) => verify::run(&command),
        Action::Repair(command) => repair::run(&command),
    }
}

/// A directory, and which of its replicas are meant.
#[derive(Debug, clap::Args)]
struct Selection {
    /// The broker's data directory
    directory: PathBuf,
    /// Only this topic
    #[arg(short, long)]
    topic: Option<String>,
    /// Only these partitions of the topic
    #[arg(short, long, requires = "topic", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Only this replica, by the name of its directory, even if it has no topic or was deleted
    #[arg(long, value_name = "ID", conflicts_with = "topic")]
    replica: Option<u64>,
    /// Print a line of JSON for each item
    #[arg(long)]
    json: bool,
}

fn label(replica: &Replica) -> Option<&Label> {
    match &replica.standing {
        Standing::Named(label) => Some(label),
        Standing::Unnamed | Standing::Deleted => None,
    }
}

impl Selection {
    fn open(&self) -> Result<(StoppedDirectory, Vec<Replica>), Failure> {
        self.select(StoppedDirectory::open(&self.directory).map_err(Failure::new)?)
    }

    fn select(
        &self,
        directory: StoppedDirectory,
    ) -> Result<(StoppedDirectory, Vec<Replica>), Failure> {
        let mut wanted = directory.logs.replicas.clone();
        let absent = |what: String| {
            let path = self.directory.display();
            Failure::new(format!("{path} holds no {what}; `millrace log dump` lists what it holds"))
        };
        if let Some(id) = self.replica {
            wanted.retain(|replica| replica.id.0 == id);
            wanted.first().ok_or_else(|| absent(format!("replica {id}")))?;
        } else if let Some(topic) = &self.topic {
            wanted.retain(|replica| label(replica).is_some_and(|it| *it.topic == **topic));
            wanted.first().ok_or_else(|| absent(format!("topic {topic}")))?;
            let is = |replica: &Replica, index: i32| {
                label(replica).is_some_and(|it| it.partition == index)
            };
            for &index in &self.partition {
                let found = wanted.iter().find(|replica| is(replica, index));
                found.ok_or_else(|| absent(format!("partition {topic}/{index}")))?;
            }
            if !self.partition.is_empty() {
                wanted.retain(|replica| self.partition.iter().any(|index| is(replica, *index)));
            }
        } else {
            wanted.retain(|replica| replica.standing != Standing::Deleted);
        }
        Ok((directory, wanted))
    }

    /// A path as it is shown: from the data directory on.
    fn shorten(&self, path: &std::path::Path) -> String {
        path.strip_prefix(&self.directory).unwrap_or(path).display().to_string()
    }

    fn print(&self, out: &mut Out, text: &str, json: &Value) -> io::Result<()> {
        match self.json {
            true => output::json_line(out, json)?,
            false => text_line(out, text)?,
        }
        out.flush()
    }

    fn describe(&self, replica: Option<&Replica>, finding: &Finding) -> String {
        let mut line = format!("{}: ", finding.severity());
        if let Some(replica) = replica {
            _ = write!(line, "{}, ", name(replica));
        }
        line += &self.shorten(&finding.path);
        if let Some(byte) = finding.byte {
            _ = write!(line, ", byte {byte}");
        }
        if let Some(offsets) = &finding.offsets {
            _ = write!(line, ", {}", span(offsets));
        }
        format!("{line}: {}", finding.problem)
    }
}

fn name(replica: &Replica) -> String {
    label(replica).map_or_else(|| format!("replica-{}", replica.id), Label::to_string)
}

/// Both ends are included.
fn span(Range { start, end }: &Range<Offset>) -> String {
    match end.0.saturating_sub(start.0) {
        ..=1 => format!("offset {start}"),
        _ => format!("offsets {start}-{}", end.0 - 1),
    }
}

/// The object `fields`, with those that name the replica.
fn about(replica: Option<&Replica>, mut fields: Value) -> Value {
    let label = replica.and_then(label);
    fields["topic"] = json!(label.map(|it| &it.topic));
    fields["partition"] = json!(label.map(|it| it.partition));
    fields["replica"] = json!(replica.map(|it| it.id.0));
    fields
}

/// File names and topics come from the disk, so they are escaped like records.
fn text_line(out: &mut Out, line: &str) -> io::Result<()> {
    writeln!(out, "{}", output::printable(line.as_bytes()))
}
