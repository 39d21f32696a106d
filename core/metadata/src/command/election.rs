//! What follows from any edit to a partition: finished moves, a leader, and new epochs.
//!
//! Every command edits partitions through here, which keeps two invariants. Each in-sync or
//! electable replica holds every committed record. And no two grants of leadership share an epoch.

use std::collections::BTreeMap;

use super::Draft;
use crate::change::Fact;
use crate::{BrokerId, Cluster, Partition, PartitionKey, Topic};

impl Draft<'_> {
    /// Edits, in order of topic name, each partition that `wanted` picks.
    pub(super) fn revise(
        &mut self,
        wanted: impl Fn(&Partition) -> bool,
        mut edit: impl FnMut(&Topic, &mut Partition),
    ) {
        let before = self.cluster.clone();
        for topic in before.topics() {
            let mut partitions = Vec::new();
            for old in topic.partitions().iter().filter(|partition| wanted(partition)) {
                let mut new = old.clone();
                edit(topic, &mut new);
                partitions.extend(self.settle(topic, old, new));
            }
            if !partitions.is_empty() {
                self.record(Fact::Partitions { topic: topic.id, partitions });
            }
        }
    }

    /// Tells whether the partition changed.
    pub(super) fn revise_one(
        &mut self,
        key: PartitionKey,
        edit: impl FnOnce(&Cluster, &Topic, &Partition) -> Option<Partition>,
    ) -> bool {
        // The topic is let go before recording, or it would be copied for each partition.
        let settled = self.cluster.topic_by_id(key.topic).cloned().and_then(|topic| {
            let old = topic.partition(key.index)?;
            let new = edit(self.cluster, &topic, old)?;
            self.settle(&topic, old, new)
        });
        let Some(partition) = settled else { return false };
        self.record(Fact::Partitions { topic: key.topic, partitions: vec![partition] });
        true
    }

    pub(super) fn revise_replicas_on(
        &mut self,
        broker: BrokerId,
        edit: impl FnMut(&Topic, &mut Partition),
    ) {
        self.revise(|partition| partition.replica_on(broker).is_some(), edit);
    }

    /// The partition to record, unless it is as it was. An edit that takes the leader away raises
    /// the leader epoch even if the same broker is elected again.
    pub(super) fn settle(
        &mut self,
        topic: &Topic,
        old: &Partition,
        mut new: Partition,
    ) -> Option<Partition> {
        if let Some(leader) = new.leader
            && !self.cluster.is_alive(leader)
            && new.isr.iter().any(|&member| self.cluster.is_alive(member))
        {
            new.leave_isr(leader);
        }
        let deposed = new.leader != old.leader;
        if new.leader.is_none() {
            self.elect(&mut new);
        }
        if new.is_moving() {
            new.advance_move(self.heir(&new, new.target()), topic.min_isr(&new));
        }
        if new.leader.is_some_and(|leader| new.unavailable.contains(&leader)) {
            let heir = self.heir(&new, new.target().into_iter().chain(new.brokers()));
            new.leader = heir.filter(|heir| !new.unavailable.contains(heir)).or(new.leader);
        }
        // From here the watermark can move, and leave the electable replicas behind. This also
        // covers a minimum that the edit has lowered.
        if new.isr.len() >= topic.min_isr(&new) {
            new.electable.clear();
        }
        if deposed || new.leader != old.leader {
            new.leader_epoch.0 += 1;
        }
        if new == *old {
            return None;
        }
        new.epoch.0 = new.epoch.0.max(old.epoch.0 + 1);
        Some(new)
    }

    /// The first of these that can take over from a living leader, unless a later one will last.
    fn heir(
        &self,
        partition: &Partition,
        among: impl IntoIterator<Item = BrokerId>,
    ) -> Option<BrokerId> {
        let brokers = among.into_iter().filter_map(|id| self.cluster.broker(id));
        let able = brokers.filter(|each| each.is_alive() && partition.isr.contains(&each.id));
        let best = able.min_by_key(|it| (partition.unavailable.contains(&it.id), it.is_leaving()));
        best.map(|broker| broker.id)
    }

    fn elect(&mut self, partition: &mut Partition) {
        let cluster = &*self.cluster;
        let leaders = self.leaders.get_or_insert_with(|| {
            let mut leaders = BTreeMap::new();
            for leader in cluster.partitions().filter_map(|each| each.leader) {
                *leaders.entry(leader).or_default() += 1;
            }
            leaders
        });
        let brokers = partition.replicas.iter().filter_map(|each| cluster.broker(each.broker));
        let candidates =
            brokers.filter(|each| each.is_alive() && partition.is_complete_on(each.id));
        let Some(best) = candidates.min_by_key(|broker| {
            let out_of_sync = !partition.isr.contains(&broker.id);
            // A cut may have been damage. But a replica that is back in the ISR has since copied
            // whatever it lost.
            let doubtful = out_of_sync && broker.was_cut;
            let is_marked = partition.unavailable.contains(&broker.id);
            let is_going = broker.is_leaving() || partition.is_removing(broker.id);
            (is_marked, out_of_sync, doubtful, is_going, leaders.get(&broker.id).copied())
        }) else {
            return;
        };
        *leaders.entry(best.id).or_default() += 1;
        partition.leader = Some(best.id);
        if !partition.isr.contains(&best.id) {
            partition.electable.retain(|&other| other != best.id);
            partition.isr.push(best.id);
        }
    }
}
