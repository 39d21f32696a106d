//! Making the core's partitions match the cluster's metadata.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use millrace_metadata::{Cluster, ReplicaId, Topic};
use millrace_storage::Disk;
use rustc_hash::FxHashSet;

use crate::partition::{Partition, log_id};
use crate::{Now, Shard};

impl<D: Disk> Shard<D> {
    /// Opens, updates and deletes partitions. Only the latest state matters, so versions may be
    /// skipped, as long as all the broker's cores skip the same ones.
    pub fn reconcile(&mut self, cluster: &Cluster, now: Now) {
        assert!(!self.is_handing_over(), "one hand-over ends before the next begins");
        self.cluster = cluster.clone();
        let deleted = self.topics.extract_if(|id, _| cluster.topic_by_id(*id).is_none());
        let mut outdated: Vec<_> = deleted.map(|(_, topic)| topic).collect();
        let mut kept = FxHashSet::default();
        for topic in cluster.topics_unsorted() {
            if !self.topics.get(&topic.id).is_some_and(|known| Arc::ptr_eq(known, topic)) {
                let old = self.topics.insert(topic.id, topic.clone());
                self.take_on(topic, old.as_deref(), &mut kept, now.instant);
                outdated.extend(old);
            }
        }
        for partition in outdated.iter().flat_map(|topic| topic.partitions()) {
            if let Some(replica) =
                partition.replica_on(self.broker).filter(|r| !kept.contains(&r.id))
            {
                self.throttle.senders.remove(&replica.id);
                self.delete(replica.id);
            }
        }
        self.clear_remains();
        self.totals.forget_deleted(cluster);
        self.throttle.share(cluster.move_rate_of(self.broker));
        self.reconcile_coordinators(now);
        self.answer_readers();
    }

    /// Deletes the directories of replicas that were deleted while the broker was down, or whose
    /// removal a crash undid. One core does this, once.
    pub fn remove_orphans(&mut self, cluster: &Cluster) {
        let assigned: BTreeSet<_> =
            cluster.replicas_on(self.broker).map(|(_, _, replica)| log_id(replica.id)).collect();
        // A replica that the metadata has never heard of was not deleted, and is left alone.
        for &orphan in &self.stored {
            if !assigned.contains(&orphan) && cluster.was_issued(ReplicaId(orphan.0)) {
                self.store.remove_if_sound(orphan);
            }
        }
    }

    fn take_on(
        &mut self,
        topic: &Arc<Topic>,
        old: Option<&Topic>,
        kept: &mut FxHashSet<ReplicaId>,
        now: Instant,
    ) {
        for assigned in topic.partitions() {
            let Some(replica) = assigned.replica_on(self.broker) else { continue };
            let id = replica.id;
            kept.insert(id);
            let is_copied = assigned.replicas.iter().any(|it| assigned.is_adding(it.broker));
            match is_copied && assigned.leader == Some(self.broker) {
                true => self.throttle.senders.insert(id, replica.core),
                false => self.throttle.senders.remove(&id),
            };
            let before = old.and_then(|old| old.partition(assigned.index)?.replica_on(self.broker));
            let holder = before.filter(|before| before.id == id).unwrap_or(replica).core;
            if holder != self.core {
                if replica.core == self.core {
                    self.handovers.arriving.insert(id, Vec::new());
                }
                continue;
            }
            if replica.core != self.core {
                self.handovers.leaving.insert(id, replica.core);
            }
            let partition = self.partitions.entry(id).or_insert_with(|| {
                if self.stored.remove(&log_id(id)) {
                    self.store.open(log_id(id));
                    self.opening.insert(id);
                } else {
                    self.store.create(log_id(id));
                }
                Partition::new(id, topic.clone(), assigned.index)
            });
            partition.topic = topic.clone();
            if partition.offline {
                self.supervision.watch(id, now);
            }
            if partition.replica.handle_assignment(
                self.broker,
                assigned,
                topic.min_isr(assigned),
                now,
            ) {
                self.end_term(id);
            }
            self.review_salvaged(id);
            self.advance(id, now);
            self.announce_ready(id);
        }
    }

    fn end_term(&mut self, id: ReplicaId) {
        self.abandon_waiters(id);
        self.abandon_deletions(id);
        self.partitions.entry(id).and_modify(|partition| partition.standing = None);
        self.dismiss(id);
        self.set_cut_off(id, false);
        self.notify_watchers(id);
    }

    fn delete(&mut self, id: ReplicaId) {
        self.end_term(id);
        self.handle_loaded(id);
        if let Some(mut partition) = self.partitions.remove(&id) {
            self.rota.forget(&mut partition);
            self.opening.remove(&id);
            self.dispose_of(&partition);
        }
    }
}
