//! A log that `millrace log repair` has rebuilt. It looks whole, so as a follower it would keep its
//! blanks, and as a leader it would make its followers cut what it has lost.
//!
//! It is therefore treated as damaged, unless it is the only copy or an operator elects it.

use std::time::Instant;

use millrace_metadata::ReplicaId;
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_storage::Disk;

use crate::Shard;
use crate::partition::log_id;

/// A salvaged log that is kept closed.
#[derive(Debug)]
pub(crate) struct Held {
    log_end: (LeaderEpoch, Offset),
    /// The metadata has shown it as neither in sync nor electable. Since it follows nobody, only a
    /// forced election can make it lead after that.
    was_disqualified: bool,
    is_accepted: bool,
}

impl<D: Disk> Shard<D> {
    /// The last epoch and the durable end, of a log that is open or held.
    pub(crate) fn log_end(&self, id: ReplicaId) -> Option<(LeaderEpoch, Offset)> {
        let Some(log) = self.store.log(log_id(id)) else {
            return Some(self.partitions.get(&id)?.held.as_ref()?.log_end);
        };
        Some((log.state().ledger.epochs.last().unwrap_or(LeaderEpoch(-1)), log.durable()))
    }

    /// For a log that has just been opened, before anything uses it.
    pub(crate) fn screen_salvaged(&mut self, id: ReplicaId, now: Instant) {
        let is_salvaged = self.store.log(log_id(id)).is_some_and(|log| log.state().is_salvaged);
        let log_end = self.log_end(id).filter(|_| is_salvaged);
        let (Some(log_end), Some(partition)) = (log_end, self.partitions.get_mut(&id)) else {
            return;
        };
        let Some(assigned) = partition.topic.partition(partition.index) else { return };
        let is_accepted = partition.held.take().is_some_and(|held| held.is_accepted);
        if is_accepted || assigned.is_only_copy(self.broker) {
            tracing::warn!("partition {partition} goes on from a repaired log");
            return self.store.save_state(log_id(id), |state| state.is_salvaged = false);
        }
        tracing::warn!(
            "partition {partition} was repaired here, and is copied afresh as soon as another \
             replica leads. If none can, give the observer ELECT {} {}",
            partition.topic.name,
            partition.index
        );
        let was_disqualified = !assigned.is_complete_on(self.broker);
        partition.held = Some(Box::new(Held { log_end, was_disqualified, is_accepted }));
        partition.offline = true;
        self.store.set_aside(log_id(id));
        self.supervision.watch(id, now);
    }

    /// For a partition whose metadata has changed.
    pub(crate) fn review_salvaged(&mut self, id: ReplicaId) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let held = partition.held.as_mut().filter(|held| !held.is_accepted);
        let (Some(held), Some(assigned)) = (held, partition.topic.partition(partition.index))
        else {
            return;
        };
        held.was_disqualified |= !assigned.is_complete_on(self.broker);
        let is_forced = held.was_disqualified && assigned.leader == Some(self.broker);
        if is_forced || assigned.is_only_copy(self.broker) {
            (held.is_accepted, partition.offline) = (true, false);
            self.store.open(log_id(id));
            self.opening.insert(id);
        }
    }
}
