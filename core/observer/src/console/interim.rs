//! What a command says before its answer: its progress, or the assignments that it watches.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use millrace_metadata::{Cluster, Partition, Topic};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use super::answer::{Cell, json_line};
use super::{Answer, partitions};
use crate::Position;

/// When it is full, progress is dropped and a watch waits.
pub type Sink = mpsc::Sender<Interim>;

/// An update may hold a whole cluster, so only one waits.
pub fn channel() -> (Sink, mpsc::Receiver<Interim>) {
    mpsc::channel(1)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interim {
    Progress(String),
    Update(Update),
}

impl Interim {
    /// Blocks for as long as the reader does.
    pub(super) fn print(&self, json: bool) {
        let _ = match self {
            // A script finds one object on standard output, however long the command took.
            Self::Progress(text) if json => writeln!(std::io::stderr(), "{text}"),
            Self::Progress(text) => writeln!(std::io::stdout(), "{text}"),
            Self::Update(update) if json => writeln!(std::io::stdout(), "{}", update.to_json()),
            Self::Update(update) => write!(std::io::stdout(), "{update}"),
        };
    }
}

/// Every partition, or those that one change touched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    pub(crate) position: Position,
    pub(crate) is_snapshot: bool,
    tables: Answer,
}

impl Update {
    pub(crate) fn snapshot(position: Position, cluster: &Cluster) -> Self {
        let all = cluster.topics().flat_map(|topic| partitions::of(topic));
        Self { position, is_snapshot: true, tables: partitions::table(Answer::default(), all) }
    }

    /// `None` if no partition changed.
    pub(crate) fn change(position: Position, before: &Cluster, after: &Cluster) -> Option<Self> {
        let changed = differing(after, before, |new, old| old != Some(new));
        let deleted = differing(before, after, |_, new| new.is_none());
        if changed.is_empty() && deleted.is_empty() {
            return None;
        }
        let mut tables = partitions::table(Answer::default(), changed);
        if !deleted.is_empty() {
            let ids = deleted.into_iter().map(|(topic, it)| partitions::id(topic, it.index));
            tables = tables.table("deleted", ["id"], ids.map(|id| [Cell::Text(id)]));
        }
        Some(Self { position, is_snapshot: false, tables })
    }

    fn event(&self) -> &'static str {
        if self.is_snapshot { "snapshot" } else { "change" }
    }

    pub(crate) fn to_json(&self) -> String {
        let Position { term, sequence } = self.position;
        let heading = json!({ "event": self.event(), "term": term, "sequence": sequence.0 });
        json_line(&self.tables.add_tables_to(heading))
    }
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", self.event(), self.position)?;
        self.tables.write_tables(f)
    }
}

/// The partitions of `cluster` for which `differs` holds, given their counterparts in `other`.
fn differing<'a>(
    cluster: &'a Cluster,
    other: &Cluster,
    differs: impl Fn(&Partition, Option<&Partition>) -> bool,
) -> Vec<(&'a Topic, &'a Partition)> {
    let mut found = Vec::new();
    for topic in cluster.topics_unsorted() {
        let theirs = other.topic_by_id(topic.id);
        if !theirs.is_some_and(|theirs| Arc::ptr_eq(topic, theirs)) {
            found.extend(partitions::of(topic).filter(|(_, ours)| {
                differs(ours, theirs.and_then(|theirs| theirs.partition(ours.index)))
            }));
        }
    }
    found.sort_by_key(|&(topic, _)| &topic.name);
    found
}
