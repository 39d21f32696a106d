//! Choosing brokers and cores for new replicas, by count.

use std::collections::{BTreeMap, BTreeSet};

use crate::limits::REPLICAS_PER_CORE;
use crate::{BrokerId, Cluster, CoreId};

/// How many replicas each core of one broker holds.
#[derive(Clone, Debug)]
pub(crate) struct CoreLoads {
    /// Ordered by replicas of the current topic, then by all replicas. Putting the topic first
    /// spreads it even when one core is far emptier than the rest.
    cores: BTreeSet<(usize, usize, CoreId)>,
}

impl CoreLoads {
    pub(crate) fn new(counts: impl IntoIterator<Item = usize>) -> Self {
        let cores = counts.into_iter().zip(0..=u16::MAX).map(|(all, core)| (0, all, CoreId(core)));
        Self { cores: cores.collect() }
    }

    pub(crate) fn begin_topic(&mut self) {
        self.cores = self.cores.iter().map(|&(_, all, core)| (0, all, core)).collect();
    }

    /// Counts a replica on the best core that holds fewer than `limit`.
    pub(crate) fn take(&mut self, limit: usize) -> Option<CoreId> {
        let best @ (topic, all, core) = *self.cores.iter().find(|(_, all, _)| *all < limit)?;
        self.cores.remove(&best);
        self.cores.insert((topic + 1, all + 1, core));
        Some(core)
    }
}

#[derive(Clone, Debug)]
struct BrokerLoad<'a> {
    rack: Option<&'a str>,
    cores: CoreLoads,
    replicas: usize,
    leaders: usize,
    topic_replicas: usize,
    topic_leaders: usize,
    room: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Placement<'a> {
    brokers: BTreeMap<BrokerId, BrokerLoad<'a>>,
}

impl<'a> Placement<'a> {
    pub(crate) fn of(cluster: &'a Cluster) -> Self {
        let mut counts: BTreeMap<_, _> =
            cluster.brokers().map(|each| (each.id, (0, vec![0; each.cores.into()]))).collect();
        for partition in cluster.partitions() {
            for replica in &partition.replicas {
                if let Some((leaders, cores)) = counts.get_mut(&replica.broker) {
                    *leaders += usize::from(partition.leader == Some(replica.broker));
                    cores[usize::from(replica.core.0)] += 1;
                }
            }
        }
        let loads =
            cluster.brokers().zip(counts.into_values()).map(|(broker, (leaders, cores))| {
                let load = BrokerLoad {
                    rack: broker.rack.as_deref(),
                    replicas: cores.iter().sum(),
                    leaders,
                    topic_replicas: 0,
                    topic_leaders: 0,
                    room: cores.iter().map(|&held| REPLICAS_PER_CORE.saturating_sub(held)).sum(),
                    cores: CoreLoads::new(cores),
                };
                (broker.id, load)
            });
        Self { brokers: loads.collect() }
    }

    /// How many more replicas fit in the whole cluster.
    pub(crate) fn room(&self) -> usize {
        self.brokers.values().map(|load| load.room).sum()
    }

    pub(crate) fn begin_topic(&mut self) {
        for load in self.brokers.values_mut() {
            load.cores.begin_topic();
            (load.topic_replicas, load.topic_leaders) = (0, 0);
        }
    }

    /// Distinct brokers with room for one partition, on distinct racks as far as possible, the
    /// leader first.
    pub(crate) fn choose_brokers(&self, count: usize) -> Option<Vec<BrokerId>> {
        let mut chosen: Vec<BrokerId> = Vec::with_capacity(count);
        for _ in 0..count {
            let free =
                self.brokers.iter().filter(|(id, load)| load.room > 0 && !chosen.contains(id));
            let (&best, _) = free.min_by_key(|(_, load)| {
                let neighbours = chosen.iter().filter(|id| self.brokers[id].rack == load.rack);
                (neighbours.count(), load.topic_replicas, load.replicas)
            })?;
            chosen.push(best);
        }
        chosen.sort_by_key(|id| (self.brokers[id].topic_leaders, self.brokers[id].leaders));
        Some(chosen)
    }

    /// Counts a replica on one of the broker's cores, unless all are full.
    pub(crate) fn take_core(&mut self, broker: BrokerId, leads: bool) -> Option<CoreId> {
        let load = self.brokers.get_mut(&broker)?;
        let core = load.cores.take(REPLICAS_PER_CORE)?;
        load.room -= 1;
        load.replicas += 1;
        load.topic_replicas += 1;
        load.leaders += usize::from(leads);
        load.topic_leaders += usize::from(leads);
        Some(core)
    }
}
