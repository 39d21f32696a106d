//! Keeping a damaged replica's files until they are not needed.

use millrace_metadata::{BrokerId, Cluster, Partition as Assigned, PartitionKey};
use millrace_storage::{Disk, LogId};

use crate::Shard;
use crate::partition::{Partition, log_id};

/// A replica that has been replaced, and is or may be damaged. Its source may turn out to be
/// damaged elsewhere, and then these files hold the only copy of some records.
#[derive(Debug)]
pub(crate) struct Remains {
    pub log: LogId,
    /// Not known after a restart.
    pub partition: Option<PartitionKey>,
}

impl Remains {
    /// Whether its successor has caught up, and so has read every record.
    fn is_spent(&self, cluster: &Cluster, broker: BrokerId) -> bool {
        let is_copied = |assigned: &Assigned| match assigned.replica_on(broker) {
            Some(_) => assigned.is_complete_on(broker),
            None => assigned.leader.is_some(),
        };
        match self.partition {
            Some(key) => cluster.partition(key).is_none_or(is_copied),
            // Its successor, if it has one here, is among the replicas with a later id.
            None => (cluster.replicas_on(broker))
                .all(|(_, assigned, it)| log_id(it.id) < self.log || is_copied(assigned)),
        }
    }
}

impl<D: Disk> Shard<D> {
    /// Removes the files of a replica that is no longer assigned, or keeps them as remains. A log
    /// that is being opened, cut or closed has not shown yet whether it is damaged.
    pub(crate) fn dispose_of(&mut self, partition: &Partition) {
        let log = log_id(partition.id);
        let remains = Remains { log, partition: Some(partition.key()) };
        let is_spent = remains.is_spent(&self.cluster, self.broker);
        if self.store.log(log).is_some() || is_spent && !partition.offline {
            return self.store.remove(log);
        }
        if partition.offline && partition.held.is_some() && !is_spent {
            self.store.note_superseded(log);
        }
        self.remains.push(remains);
    }

    /// For a log that has finished opening since it became remains.
    pub(crate) fn close_remains(&mut self, id: LogId) {
        let Some(log) = self.store.log(id) else { return };
        let is_salvaged = log.state().is_salvaged;
        self.store.set_aside(id);
        if is_salvaged {
            self.store.note_superseded(id);
        }
    }

    pub(crate) fn clear_remains(&mut self) {
        let is_spent = |remains: &mut Remains| remains.is_spent(&self.cluster, self.broker);
        for Remains { log, .. } in self.remains.extract_if(.., is_spent) {
            tracing::info!("removing the damaged replica {log}, which is no longer needed");
            self.store.remove(log);
        }
    }
}
