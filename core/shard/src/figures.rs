//! What a core's partitions have done, for the metrics.
//!
//! These counts stay on their core when a replica leaves it, so that their sum never falls.

use std::sync::Arc;

use millrace_metadata::Cluster;
use millrace_storage::Disk;
use rustc_hash::FxHashMap;

use crate::Shard;

/// Records and batches as clients send and get them, so after any compression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub produced_records: u64,
    pub produced_bytes: u64,
    pub fetched_bytes: u64,
}

impl std::ops::AddAssign for Flow {
    fn add_assign(&mut self, other: Self) {
        self.produced_records += other.produced_records;
        self.produced_bytes += other.produced_bytes;
        self.fetched_bytes += other.fetched_bytes;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Deleted topics included.
    pub flow: Flow,
    pub topics: FxHashMap<Arc<str>, Flow>,
    pub bytes_from_leaders: u64,
    pub bytes_to_followers: u64,
    /// Replicas that came from another core.
    pub adopted_replicas: u64,
}

impl Totals {
    pub(crate) fn count(&mut self, topic: &str, flow: Flow) {
        self.flow += flow;
        match self.topics.get_mut(topic) {
            Some(sum) => *sum += flow,
            None => drop(self.topics.insert(topic.into(), flow)),
        }
    }

    pub(crate) fn forget_deleted(&mut self, cluster: &Cluster) {
        self.topics.retain(|name, _| cluster.topic(name).is_some());
    }
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub totals: Totals,
    pub offline_replicas: usize,
    pub cached_bytes: usize,
    /// What remembering idempotent producers takes.
    pub producer_bytes: usize,
}

impl<D: Disk> Shard<D> {
    /// For the core that builds a response, since only it knows how much is sent.
    pub fn count_fetched(&mut self, topic: &str, bytes: usize) {
        self.totals.count(topic, Flow { fetched_bytes: bytes as u64, ..Flow::default() });
    }

    pub fn figures(&self) -> Figures {
        Figures {
            totals: self.totals.clone(),
            offline_replicas: self.partitions.values().filter(|it| it.offline).count(),
            cached_bytes: self.store.cached_bytes(),
            producer_bytes: self.census.bytes(),
        }
    }
}
