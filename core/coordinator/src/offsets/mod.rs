//! A group's committed offsets.

mod commit;
mod delete;
mod expiry;
mod fetch;

use std::collections::BTreeMap;

use millrace_metadata::Cluster;
use millrace_protocol::{ErrorCode, TopicId};

use crate::limits::ENTRY_OVERHEAD_BYTES;
use crate::records::{Key, OffsetValue};
use crate::scope::Scope;

/// A map takes room for several entries as soon as it has one.
const TOPIC_OVERHEAD_BYTES: usize = 1024;

/// What tells a partition from any other that had its name and number: the topic's id, and the
/// partition's first epoch.
fn identify(cluster: &Cluster, topic: &str, index: i32) -> Result<(TopicId, i32), ErrorCode> {
    let found = cluster.topic(topic).and_then(|topic| Some((topic.id, topic.partition(index)?)));
    let (id, partition) = found.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    Ok((id, partition.first_epoch.0))
}

fn bytes_of(value: &OffsetValue) -> usize {
    ENTRY_OVERHEAD_BYTES + value.metadata.len()
}

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, OffsetValue>>,
    entry_bytes: usize,
}

impl Offsets {
    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.entry_bytes + self.topics.len() * TOPIC_OVERHEAD_BYTES
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = (&str, &BTreeMap<i32, OffsetValue>)> {
        self.topics.iter().map(|(name, partitions)| (name.as_str(), partitions))
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&OffsetValue> {
        self.topics.get(topic)?.get(&partition)
    }

    /// Only in memory.
    pub(crate) fn insert(&mut self, topic: &str, partition: i32, value: OffsetValue) {
        self.entry_bytes += bytes_of(&value);
        let partitions = match self.topics.get_mut(topic) {
            Some(partitions) => partitions,
            None => self.topics.entry(topic.into()).or_default(),
        };
        self.entry_bytes -= partitions.insert(partition, value).as_ref().map_or(0, bytes_of);
    }

    pub(crate) fn remove_if(
        &mut self,
        scope: &mut Scope<'_>,
        is_done: impl Fn(&str, i32, &OffsetValue) -> bool,
    ) {
        self.topics.retain(|topic, partitions| {
            let done = partitions.extract_if(.., |index, value| is_done(topic, *index, value));
            for (index, value) in done {
                self.entry_bytes -= bytes_of(&value);
                scope.erase(Key::Offset(topic, index));
            }
            !partitions.is_empty()
        });
    }

    /// Removes the offsets of partitions that were deleted, even if others have their names now.
    pub(crate) fn remove_orphans(&mut self, scope: &mut Scope<'_>) {
        let cluster = scope.cluster;
        self.remove_if(scope, |topic, index, value| {
            identify(cluster, topic, index) != Ok((value.topic_id, value.first_epoch))
        });
    }
}
