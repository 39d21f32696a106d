//! Choosing brokers and cores for new replicas, by count.
//!
//! It is part of creating them, so that no partition is ever without a place. The balancer corrects
//! it once their load is known.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::limits::REPLICAS_PER_CORE;
use crate::{Broker, BrokerId, Cluster, CoreId, Partition, Topic};

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    replicas: usize,
    leaders: usize,
}

impl Count {
    fn add(&mut self, leads: bool) {
        self.replicas += 1;
        self.leaders += usize::from(leads);
    }
}

/// What a broker or a core holds. The current topic is compared first, which spreads it even when
/// one place is far emptier than the rest.
#[derive(Clone, Copy, Debug, Default)]
struct Held {
    topic: Count,
    all: Count,
}

/// What one broker holds, and each of its cores.
#[derive(Clone, Debug)]
pub(crate) struct BrokerLoad {
    held: Held,
    cores: Vec<Held>,
    room: usize,
}

impl BrokerLoad {
    pub(crate) fn new(cores: u16) -> Self {
        let cores = vec![Held::default(); cores.into()];
        Self { held: Held::default(), room: cores.len() * REPLICAS_PER_CORE, cores }
    }

    pub(crate) fn begin_topic(&mut self) {
        for held in self.cores.iter_mut().chain([&mut self.held]) {
            held.topic = Count::default();
        }
    }

    /// Counts a replica on the best core that holds fewer than `limit`. Among equally full cores, a
    /// follower takes the one with most leaders, and so leaves the others to the leaders.
    pub(crate) fn take(&mut self, limit: usize, leads: bool) -> Option<CoreId> {
        let open = self.cores.iter().zip(0..=u16::MAX).filter(|(it, _)| it.all.replicas < limit);
        let rank = |count: Count| {
            let leaders = if leads { Ok(count.leaders) } else { Err(Reverse(count.leaders)) };
            (count.replicas, leaders)
        };
        let core = CoreId(open.min_by_key(|(it, _)| (rank(it.topic), rank(it.all)))?.1);
        self.count_in_topic(core, leads);
        self.count(core, leads);
        Some(core)
    }

    fn count(&mut self, core: CoreId, leads: bool) {
        let core = &mut self.cores[usize::from(core.0)].all;
        self.room -= usize::from(core.replicas < REPLICAS_PER_CORE);
        core.add(leads);
        self.held.all.add(leads);
    }

    fn count_in_topic(&mut self, core: CoreId, leads: bool) {
        self.cores[usize::from(core.0)].topic.add(leads);
        self.held.topic.add(leads);
    }

    /// The topic's and then all, for each core, in fixed point.
    fn weigh(&self, what: impl Fn(Count) -> usize) -> [u64; 2] {
        let Held { topic, all } = self.held;
        [topic, all].map(|count| ((what(count) as u64) << 32) / self.cores.len() as u64)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Placement<'a> {
    cluster: &'a Cluster,
    /// Only those that take new replicas.
    brokers: BTreeMap<BrokerId, (&'a Broker, BrokerLoad)>,
}

impl<'a> Placement<'a> {
    pub(crate) fn of(cluster: &'a Cluster) -> Self {
        let open = cluster.brokers().filter(|broker| broker.takes_replicas());
        let brokers = open.map(|it| (it.id, (it, BrokerLoad::new(it.cores)))).collect();
        let mut placement = Self { cluster, brokers };
        placement.survey(cluster.partitions(), BrokerLoad::count);
        placement
    }

    fn survey<'p>(
        &mut self,
        partitions: impl IntoIterator<Item = &'p Partition>,
        count: impl Fn(&mut BrokerLoad, CoreId, bool),
    ) {
        for partition in partitions {
            for replica in &partition.replicas {
                if let Some((_, load)) = self.brokers.get_mut(&replica.broker) {
                    count(load, replica.core, partition.leader == Some(replica.broker));
                }
            }
        }
    }

    /// How many more replicas fit in the whole cluster.
    pub(crate) fn room(&self) -> usize {
        self.brokers.values().map(|(_, load)| load.room).sum()
    }

    pub(crate) fn begin_topic(&mut self) {
        self.brokers.values_mut().for_each(|(_, load)| load.begin_topic());
    }

    /// Like [`Placement::begin_topic`], for one that has replicas already.
    pub(crate) fn resume_topic(&mut self, topic: &Topic) {
        self.begin_topic();
        self.survey(topic.partitions(), BrokerLoad::count_in_topic);
    }

    /// The best broker with room that is not `taken`, away from the racks of `beside`.
    pub(crate) fn choose_broker(
        &self,
        taken: &[BrokerId],
        beside: &[BrokerId],
    ) -> Option<BrokerId> {
        let rack = |id: &BrokerId| self.cluster.broker(*id)?.rack.as_deref();
        let racks = Vec::from_iter(beside.iter().map(rack));
        let free =
            self.brokers.values().filter(|(it, load)| load.room > 0 && !taken.contains(&it.id));
        let best = free.min_by_key(|(broker, load)| {
            let neighbours = racks.iter().filter(|&&rack| rack == broker.rack.as_deref());
            (neighbours.count(), load.weigh(|count| count.replicas))
        });
        best.map(|(broker, _)| broker.id)
    }

    /// Distinct brokers with room for one partition, on distinct racks as far as possible, the
    /// leader first.
    pub(crate) fn choose_brokers(&self, count: usize) -> Option<Vec<BrokerId>> {
        let mut chosen: Vec<BrokerId> = Vec::with_capacity(count);
        for _ in 0..count {
            chosen.push(self.choose_broker(&chosen, &chosen)?);
        }
        chosen.sort_by_key(|id| self.brokers[id].1.weigh(|count| count.leaders));
        Some(chosen)
    }

    /// Counts a replica on one of the broker's cores, unless all are full.
    pub(crate) fn take_core(&mut self, broker: BrokerId, leads: bool) -> Option<CoreId> {
        self.brokers.get_mut(&broker)?.1.take(REPLICAS_PER_CORE, leads)
    }
}
