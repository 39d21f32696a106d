//! The name of a partition.

use std::collections::{BTreeMap, btree_map};
use std::fmt;
use std::sync::Arc;

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number, from 0.
    pub partition: i32,
}

impl TopicPartition {
    /// Names a partition, which need not exist.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// Gathers rows under their topics, as requests list them.
pub(crate) fn by_topic<'a, T>(
    rows: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> btree_map::IntoIter<String, Vec<T>> {
    let mut topics = BTreeMap::<String, Vec<T>>::new();
    for (name, row) in rows {
        match topics.get_mut(&*name.topic) {
            Some(rows) => rows.push(row),
            None => drop(topics.insert(name.topic.to_string(), vec![row])),
        }
    }
    topics.into_iter()
}
