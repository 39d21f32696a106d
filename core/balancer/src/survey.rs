//! Drawing the current layout from the cluster and from what has been measured.

use std::time::Instant;

use millrace_metadata::{Broker, BrokerId, Cluster, Partition, PartitionKey, Replica, Topic};

use crate::meters::{Meters, Profile};
use crate::restraint::Restraints;
use crate::watch::Watch;
use crate::{
    BrokerLayout, BrokerState, Config, CurrentLayout, Load, PartitionLayout, PerStep, Place,
    Reason, ReplicaLayout, ReplicaState,
};

pub(crate) struct Survey<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) config: &'a Config,
    pub(crate) meters: &'a Meters,
    pub(crate) watch: &'a Watch,
    pub(crate) restraints: &'a Restraints,
    /// Everything is then fixed, and only what an operator is waiting for awaits assignment.
    pub(crate) is_paused: bool,
    pub(crate) now: Instant,
}

impl Survey<'_> {
    pub(crate) fn layout(&self, is_unfinished: PerStep<bool>) -> CurrentLayout {
        let brokers = self.cluster.brokers().filter(|broker| !broker.is_released());
        let mut current = CurrentLayout {
            brokers: brokers.map(|broker| self.broker(broker)).collect(),
            is_disturbed: self.watch.is_disturbed(self.config, self.now),
            is_unfinished,
            ..CurrentLayout::default()
        };
        for topic in self.cluster.topics() {
            for partition in topic.partitions() {
                enter(&mut current, self.partition(topic, partition));
            }
        }
        for (broker, written, unwritten) in self.meters.sizes() {
            if let Some(disk) =
                current.position(broker).and_then(|at| current.brokers[at].disk.as_mut())
            {
                disk.free_bytes = disk.free_bytes.saturating_sub(unwritten);
                disk.departing_bytes = disk.departing_bytes.saturating_sub(written);
            }
        }
        current
    }

    fn broker(&self, broker: &Broker) -> BrokerLayout {
        let watched = self.watch.get(broker.id);
        let is_shunned = watched.and_then(|it| it.shunned_until).is_some_and(|end| self.now < end);
        BrokerLayout {
            id: broker.id,
            rack: broker.rack.clone(),
            cores: broker.cores,
            state: if !broker.is_alive() || broker.is_leaving() {
                BrokerState::Away
            } else if broker.is_nearly_full() || is_shunned {
                BrokerState::Closed
            } else {
                BrokerState::Open
            },
            disk: watched.and_then(|watched| watched.disk),
            load: Load::default(),
            partitions: Vec::new(),
        }
    }

    fn partition(&self, topic: &Topic, partition: &Partition) -> PartitionLayout {
        let key = PartitionKey { topic: topic.id, index: partition.index };
        // Without a leader there is nothing to copy from.
        let has_source = partition.leader.is_some_and(|leader| self.cluster.is_alive(leader));
        let describe = |replica: &Replica| ReplicaLayout {
            place: Place { broker: replica.broker, core: replica.core },
            state: match self.loss(partition, replica.broker) {
                Some(reason) if has_source && (!self.is_paused || reason.is_requested()) => {
                    ReplicaState::Lost(reason)
                }
                None if partition.isr.contains(&replica.broker)
                    && self.cluster.is_alive(replica.broker) =>
                {
                    ReplicaState::InSync
                }
                _ => ReplicaState::Behind,
            },
            is_cooling: self.restraints.is_cooling(key, replica.broker),
        };
        let target = partition.target().into_iter().filter_map(|id| partition.replica_on(id));
        let mut replicas: Vec<_> = target.map(describe).collect();
        replicas.sort_by_key(|replica| Some(replica.place.broker) != partition.leader);

        let may_grow = has_source && !self.is_paused;
        let wanted = if may_grow { self.cluster.wanted_replication(topic, partition) } else { 0 };
        let profile = self.meters.profile(key);
        PartitionLayout {
            key,
            topic: topic.name.clone(),
            wanted: wanted.max(replicas.len()),
            replicas,
            is_fixed: self.is_paused
                || !has_source
                || partition.is_pinned
                || partition.is_moving()
                || self.restraints.is_backing_off(key, self.now),
            is_busy: profile.is_some_and(|profile| profile.busy_at.is_some()),
            leader_load: profile.map(Profile::leader_load).unwrap_or_default(),
            follower_load: profile.map(Profile::follower_load).unwrap_or_default(),
        }
    }

    /// Why the replica must be replaced.
    fn loss(&self, partition: &Partition, id: BrokerId) -> Option<Reason> {
        let broker = self.cluster.broker(id)?;
        if partition.unavailable.contains(&id) {
            Some(Reason::Unavailable)
        } else if broker.is_leaving() {
            Some(Reason::Leaving)
        } else {
            let is_gone =
                !broker.is_alive() && self.watch.has_been_down(id, self.config.grace, self.now);
            is_gone.then_some(Reason::Down)
        }
    }

    /// The new broker that a move is better cancelled than left to wait for, and why.
    pub(crate) fn hindrance(&self, partition: &Partition) -> Option<(BrokerId, Reason)> {
        let is_requested = |replica: &Replica| {
            self.loss(partition, replica.broker).is_some_and(Reason::is_requested)
        };
        if partition.is_pinned
            || !partition.is_moving()
            || partition.leader.is_none()
            || self.is_paused && !partition.replicas.iter().any(is_requested)
        {
            return None;
        }
        let Config { stall, grace, .. } = *self.config;
        let mut newcomers = partition.replicas.iter().filter(|it| partition.is_adding(it.broker));
        newcomers.find_map(|&Replica { id, broker, .. }| {
            let reason = if !self.cluster.is_alive(broker) {
                self.watch.has_been_down(broker, stall.min(grace), self.now).then_some(Reason::Down)
            } else if self.cluster.broker(broker)?.is_nearly_full() {
                Some(Reason::Disk)
            } else {
                let silence = self.now.saturating_duration_since(self.meters.fed_at(id)?);
                (silence >= stall).then_some(Reason::Stalled)
            };
            Some((broker, reason?))
        })
    }
}

fn enter(current: &mut CurrentLayout, layout: PartitionLayout) {
    let position = current.partitions.len();
    for (rank, replica) in layout.replicas.iter().enumerate() {
        let Some(at) = current.position(replica.place.broker) else { continue };
        let broker = &mut current.brokers[at];
        broker.partitions.push(position);
        broker.load = broker.load + layout.load(rank == 0);
    }
    let has_lost = layout.replicas.iter().any(|replica| replica.state.is_lost());
    if has_lost || layout.replicas.len() < layout.wanted {
        current.awaiting.push(position);
    }
    current.partitions.push(layout);
}
