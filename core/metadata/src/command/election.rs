//! What follows from any edit to a partition: finished moves, a leader, and new epochs.
//!
//! Every command edits partitions through here, which keeps two invariants. Each in-sync or
//! electable replica holds every committed record. And no two grants of leadership share an epoch.

use std::collections::BTreeMap;

use super::Draft;
use crate::change::Fact;
use crate::{BrokerId, Move, Partition, Topic};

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
        finish_moves(&mut new);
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
            (out_of_sync, doubtful, broker.is_leaving(), leaders.get(&broker.id).copied())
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

/// A replacement that is in sync takes the old replica's place in the order of preference.
fn finish_moves(partition: &mut Partition) {
    while let Some(&Move { from, to }) =
        partition.moves.iter().find(|each| partition.isr.contains(&each.to))
    {
        let position = |broker| partition.replicas.iter().position(|each| each.broker == broker);
        if let (Some(from), Some(to)) = (position(from), position(to)) {
            partition.replicas.swap(from, to);
        }
        partition.remove_replica(from);
    }
}
