//! Counting what the metadata holds, the same way for the metrics and the page.

use std::collections::BTreeMap;

use millrace_metadata::{Broker, BrokerId, Cluster, CoreId, Partition, PartitionKey, Topic};
use serde::Serialize;

/// The moves under way that the page lists.
const LISTED_MOVES: usize = 20;

/// The worst that can be said of a partition, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum State {
    Offline,
    BelowMinIsr,
    /// As in Kafka, the replicas that a move brings are not missed.
    UnderReplicated,
    Moving,
    Healthy,
}

impl State {
    pub(super) fn of(topic: &Topic, partition: &Partition) -> Self {
        match partition.isr.len() {
            _ if partition.leader.is_none() => Self::Offline,
            isr if isr < topic.min_isr(partition) => Self::BelowMinIsr,
            isr if isr < partition.replication() => Self::UnderReplicated,
            _ if partition.is_moving() => Self::Moving,
            _ => Self::Healthy,
        }
    }
}

/// Partitions. One that is below its minimum is under-replicated too, and one that is offline is
/// neither.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Census {
    pub(super) partitions: usize,
    pub(super) offline: usize,
    pub(super) below_min_isr: usize,
    pub(super) under_replicated: usize,
    pub(super) moving: usize,
    pub(super) pinned: usize,
}

impl Census {
    pub(super) fn add(&mut self, topic: &Topic, partition: &Partition) {
        let state = State::of(topic, partition);
        self.partitions += 1;
        self.offline += usize::from(state == State::Offline);
        self.below_min_isr += usize::from(state == State::BelowMinIsr);
        self.under_replicated +=
            usize::from(matches!(state, State::BelowMinIsr | State::UnderReplicated));
        self.moving += usize::from(partition.is_moving());
        self.pinned += usize::from(partition.is_pinned);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub(super) replicas: usize,
    pub(super) leaders: usize,
}

/// The whole cluster, from one walk over its partitions.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) topics: usize,
    pub(super) census: Census,
    /// The first few.
    pub(super) moving: Vec<PartitionKey>,
    cores: BTreeMap<(BrokerId, CoreId), Held>,
}

impl Tally {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let mut tally = Self::default();
        for topic in cluster.topics_unsorted() {
            tally.topics += 1;
            for partition in topic.partitions() {
                tally.census.add(topic, partition);
                if partition.is_moving() && tally.moving.len() < LISTED_MOVES {
                    tally.moving.push(PartitionKey { topic: topic.id, index: partition.index });
                }
                for replica in &partition.replicas {
                    let held = tally.cores.entry((replica.broker, replica.core)).or_default();
                    held.replicas += 1;
                    held.leaders += usize::from(partition.leader == Some(replica.broker));
                }
            }
        }
        tally
    }

    pub(super) fn cores(&self, broker: &Broker) -> impl Iterator<Item = Held> {
        let held = |core| self.cores.get(&(broker.id, CoreId(core))).copied().unwrap_or_default();
        (0..broker.cores).map(held)
    }
}

pub(super) const BROKER_STATES: [&str; 4] = ["alive", "leaving", "stopping", "down"];

pub(super) fn broker_state(broker: &Broker) -> &'static str {
    let [alive, leaving, stopping, down] = BROKER_STATES;
    match broker {
        _ if broker.is_fenced() => down,
        _ if broker.is_handing_over() => stopping,
        _ if broker.is_leaving() => leaving,
        _ => alive,
    }
}

/// Those that have been released are no longer the cluster's concern.
pub(super) fn members(cluster: &Cluster) -> impl Iterator<Item = &Broker> {
    cluster.brokers().filter(|broker| !broker.is_released())
}
