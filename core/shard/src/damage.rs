//! Taking a damaged replica offline, and keeping its files until they are not needed.

use std::time::Instant;

use millrace_metadata::{Partition as Assigned, PartitionKey, ReplicaId};
use millrace_storage::{Disk, LogId, StorageError};

use crate::Shard;
use crate::partition::{Partition, log_id};

/// A damaged replica that has been replaced. Its source may turn out to be damaged elsewhere, and
/// then these files hold the only copy of some records.
#[derive(Debug)]
pub(crate) struct Remains {
    pub log: LogId,
    /// Not known after a restart.
    pub partition: Option<PartitionKey>,
}

impl<D: Disk> Shard<D> {
    pub(crate) fn take_offline(&mut self, id: ReplicaId, error: &StorageError, now: Instant) {
        self.opening.remove(&id);
        let broker = self.broker;
        let Some(partition) =
            self.partitions.get_mut(&id).or_else(|| self.handovers.send_without_log(id))
        else {
            return;
        };
        partition.offline = true;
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

    /// Removes the remains whose successors have caught up, and so have read every record.
    pub(crate) fn clear_remains(&mut self) {
        let (cluster, broker) = (&self.cluster, self.broker);
        let is_copied = |assigned: &Assigned| match assigned.replica_on(broker) {
            Some(_) => assigned.is_complete_on(broker),
            None => assigned.leader.is_some(),
        };
        let is_spent = |remains: &mut Remains| match remains.partition {
            Some(key) => cluster.partition(key).is_none_or(is_copied),
            // Its successor, if it has one here, is among the replicas with a later id.
            None => (cluster.replicas_on(broker))
                .all(|(_, assigned, it)| log_id(it.id) < remains.log || is_copied(assigned)),
        };
        for Remains { log, .. } in self.remains.extract_if(.., is_spent) {
            tracing::info!("removing the damaged replica {log}, which is no longer needed");
            self.store.remove(log);
        }
    }
}
