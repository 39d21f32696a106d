//! Finding the core that owns a partition, and sending each core one message for all of its own.

use std::sync::Arc;

use millrace_metadata::{BrokerId, Cluster, CoreId, Replica, Topic};
use millrace_protocol::{ErrorCode, TopicId};

pub(super) fn by_name<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a Arc<Topic>, ErrorCode> {
    cluster.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

pub(super) fn by_id(cluster: &Cluster, id: TopicId) -> Result<&Arc<Topic>, ErrorCode> {
    cluster.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
}

/// This broker's replica of a partition.
pub(super) fn replica(topic: &Topic, index: i32, broker: BrokerId) -> Result<Replica, ErrorCode> {
    let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    partition.replica_on(broker).copied().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
}

/// Work for each core that has any, in order of first mention.
#[derive(Debug, Default)]
pub(super) struct ByCore<T>(pub Vec<(CoreId, T)>);

impl<T: Default> ByCore<T> {
    pub(super) fn of(&mut self, core: CoreId) -> &mut T {
        let at = self.0.iter().position(|(known, _)| *known == core).unwrap_or_else(|| {
            self.0.push((core, T::default()));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }
}
