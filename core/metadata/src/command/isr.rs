//! A leader changes its ISR, or a broker reports damage.

use std::collections::BTreeSet;

use millrace_protocol::{LeaderEpoch, TopicId};
use serde::{Deserialize, Serialize};

use super::{Draft, Outcome};
use crate::change::Fact;
use crate::{BrokerEpoch, BrokerId, Cluster, Partition, PartitionEpoch, Replica, ReplicaId};

/// Accepted only if the leader and both epochs are the partition's present ones (KIP-903).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub topic: TopicId,
    pub index: i32,
    pub leader: ReplicaId,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: PartitionEpoch,
    /// The whole new ISR, the leader included. A newcomer's epoch is that of the incarnation that
    /// caught up; the others' are ignored.
    pub isr: Vec<(BrokerId, BrokerEpoch)>,
}

impl Draft<'_> {
    pub(super) fn change_isr(&mut self, change: &IsrChange) -> bool {
        let Some(partition) = self.with_isr(change) else { return false };
        self.record(Fact::Partitions { topic: change.topic, partitions: vec![partition] });
        true
    }

    /// Apart from recording, so that the topic is not shared then, and copied for each change.
    fn with_isr(&mut self, change: &IsrChange) -> Option<Partition> {
        let topic = self.cluster.topic_by_id(change.topic)?.clone();
        let old = topic.partition(change.index).filter(|old| accepts(self.cluster, old, change))?;
        let mut new = old.clone();
        new.isr = change.isr.iter().map(|&(broker, _)| broker).collect();
        new.electable.extend(&old.isr);
        new.electable.retain(|broker| !new.isr.contains(broker));
        // Even with the same members: that is how a leader voids a proposal of unknown outcome.
        new.epoch.0 += 1;
        self.settle(&topic, old, new)
    }

    pub(super) fn lose_replicas(&mut self, replicas: &[ReplicaId]) -> Outcome {
        let lost = BTreeSet::from_iter(replicas);
        let is_lost = |replica: &Replica| lost.contains(&replica.id);
        self.revise(
            |partition| partition.replicas.iter().any(is_lost),
            |_, partition| {
                for replica in partition.replicas.clone().into_iter().filter(is_lost) {
                    let only = partition.replication() == 1
                        && partition.moves.iter().all(|each| each.to != replica.broker);
                    if !only {
                        partition.disqualify(replica.broker);
                        // A proposal to bring it in may be on its way, made before the damage.
                        partition.epoch.0 += 1;
                    }
                }
            },
        );
        Outcome::Done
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
        && members.contains(&leader.broker)
        && change.isr.iter().all(may_be_member)
}
