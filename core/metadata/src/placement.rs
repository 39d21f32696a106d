//! Choosing brokers and cores for new replicas, by count.

use std::collections::{BTreeMap, BTreeSet};

use crate::limits::REPLICAS_PER_CORE;
use crate::{BrokerId, Cluster, CoreId, Partition, Topic};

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
    cluster: &'a Cluster,
    /// Only those that take new replicas.
    brokers: BTreeMap<BrokerId, BrokerLoad<'a>>,
}

impl<'a> Placement<'a> {
    pub(crate) fn of(cluster: &'a Cluster) -> Self {
        let open = || cluster.brokers().filter(|broker| broker.takes_replicas());
        let mut counts: BTreeMap<_, _> =
            open().map(|each| (each.id, (0, vec![0; each.cores.into()]))).collect();
        for partition in cluster.partitions() {
            for replica in &partition.replicas {
                if let Some((leaders, cores)) = counts.get_mut(&replica.broker) {
                    *leaders += usize::from(partition.leader == Some(replica.broker));
                    cores[usize::from(replica.core.0)] += 1;
                }
            }
        }
        let loads = open().zip(counts.into_values()).map(|(broker, (leaders, cores))| {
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
        Self { cluster, brokers: loads.collect() }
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

    /// Like [`Placement::begin_topic`], for one that has replicas already.
    pub(crate) fn resume_topic(&mut self, topic: &Topic) {
        self.begin_topic();
        let mut held = BTreeMap::<_, usize>::new();
        for partition in topic.partitions() {
            for replica in &partition.replicas {
                if let Some(load) = self.brokers.get_mut(&replica.broker) {
                    load.topic_replicas += 1;
                    load.topic_leaders += usize::from(partition.leader == Some(replica.broker));
                    *held.entry((replica.broker, replica.core)).or_default() += 1;
                }
            }
        }
        for (&broker, load) in &mut self.brokers {
            let count = |core| held.get(&(broker, core)).copied().unwrap_or(0);
            let cores = load.cores.cores.iter().map(|&(_, all, core)| (count(core), all, core));
            load.cores.cores = cores.collect();
        }
    }

    /// The best broker with room that is not `taken`, away from the racks of `beside`.
    pub(crate) fn choose_broker(
        &self,
        taken: &[BrokerId],
        beside: &[BrokerId],
    ) -> Option<BrokerId> {
        let rack = |id: &BrokerId| self.cluster.broker(*id)?.rack.as_deref();
        let free = self.brokers.iter().filter(|(id, load)| load.room > 0 && !taken.contains(id));
        let best = free.min_by_key(|(_, load)| {
            let neighbours = beside.iter().filter(|id| rack(id) == load.rack);
            (neighbours.count(), load.topic_replicas, load.replicas)
        });
        best.map(|(&id, _)| id)
    }

    /// Distinct brokers with room for one partition, on distinct racks as far as possible, the
    /// leader first.
    pub(crate) fn choose_brokers(&self, count: usize) -> Option<Vec<BrokerId>> {
        let mut chosen: Vec<BrokerId> = Vec::with_capacity(count);
        for _ in 0..count {
            chosen.push(self.choose_broker(&chosen, &chosen)?);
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

/// Cores are taken in turn and so is the lead, which can put all of a broker's leaders on a few of
/// its cores. This gives the cores taken first to the leaders. No core's count changes.
pub(crate) fn spread_leaders(partitions: &mut [Partition]) {
    let mut held = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        for replica in &mut partition.replicas {
            let follows = partition.leader != Some(replica.broker);
            held.entry(replica.broker).or_default().push((follows, &mut replica.core));
        }
    }
    for mut replicas in held.into_values() {
        let cores = Vec::from_iter(replicas.iter().map(|(_, core)| **core));
        replicas.sort_by_key(|(follows, _)| *follows);
        replicas.into_iter().zip(cores).for_each(|((_, place), core)| *place = core);
    }
}
