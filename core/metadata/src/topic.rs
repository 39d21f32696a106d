//! Topics, their partitions, and where the replicas are.

use std::sync::Arc;

use millrace_protocol::{LeaderEpoch, TopicId};
use serde::{Deserialize, Serialize};

use crate::{BrokerId, CoreId, Move, PartitionEpoch, ReplicaId, TopicSettings, name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    /// The values in force, the cluster's defaults included.
    pub settings: TopicSettings,
    /// What its creator asked for. `None` left it to the cluster, which cannot be told later from
    /// the number of replicas.
    pub replication_factor: Option<u16>,
    /// Sorted by index.
    pub(crate) partitions: Vec<Partition>,
    /// Where a new partition's leader epoch starts. Clients ignore an epoch below one that they
    /// have seen for the same topic id and index, so a refilled gap must start above its past.
    pub(crate) first_epoch: LeaderEpoch,
}

impl Topic {
    /// Whether it is the cluster's own, which clients may only read.
    pub fn is_internal(&self) -> bool {
        name::is_internal_name(&self.name)
    }

    /// Clients take partitions to be numbered from 0 without a break, so gaps count too.
    pub fn width(&self) -> i32 {
        self.partitions.last().map_or(0, |last| last.index + 1)
    }

    /// The replicas of its first partition, or else the number that its creator asked for.
    pub fn replication(&self) -> Option<usize> {
        let first = self.partitions.first().map(Partition::replication);
        first.or(self.replication_factor.map(usize::from))
    }

    /// In order of index. There may be gaps.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    pub fn partition(&self, index: i32) -> Option<&Partition> {
        // Without gaps, a partition's index is its position.
        match self.partitions.get(usize::try_from(index).ok()?) {
            Some(partition) if partition.index == index => Some(partition),
            _ => self.position(index).ok().map(|at| &self.partitions[at]),
        }
    }

    /// The watermark stands still while the partition's committed ISR is smaller than this.
    pub fn min_isr(&self, partition: &Partition) -> usize {
        let replicas = partition.replication();
        (self.settings.min_insync_replicas_for(replicas) as usize).min(replicas)
    }

    pub(crate) fn remove(&mut self, index: i32) {
        self.partitions.retain(|partition| partition.index != index);
    }

    pub(crate) fn put(&mut self, partition: Partition) {
        match self.position(partition.index) {
            Ok(at) => self.partitions[at] = partition,
            Err(at) => self.partitions.insert(at, partition),
        }
    }

    fn position(&self, index: i32) -> Result<usize, usize> {
        self.partitions.binary_search_by_key(&index, |partition| partition.index)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionKey {
    pub topic: TopicId,
    pub index: i32,
}

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub index: i32,
    pub leader: Option<BrokerId>,
    pub leader_epoch: LeaderEpoch,
    /// The leader epoch that it was created with, which tells it from others that had its index.
    pub first_epoch: LeaderEpoch,
    pub epoch: PartitionEpoch,
    /// Each on a different broker. The first is the preferred leader.
    pub replicas: Vec<Replica>,
    pub isr: Vec<BrokerId>,
    /// Out of the ISR, yet holding every committed record, because the watermark has stood still
    /// since they left (KIP-966). Empty whenever the ISR is at its minimum or above.
    pub electable: Vec<BrokerId>,
    pub moving: Option<Move>,
    /// It was placed by hand, so the balancer only repairs it.
    pub is_pinned: bool,
    /// Replicas that wait to be replaced, and lead only as a last resort.
    pub unavailable: Vec<BrokerId>,
    /// The number of replicas, if a move by hand has changed it.
    pub chosen_size: Option<u16>,
}

impl Partition {
    pub fn replica_on(&self, broker: BrokerId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.broker == broker)
    }

    pub(crate) fn brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().map(|replica| replica.broker)
    }

    /// Whether the broker's replica is known to hold every committed record.
    pub fn is_complete_on(&self, broker: BrokerId) -> bool {
        self.isr.contains(&broker) || self.electable.contains(&broker)
    }

    /// For a replica that keeps its data. It stays electable only if the ISR ends up too small.
    pub(crate) fn leave_isr(&mut self, broker: BrokerId) {
        if self.isr.contains(&broker) {
            self.disqualify(broker);
            self.electable.push(broker);
        }
    }

    /// For a replica that may lack committed records.
    pub(crate) fn disqualify(&mut self, broker: BrokerId) {
        self.isr.retain(|&member| member != broker);
        self.electable.retain(|&member| member != broker);
        self.leader.take_if(|leader| *leader == broker);
    }

    /// Puts an empty replica in the place of the broker's.
    pub(crate) fn renew(&mut self, broker: BrokerId, id: ReplicaId) {
        self.disqualify(broker);
        self.unavailable.retain(|&other| other != broker);
        if let Some(replica) = self.replicas.iter_mut().find(|each| each.broker == broker) {
            replica.id = id;
        }
    }
}

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub id: ReplicaId,
    pub broker: BrokerId,
    pub core: CoreId,
}
