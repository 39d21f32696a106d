//! Dividing partitions among the members of a consumer group.
//!
//! Each assignor leaves its own result as it is. A new coordinator relies on that: it assigns again,
//! and begins a new epoch only if something changes.

mod range;
mod uniform;

use std::collections::{BTreeMap, BTreeSet};

use millrace_metadata::Topic;
use millrace_protocol::TopicId;

/// A topic and the number of one of its partitions.
pub(crate) type Slot = (TopicId, i32);
pub(crate) type Share = BTreeSet<Slot>;

/// Members, by their positions, and the topics that each of them subscribes to.
#[derive(Debug, Default)]
pub(crate) struct Pool<'a> {
    pub members: Vec<usize>,
    pub topics: Vec<&'a Topic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    /// The first is the default.
    pub(crate) const ALL: [Self; 2] = [Self::Uniform, Self::Range];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Each member is in one of `subscriptions`, and has a share in `previous` and in the result.
    pub(crate) fn assign(self, subscriptions: &[Pool<'_>], previous: &[&Share]) -> Vec<Share> {
        let pools = by_topic(subscriptions);
        match self {
            Self::Uniform => uniform::assign(&pools, previous),
            Self::Range => range::assign(&pools, previous.len()),
        }
    }
}

/// Regroups so that each topic is in one pool, with all its subscribers. Usually there is one.
fn by_topic<'a>(subscriptions: &[Pool<'a>]) -> Vec<Pool<'a>> {
    let mut topics = BTreeMap::new();
    for (at, subscription) in subscriptions.iter().enumerate() {
        for topic in &subscription.topics {
            topics.entry(topic.id).or_insert((*topic, BTreeSet::new())).1.insert(at);
        }
    }
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for (topic, readers) in topics.into_values() {
        pools.entry(readers).or_default().push(topic);
    }
    let pools = pools.into_iter().map(|(readers, topics)| {
        let members = readers.into_iter().flat_map(|at| &subscriptions[at].members);
        let mut members: Vec<_> = members.copied().collect();
        members.sort_unstable();
        Pool { members, topics }
    });
    pools.collect()
}
