//! Taking a broker out of the cluster, and back in.

use super::{Draft, OperatorError};
use crate::broker::Membership;
use crate::change::Fact;
use crate::placement::Placement;
use crate::{Broker, BrokerId, Cluster, Partition, Replica, ReplicaId, Topic};

impl Draft<'_> {
    /// Repeating it finds new replacements for those whose brokers have gone down.
    pub(super) fn disconnect(&mut self, id: BrokerId, force: bool) -> Result<(), OperatorError> {
        let broker = self.cluster.broker(id).ok_or(OperatorError::UnknownBroker(id))?.clone();
        if broker.is_released() {
            return Ok(());
        }
        let before = self.cluster.clone();
        let mut counters = before.counters;
        let mut planner = Planner {
            cluster: &before,
            placement: Placement::of(&before),
            next_id: &mut counters.next_replica_id,
            broker: id,
            force,
        };
        // All is planned before anything is recorded, since one partition can refuse the whole.
        let mut plans = Vec::new();
        let mut current_topic = None;
        for (topic, partition, _) in before.replicas_on(id) {
            if current_topic.replace(topic.id) != Some(topic.id) {
                planner.placement.resume_topic(topic);
            }
            plans.push(planner.plan(topic, partition.clone())?);
        }

        if !broker.is_leaving() {
            self.record(Fact::Broker(Broker { membership: Membership::Leaving, ..broker }));
        }
        if counters != before.counters {
            self.record(Fact::Counters(counters));
        }
        let mut plans = plans.into_iter();
        self.revise_replicas_on(id, |_, partition| {
            *partition = plans.next().expect("both walks go by topic name and index");
        });
        Ok(())
    }

    /// A released broker counts as down until it is heard from. One still leaving keeps what it has.
    pub(super) fn readmit(&mut self, id: BrokerId) -> Result<(), OperatorError> {
        let broker = self.cluster.broker(id).ok_or(OperatorError::UnknownBroker(id))?.clone();
        if broker.membership != Membership::Member {
            self.record(Fact::Broker(Broker { membership: Membership::Member, ..broker }));
            self.revise_replicas_on(id, |_, partition| {
                let replacement = partition.replacements().find(|&(from, _)| from == id);
                if let Some((_, to)) = replacement {
                    substitute(partition, to, Some(id));
                }
            });
        }
        Ok(())
    }

    pub(super) fn release_emptied_brokers(&mut self) {
        let cluster = &*self.cluster;
        let is_empty = |id| cluster.partitions().all(|each| each.replica_on(id).is_none());
        let emptied = cluster.brokers().filter(|broker| broker.is_leaving() && is_empty(broker.id));
        for broker in emptied.cloned().collect::<Vec<_>>() {
            self.record(Fact::Broker(Broker {
                membership: Membership::Released,
                fenced: true,
                ..broker
            }));
        }
    }
}

struct Planner<'a> {
    cluster: &'a Cluster,
    placement: Placement<'a>,
    next_id: &'a mut ReplicaId,
    broker: BrokerId,
    force: bool,
}

impl Planner<'_> {
    fn plan(
        &mut self,
        topic: &Topic,
        mut partition: Partition,
    ) -> Result<Partition, OperatorError> {
        // A move ends only when all of its new replicas are in sync, so any of them can hold it up.
        for broker in partition.target() {
            let is_stuck = partition.is_adding(broker) && !self.cluster.is_alive(broker);
            if broker == self.broker || is_stuck {
                self.replace(topic, &mut partition, broker)?;
            }
        }
        Ok(partition)
    }

    /// Takes a broker out of the partition's target.
    fn replace(
        &mut self,
        topic: &Topic,
        partition: &mut Partition,
        unwanted: BrokerId,
    ) -> Result<(), OperatorError> {
        let taken = Vec::from_iter(partition.brokers());
        let staying = Vec::from_iter(partition.target().into_iter().filter(|&id| id != unwanted));
        if let Some(to) = self.placement.choose_broker(&taken, &staying)
            && let Some(core) = self.placement.take_core(to, false)
        {
            substitute(partition, unwanted, Some(to));
            partition.add_replica(Replica { id: *self.next_id, broker: to, core });
            self.next_id.0 += 1;
            return Ok(());
        }

        let mut from = unwanted;
        if partition.added().contains(&unwanted) {
            // With nowhere else to go, this part of the move is called off.
            let old = partition.replacements().find(|&(_, to)| to == unwanted).map(|(old, _)| old);
            substitute(partition, unwanted, old);
            let must_go = |&id: &BrokerId| {
                id == self.broker || self.cluster.broker(id).is_some_and(Broker::is_leaving)
            };
            match old.filter(must_go) {
                Some(old) => from = old,
                None => return Ok(()),
            }
        }
        let is_copy = |id| id != from && partition.is_complete_on(id) && self.cluster.is_alive(id);
        let (topic, index) = (topic.name.to_string(), partition.index);
        let Some(copy) = partition.brokers().find(|&id| is_copy(id)) else {
            return Err(OperatorError::LastCopy { topic, index });
        };
        if !self.force {
            return Err(OperatorError::TooFewBrokers { topic, index });
        }
        partition.remove_replica(from);
        if let Some(moving) = &mut partition.moving {
            // Neither end of a move may be empty.
            if moving.added.len() == partition.replicas.len() {
                moving.added.retain(|&id| id != copy);
            }
            if moving.target.is_empty() {
                moving.target.push(copy);
            }
        }
        Ok(())
    }
}

/// Changes one member of the target. If none would be left, the move is called off.
fn substitute(partition: &mut Partition, old: BrokerId, new: Option<BrokerId>) {
    let swap = |id| if id == old { new } else { Some(id) };
    let target = Vec::from_iter(partition.target().into_iter().filter_map(swap));
    partition.aim(if target.is_empty() { partition.origin().collect() } else { target });
}
