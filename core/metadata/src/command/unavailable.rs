//! Marking replicas that cannot be served, so that they are replaced.

use std::collections::BTreeSet;

use millrace_protocol::LeaderEpoch;
use serde::{Deserialize, Serialize};

use super::{Draft, Outcome};
use crate::change::Fact;
use crate::{BrokerId, Partition, PartitionKey, Replica, ReplicaId};

/// Ignored unless the epoch is the partition's present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub partition: PartitionKey,
    pub broker: BrokerId,
    pub leader_epoch: LeaderEpoch,
}

impl Draft<'_> {
    /// Epochs are judged as the command found them, since marking a leader raises one.
    pub(super) fn mark_unavailable(&mut self, marks: &[Mark]) -> Vec<bool> {
        let is_current = |mark: &Mark| {
            self.cluster.partition(mark.partition).is_some_and(|partition| {
                partition.leader_epoch == mark.leader_epoch
                    && partition.replica_on(mark.broker).is_some()
            })
        };
        let accepted = Vec::from_iter(marks.iter().map(is_current));
        for (mark, _) in marks.iter().zip(&accepted).filter(|(_, is_accepted)| **is_accepted) {
            self.revise_one(mark.partition, |_, _, old| {
                let mut new = old.clone();
                new.mark(mark.broker);
                Some(new)
            });
        }
        accepted
    }

    pub(super) fn lose_replicas(&mut self, replicas: &[ReplicaId]) -> Outcome {
        let lost = BTreeSet::from_iter(replicas);
        let is_lost = |replica: &Replica| lost.contains(&replica.id);
        self.revise(
            |partition| partition.replicas.iter().any(is_lost),
            |_, partition| {
                for replica in partition.replicas.clone().into_iter().filter(is_lost) {
                    partition.mark(replica.broker);
                    if !partition.is_only_copy(replica.broker) {
                        partition.disqualify(replica.broker);
                        // A proposal to bring it in may be on its way, made before the damage.
                        partition.epoch.0 += 1;
                    }
                }
            },
        );
        // Those that another replica now leads are copied from it. Their brokers keep the old
        // files until that has succeeded.
        let mut counters = self.cluster.counters;
        let is_due = |partition: &Partition, replica: &Replica| {
            is_lost(replica) && partition.has_source_for(replica.broker)
        };
        self.revise(
            |partition| partition.replicas.iter().any(|replica| is_due(partition, replica)),
            |_, partition| {
                for replica in partition.replicas.clone() {
                    if is_due(partition, &replica) {
                        partition.renew(replica.broker, counters.next_replica_id);
                        counters.next_replica_id.0 += 1;
                    }
                }
            },
        );
        if counters != self.cluster.counters {
            self.record(Fact::Counters(counters));
        }
        Outcome::Done
    }
}

impl Partition {
    /// Whether it is the one replica of an unreplicated partition, and no move has copied it yet.
    /// Such a replica keeps the lead even when it is damaged, so that a repair brings it back.
    pub fn is_only_copy(&self, broker: BrokerId) -> bool {
        self.origin().eq([broker]) && !self.added().iter().any(|&it| self.is_complete_on(it))
    }

    /// Whether it would change anything to report the broker's replica as damaged.
    pub fn awaits_loss_of(&self, broker: BrokerId) -> bool {
        !self.unavailable.contains(&broker)
            || self.is_complete_on(broker) && !self.is_only_copy(broker)
            || self.has_source_for(broker)
    }

    fn has_source_for(&self, broker: BrokerId) -> bool {
        self.leader.is_some_and(|leader| leader != broker) && !self.is_only_copy(broker)
    }

    fn mark(&mut self, broker: BrokerId) {
        if self.replica_on(broker).is_some() && !self.unavailable.contains(&broker) {
            self.unavailable.push(broker);
        }
    }
}
