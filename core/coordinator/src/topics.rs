//! Which topics matter to groups between two versions of the metadata.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_metadata::{Cluster, Topic};

/// One serves every coordinator of a core.
#[derive(Debug, Default)]
pub struct TopicChanges {
    /// The topics that came or went, or whose partitions did.
    pub(crate) names: BTreeSet<Arc<str>>,
    /// Any topic may have become visible to a member, or hidden from it.
    pub(crate) has_new_acls: bool,
}

impl TopicChanges {
    pub fn between(old: &Cluster, new: &Cluster) -> Self {
        let is_kept = |topic: &Arc<Topic>| {
            new.topic_by_id(topic.id)
                .is_some_and(|later| Arc::ptr_eq(topic, later) || shape(topic).eq(shape(later)))
        };
        let changed = old.topics_unsorted().filter(|topic| !is_kept(topic));
        let created = new.topics_unsorted().filter(|topic| old.topic_by_id(topic.id).is_none());
        let names = changed.chain(created).map(|topic| topic.name.clone()).collect();
        Self { names, has_new_acls: !old.has_same_acls(new) }
    }
}

fn shape(topic: &Topic) -> impl Iterator<Item = impl PartialEq> {
    topic.partitions().iter().map(|partition| (partition.index, partition.first_epoch))
}
