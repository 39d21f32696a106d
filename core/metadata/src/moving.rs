//! A partition on its way from one set of replicas to another.
//!
//! The old replicas all stay until the new ones are all in sync. So until then a move can be
//! cancelled or redirected, and the minimum ISR is that of the old set.

use serde::{Deserialize, Serialize};

use crate::{BrokerId, Partition, Replica};

/// Stored as it stands: see [`Change`](crate::Change) before adding a field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// Never empty, and all among the partition's replicas.
    pub(crate) target: Vec<BrokerId>,
    /// The replicas that the partition did not have before. It always has another.
    pub(crate) added: Vec<BrokerId>,
    /// Becomes the partition's `chosen_size` when the move ends.
    pub(crate) chosen_size: Option<u16>,
}

impl Partition {
    pub fn is_moving(&self) -> bool {
        self.moving.is_some()
    }

    /// Whether a move brought this replica, and it is not in sync yet.
    pub fn is_adding(&self, broker: BrokerId) -> bool {
        self.added().contains(&broker) && !self.isr.contains(&broker)
    }

    /// Where its replicas are once any move has ended, the preferred leader first.
    pub fn target(&self) -> Vec<BrokerId> {
        self.moving.as_ref().map_or_else(|| self.brokers().collect(), |it| it.target.clone())
    }

    /// The replicas that the move under way has brought, in sync or not.
    pub fn added(&self) -> &[BrokerId] {
        self.moving.as_ref().map_or(&[], |it| &it.added)
    }

    /// Whether the move under way ends without this replica.
    pub fn is_removing(&self, broker: BrokerId) -> bool {
        self.moving.as_ref().is_some_and(|it| !it.target.contains(&broker))
            && self.replica_on(broker).is_some()
    }

    /// Each old replica that goes, with the new one that takes its place.
    pub fn replacements(&self) -> impl Iterator<Item = (BrokerId, BrokerId)> {
        let new = self.target().into_iter().filter(|broker| self.added().contains(broker));
        self.origin().filter(|&broker| self.is_removing(broker)).zip(new)
    }

    /// The number of replicas, without those that a move has brought.
    pub fn replication(&self) -> usize {
        self.replicas.len() - self.added().len()
    }

    /// The replicas from before the move.
    pub(crate) fn origin(&self) -> impl Iterator<Item = BrokerId> {
        self.brokers().filter(|broker| !self.added().contains(broker))
    }

    /// Starts or redirects a move. Brokers that are new to it must be given a replica.
    pub(crate) fn aim(&mut self, target: Vec<BrokerId>) -> &mut Move {
        let moving = self.moving.get_or_insert_default();
        moving.target = target;
        moving
    }

    pub(crate) fn add_replica(&mut self, replica: Replica) {
        self.replicas.push(replica);
        self.moving.get_or_insert_default().added.push(replica.broker);
    }

    pub(crate) fn remove_replica(&mut self, broker: BrokerId) {
        self.disqualify(broker);
        self.replicas.retain(|replica| replica.broker != broker);
        self.unavailable.retain(|&other| other != broker);
        if let Some(Move { target, added, .. }) = &mut self.moving {
            target.retain(|&other| other != broker);
            added.retain(|&other| other != broker);
        }
    }

    /// Takes a move as far as the ISR allows. `heir` is the best live in-sync replica of the target.
    pub(crate) fn advance_move(&mut self, heir: Option<BrokerId>, min_isr: usize) {
        let Some(Move { target, added, chosen_size }) = self.moving.clone() else { return };
        for &broker in &added {
            // One that is no longer wanted, and has not caught up, holds nothing that counts.
            if !target.contains(&broker) && !self.is_complete_on(broker) {
                self.remove_replica(broker);
            }
        }
        let unwanted = Vec::from_iter(self.brokers().filter(|broker| !target.contains(broker)));
        let before = self.origin().filter(|broker| self.isr.contains(broker)).count();
        let after = target.iter().filter(|broker| self.isr.contains(broker)).count();
        if target.iter().any(|&broker| self.is_adding(broker))
            || after < before.max(min_isr.min(self.isr.len())).min(target.len())
            || heir.is_none() && !unwanted.is_empty()
        {
            return;
        }
        if self.leader.is_some_and(|leader| unwanted.contains(&leader)) {
            self.leader = heir;
        }
        unwanted.into_iter().for_each(|broker| self.remove_replica(broker));
        self.replicas.sort_by_key(|each| target.iter().position(|&broker| broker == each.broker));
        self.chosen_size = chosen_size.or(self.chosen_size);
        self.moving = None;
    }
}
