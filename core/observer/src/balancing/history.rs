//! What this observer remembers of the moves that it began.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use millrace_metadata::{BrokerId, Cluster, Partition, PartitionKey, ReplicaId};

use crate::console::Decision;

const RECENT: usize = 100;

#[derive(Default)]
pub(crate) struct History {
    recent: VecDeque<(Instant, Decision)>,
    /// The reasons for copies, which may outlast their place among the recent moves.
    under_way: HashMap<PartitionKey, (Course, String)>,
    /// By reason, of which the balancer has a fixed few.
    totals: BTreeMap<String, u64>,
}

/// Tells a partition's move from any that redirects or follows it: replica ids only rise.
#[derive(PartialEq)]
struct Course(Vec<BrokerId>, Option<ReplicaId>);

impl Course {
    fn of(partition: &Partition) -> Option<Self> {
        let newest = partition.replicas.iter().map(|replica| replica.id).max();
        partition.is_moving().then(|| Self(partition.target(), newest))
    }
}

impl History {
    /// `cluster` is from after the moves began.
    pub(super) fn add(&mut self, cluster: &Cluster, begun: &[(PartitionKey, Decision)]) {
        let course = |key| cluster.partition(key).and_then(Course::of);
        self.under_way.retain(|&key, (known, _)| course(key).as_ref() == Some(known));
        let now = Instant::now();
        for (key, decision) in begun {
            *self.totals.entry(decision.reason.clone()).or_default() += 1;
            if let Some(course) = course(*key) {
                self.under_way.entry(*key).or_insert_with(|| (course, decision.reason.clone()));
            }
            if self.recent.len() == RECENT {
                self.recent.pop_front();
            }
            self.recent.push_back((now, decision.clone()));
        }
    }

    /// Oldest first, each with its age.
    pub(crate) fn recent(&self) -> Vec<(Duration, Decision)> {
        self.recent.iter().map(|(when, decision)| (when.elapsed(), decision.clone())).collect()
    }

    /// For the move that the partition is making now.
    pub(crate) fn reason(&self, key: PartitionKey, partition: &Partition) -> Option<&str> {
        let (course, reason) = self.under_way.get(&key)?;
        (Course::of(partition)? == *course).then_some(reason)
    }

    pub(crate) fn totals(&self) -> &BTreeMap<String, u64> {
        &self.totals
    }
}
