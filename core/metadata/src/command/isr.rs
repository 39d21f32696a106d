//! A leader changes its ISR.

use std::collections::BTreeSet;

use millrace_protocol::{LeaderEpoch, TopicId};
use serde::{Deserialize, Serialize};

use super::Draft;
use crate::{BrokerEpoch, BrokerId, Cluster, Partition, PartitionEpoch, PartitionKey, ReplicaId};

/// Accepted only if the leader and both epochs are the partition's present ones (KIP-903).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub topic: TopicId,
    pub index: i32,
    pub leader: ReplicaId,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: PartitionEpoch,
    /// The whole new ISR, the leader included. A newcomer's epoch is that of the incarnation that
    /// caught up; the others' are ignored. With none the leader resigns, if it has a
    /// [stand-in](Cluster::stand_in).
    pub isr: Vec<(BrokerId, BrokerEpoch)>,
}

impl Draft<'_> {
    pub(super) fn change_isr(&mut self, change: &IsrChange) -> bool {
        let key = PartitionKey { topic: change.topic, index: change.index };
        self.revise_one(key, |cluster, topic, old| {
            let mut new = accepts(cluster, old, change).then(|| old.clone())?;
            if change.isr.is_empty() {
                new.resign(cluster.stand_in(topic, old)?);
                return Some(new);
            }
            new.isr = change.isr.iter().map(|&(broker, _)| broker).collect();
            new.electable.extend(&old.isr);
            new.electable.retain(|broker| !new.isr.contains(broker));
            // Even with the same members: that is how a leader voids a proposal of unknown outcome.
            new.epoch.0 += 1;
            Some(new)
        })
    }
}

fn accepts(cluster: &Cluster, partition: &Partition, change: &IsrChange) -> bool {
    let Some(leader) = partition.leader.and_then(|id| partition.replica_on(id)) else {
        return false;
    };
    let members: BTreeSet<_> = change.isr.iter().map(|&(broker, _)| broker).collect();
    let may_be_member = |&(id, epoch): &(BrokerId, BrokerEpoch)| {
        partition.isr.contains(&id)
            || partition.replica_on(id).is_some()
                && cluster
                    .broker(id)
                    .is_some_and(|broker| broker.is_alive() && broker.epoch == epoch)
    };
    leader.id == change.leader
        && partition.leader_epoch == change.leader_epoch
        && partition.epoch == change.partition_epoch
        && members.len() == change.isr.len()
        && (members.is_empty() || members.contains(&leader.broker))
        && change.isr.iter().all(may_be_member)
}
