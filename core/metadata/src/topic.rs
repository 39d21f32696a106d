//! Topics, their partitions, and where the replicas are.

use std::sync::Arc;

use millrace_protocol::{LeaderEpoch, TopicId};
use serde::{Deserialize, Serialize};

use crate::{BrokerId, CoreId, PartitionEpoch, ReplicaId, TopicSettings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub settings: TopicSettings,
    /// What its creator asked for. `None` left it to the cluster, which cannot be told later from
    /// the number of replicas.
    pub replication_factor: Option<u16>,
    /// Sorted by index.
    pub(crate) partitions: Vec<Partition>,
}

impl Topic {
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

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub index: i32,
    pub leader: Option<BrokerId>,
    pub leader_epoch: LeaderEpoch,
    pub epoch: PartitionEpoch,
    /// Each on a different broker. The first is the preferred leader.
    pub replicas: Vec<Replica>,
    pub isr: Vec<BrokerId>,
}

impl Partition {
    pub fn replica_on(&self, broker: BrokerId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.broker == broker)
    }
}

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub id: ReplicaId,
    pub broker: BrokerId,
    pub core: CoreId,
}
