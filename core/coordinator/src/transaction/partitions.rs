//! The partitions of one transaction. They go by name, as in its record.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::ErrorCode;

use crate::GroupError;
use crate::limits::{BATCH_BYTES, ID_BYTES, TRANSACTION_PARTITIONS};
use crate::scope::Scope;

/// For the batch's header, the key, and the transaction's own fields.
const RECORD_OVERHEAD_BYTES: usize = ID_BYTES + 256;
/// What a topic or a partition is taken to occupy. It includes a partition's mark, so that ending a
/// transaction needs no more memory.
const OVERHEAD_BYTES: usize = 320;

#[derive(Clone, Copy, Debug, Default)]
struct Size {
    topics: usize,
    name_bytes: usize,
    partitions: usize,
}

impl Size {
    fn memory_bytes(self) -> usize {
        self.name_bytes + (self.topics + self.partitions) * OVERHEAD_BYTES
    }

    fn record_bytes(self) -> usize {
        RECORD_OVERHEAD_BYTES + self.name_bytes + 6 * self.topics + 4 * self.partitions
    }
}

#[derive(Debug, Default)]
pub(super) struct Partitions {
    topics: BTreeMap<String, BTreeSet<i32>>,
    size: Size,
}

impl Partitions {
    pub(super) fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.size.memory_bytes()
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = (&str, &BTreeSet<i32>)> {
        self.topics.iter().map(|(name, indexes)| (name.as_str(), indexes))
    }

    pub(super) fn contains(&self, topic: &str, index: i32) -> bool {
        self.topics.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }

    pub(super) fn insert(&mut self, topic: &str, index: i32) {
        let indexes = match self.topics.get_mut(topic) {
            Some(indexes) => indexes,
            None => {
                self.size.topics += 1;
                self.size.name_bytes += topic.len();
                self.topics.entry(topic.into()).or_default()
            }
        };
        self.size.partitions += usize::from(indexes.insert(index));
    }

    /// Adds all or none, and tells whether any was new.
    pub(super) fn add<'a>(
        &mut self,
        wanted: impl Iterator<Item = (&'a str, i32)>,
        scope: &mut Scope<'_>,
    ) -> Result<bool, GroupError> {
        let refuse = |message: String| Err(GroupError::new(ErrorCode::POLICY_VIOLATION, message));
        let (mut new, mut new_topics, mut size) = (BTreeSet::new(), BTreeSet::new(), self.size);
        for (topic, index) in wanted.filter(|(topic, index)| !self.contains(topic, *index)) {
            size.partitions += usize::from(new.insert((topic, index)));
            if size.partitions > TRANSACTION_PARTITIONS {
                return refuse(format!(
                    "a transaction has at most {TRANSACTION_PARTITIONS} partitions"
                ));
            }
            if !self.topics.contains_key(topic) && new_topics.insert(topic) {
                size.topics += 1;
                size.name_bytes += topic.len();
            }
        }
        if new.is_empty() {
            return Ok(false);
        }
        let limit = scope.max_batch_bytes.min(BATCH_BYTES);
        if size.record_bytes() > limit {
            return refuse(format!("the transaction's record would be over {limit} bytes"));
        }
        let more_bytes = size.memory_bytes() - self.bytes();
        if more_bytes > scope.spare_bytes {
            return refuse("the coordinator has no memory for more partitions".into());
        }
        scope.spend(more_bytes);
        new.into_iter().for_each(|(topic, index)| self.insert(topic, index));
        Ok(true)
    }
}
