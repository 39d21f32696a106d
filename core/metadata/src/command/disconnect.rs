//! Taking a broker out of the cluster, and back in.

use super::{Draft, OperatorError};
use crate::broker::Membership;
use crate::change::Fact;
use crate::placement::Placement;
use crate::{Broker, BrokerId, Cluster, Move, Partition, Replica, ReplicaId, Topic};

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
                if let Some(&Move { to, .. }) = partition.moves.iter().find(|each| each.from == id)
                {
                    partition.remove_replica(to);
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
        let taken: Vec<_> = partition.replicas.iter().map(|each| each.broker).collect();
        let under_way =
            partition.moves.iter().find(|each| [each.from, each.to].contains(&self.broker));
        let from = match under_way.copied() {
            None => self.broker,
            Some(Move { to, .. }) if to != self.broker && self.cluster.is_alive(to) => {
                return Ok(partition);
            }
            // A replacement that is not yet in sync holds nothing that counts.
            Some(Move { from, to }) => {
                partition.remove_replica(to);
                from
            }
        };
        let others = || partition.replicas.iter().map(|each| each.broker).filter(|&id| id != from);
        let staying: Vec<_> =
            others().filter(|&id| partition.moves.iter().all(|each| each.from != id)).collect();
        let has_other_copy =
            others().any(|id| partition.is_complete_on(id) && self.cluster.is_alive(id));

        if let Some(to) = self.placement.choose_broker(&taken, &staying)
            && let Some(core) = self.placement.take_core(to, false)
        {
            partition.replicas.push(Replica { id: *self.next_id, broker: to, core });
            partition.moves.push(Move { from, to });
            self.next_id.0 += 1;
            return Ok(partition);
        }
        let (topic, index) = (topic.name.to_string(), partition.index);
        if !has_other_copy {
            return Err(OperatorError::LastCopy { topic, index });
        }
        if !self.force {
            return Err(OperatorError::TooFewBrokers { topic, index });
        }
        partition.remove_replica(from);
        Ok(partition)
    }
}
