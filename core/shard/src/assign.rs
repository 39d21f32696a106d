//! Making the core's partitions match the cluster's metadata.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use millrace_metadata::{Cluster, ReplicaId, Topic};
use millrace_protocol::ErrorCode;
use millrace_replica::Replica;
use millrace_storage::Disk;
use rustc_hash::FxHashSet;

use crate::Shard;
use crate::partition::{Partition, log_id};

impl<D: Disk> Shard<D> {
    /// Opens, updates and deletes partitions. Only the latest state matters, so versions may be skipped.
    pub fn reconcile(&mut self, cluster: &Cluster) {
        let deleted = self.topics.extract_if(|id, _| cluster.topic_by_id(*id).is_none());
        let mut outdated: Vec<_> = deleted.map(|(_, topic)| topic).collect();
        let mut kept = FxHashSet::default();
        for topic in cluster.topics_unsorted() {
            if !self.topics.get(&topic.id).is_some_and(|known| Arc::ptr_eq(known, topic)) {
                outdated.extend(self.topics.insert(topic.id, topic.clone()));
                self.take_on(topic, &mut kept);
            }
        }
        for partition in outdated.iter().flat_map(|topic| topic.partitions()) {
            if let Some(replica) =
                partition.replica_on(self.broker).filter(|r| !kept.contains(&r.id))
            {
                self.delete(replica.id);
            }
        }
        self.answer_readers();
    }

    /// Deletes the directories of replicas that were deleted while the broker was down, or whose
    /// removal a crash undid. One core does this, once.
    pub fn remove_orphans(&mut self, cluster: &Cluster) {
        let assigned: BTreeSet<_> =
            cluster.replicas_on(self.broker).map(|(_, _, replica)| log_id(replica.id)).collect();
        // A replica that the metadata has never heard of was not deleted, and is left alone.
        for &orphan in self.stored.range(..log_id(cluster.next_replica_id())) {
            if !assigned.contains(&orphan) {
                self.store.remove(orphan);
            }
        }
    }

    fn take_on(&mut self, topic: &Arc<Topic>, kept: &mut FxHashSet<ReplicaId>) {
        for assigned in topic.partitions() {
            let here = assigned.replica_on(self.broker).filter(|replica| replica.core == self.core);
            let Some(id) = here.map(|replica| replica.id) else { continue };
            let (epoch, leads) = (assigned.leader_epoch, assigned.leader == Some(self.broker));
            kept.insert(id);
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.topic = topic.clone();
                partition.replica.handle_assignment(epoch, leads);
                self.notify_watchers(id);
                continue;
            }
            if self.stored.remove(&log_id(id)) {
                self.store.open(log_id(id));
                self.opening.insert(id);
            } else {
                self.store.create(log_id(id));
            }
            let partition = Partition {
                id,
                topic: topic.clone(),
                index: assigned.index,
                replica: Replica::new(epoch, leads),
                offline: false,
                waiters: VecDeque::new(),
                watchers: FxHashSet::default(),
            };
            self.partitions.insert(id, partition);
        }
    }

    fn delete(&mut self, id: ReplicaId) {
        self.handle_loaded(id);
        let Some(partition) = self.partitions.remove(&id) else { return };
        self.opening.remove(&id);
        self.store.remove(log_id(id));
        for waiter in partition.waiters {
            waiter.fail(&mut self.produces, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
    }
}
