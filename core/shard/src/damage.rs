//! Taking a damaged replica offline.

use std::time::Instant;

use millrace_metadata::ReplicaId;
use millrace_storage::{Disk, StorageError};

use crate::Shard;
use crate::partition::{Partition, log_id};

impl<D: Disk> Shard<D> {
    pub(crate) fn take_offline(&mut self, id: ReplicaId, error: &StorageError, now: Instant) {
        self.opening.remove(&id);
        let broker = self.broker;
        let Some(partition) =
            self.partitions.get_mut(&id).or_else(|| self.handovers.send_without_log(id))
        else {
            return;
        };
        (partition.offline, partition.held) = (true, None);
        let Partition { topic, index, .. } = &*partition;
        let (name, directory) = (&topic.name, self.store.directory().display());
        let repair = format!("stop this broker and run `millrace log repair {directory}`");
        let advice = match topic.partition(*index).is_some_and(|it| it.is_only_copy(broker)) {
            _ if !error.is_damage() => String::new(),
            true => format!(". It has no other replica: {repair}"),
            false => format!(
                ". It is copied afresh as soon as another replica leads. If none can, {repair}, \
                 then start it and give the observer ELECT {name} {index}"
            ),
        };
        tracing::error!("partition {partition} is offline: {error}{advice}");
        self.supervision.watch(id, now);
        self.abandon_waiters(id);
        self.abandon_deletions(id);
        self.dismiss(id);
        self.handle_loaded(id);
    }

    /// No checksum covers a batch's epoch, and recovery builds the history from the newest batches.
    pub(crate) fn check_epochs(&mut self, id: ReplicaId) {
        let (Some(partition), Some(log)) = (self.partitions.get(&id), self.store.log(log_id(id)))
        else {
            return;
        };
        let (starts, end) = (log.state().ledger.epochs.within(log.base()..log.end()), log.end());
        let latest = partition.replica.epoch();
        if let Some((epoch, start)) = starts.into_iter().find(|(epoch, _)| *epoch > latest) {
            let detail = format!(
                "offsets {start} up to {end} claim leader epoch {epoch}, which has not begun"
            );
            self.store.reject(log_id(id), start, detail);
        }
    }
}
