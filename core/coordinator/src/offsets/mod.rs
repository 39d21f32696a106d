//! A group's offsets: those committed, and those that open transactions have written.

mod commit;
mod delete;
mod expiry;
mod fetch;
mod pending;
mod transactional;

use std::collections::{BTreeMap, BTreeSet};

use millrace_metadata::Cluster;
use millrace_protocol::{ErrorCode, TopicId};

pub use self::fetch::FetchStable;
pub(crate) use self::pending::{Claim, Pending};
pub use self::transactional::EndOffsets;
use crate::limits::ENTRY_OVERHEAD_BYTES;
use crate::records::{Key, OffsetValue};
use crate::scope::Scope;

/// A map takes room for several entries as soon as it has one.
const TOPIC_OVERHEAD_BYTES: usize = 1024;
/// A pending offset is listed by its partition, by its producer, and in the coordinator.
const PENDING_OVERHEAD_BYTES: usize = 512;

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

fn pending_bytes_of(topic: &str, value: &OffsetValue) -> usize {
    PENDING_OVERHEAD_BYTES + 2 * topic.len() + bytes_of(value)
}

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, OffsetValue>>,
    pending: Pending<(String, i32), OffsetValue>,
    /// Producers that may have got their first pending offset in this step, or lost their last.
    turnover: BTreeSet<i64>,
    entry_bytes: usize,
}

impl Offsets {
    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pending.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.entry_bytes + self.topics.len() * TOPIC_OVERHEAD_BYTES
    }

    /// Of every topic that has an offset of either kind, some more than once.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let pending = self.pending.iter().map(|((topic, _), _)| topic);
        self.topics.keys().chain(pending).map(String::as_str)
    }

    /// The committed offsets.
    pub(crate) fn topics(&self) -> impl Iterator<Item = (&str, &BTreeMap<i32, OffsetValue>)> {
        self.topics.iter().map(|(name, partitions)| (name.as_str(), partitions))
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&OffsetValue> {
        self.topics.get(topic)?.get(&partition)
    }

    fn claims(&self, topic: &str, partition: i32) -> &[Claim<OffsetValue>] {
        if self.pending.is_empty() { &[] } else { self.pending.get(&(topic.into(), partition)) }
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

    /// Only in memory.
    pub(crate) fn claim(&mut self, topic: &str, partition: i32, claim: Claim<OffsetValue>) {
        self.turnover.insert(claim.producer_id);
        self.entry_bytes += pending_bytes_of(topic, &claim.value);
        let earlier = self.pending.add((topic.into(), partition), claim);
        self.entry_bytes -= earlier.map_or(0, |value| pending_bytes_of(topic, &value));
    }

    fn end(&mut self, producer_id: i64, commits: bool) {
        self.turnover.insert(producer_id);
        for ((topic, partition), value, wins) in self.pending.end(producer_id, commits) {
            self.entry_bytes -= pending_bytes_of(&topic, &value);
            if wins {
                self.insert(&topic, partition, value);
            }
        }
    }

    /// Each producer with whether it now has pending offsets here.
    pub(crate) fn take_turnover(&mut self) -> Vec<(i64, bool)> {
        let producer_ids = std::mem::take(&mut self.turnover).into_iter();
        producer_ids.map(|producer_id| (producer_id, self.pending.has(producer_id))).collect()
    }

    /// Writes a tombstone for each partition that has such an offset, committed or pending.
    pub(crate) fn erase_if(
        &mut self,
        scope: &mut Scope<'_>,
        is_done: impl Fn(&str, i32, &OffsetValue) -> bool,
    ) {
        let committed = self.topics().flat_map(|(topic, partitions)| {
            partitions.iter().map(move |(index, value)| (topic, *index, value))
        });
        let pending = self.pending.iter().flat_map(|((topic, index), claims)| {
            claims.iter().map(|claim| (topic.as_str(), *index, &claim.value))
        });
        let done = committed.chain(pending).filter(|(topic, at, value)| is_done(topic, *at, value));
        for key in done.map(|(topic, index, _)| (topic.into(), index)).collect::<BTreeSet<_>>() {
            self.erase(&key, scope);
        }
    }

    /// A tombstone takes the pending offsets before it too.
    fn erase(&mut self, key: &(String, i32), scope: &mut Scope<'_>) {
        let (topic, index) = key;
        scope.erase(Key::Offset(topic, *index));
        if let Some(partitions) = self.topics.get_mut(topic) {
            self.entry_bytes -= partitions.remove(index).as_ref().map_or(0, bytes_of);
            if partitions.is_empty() {
                self.topics.remove(topic);
            }
        }
        for claim in self.pending.remove(key) {
            self.turnover.insert(claim.producer_id);
            self.entry_bytes -= pending_bytes_of(topic, &claim.value);
        }
    }

    /// Removes the offsets of partitions that were deleted, even if others have their names now.
    pub(crate) fn remove_orphans(&mut self, scope: &mut Scope<'_>) {
        let cluster = scope.cluster;
        self.erase_if(scope, |topic, index, value| {
            identify(cluster, topic, index) != Ok((value.topic_id, value.first_epoch))
        });
    }
}
