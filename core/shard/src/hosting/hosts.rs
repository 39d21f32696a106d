//! A core's coordinators of one kind, and when each is next looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use millrace_coordinator::{Machine, TopicChanges};
use millrace_metadata::{Cluster, ReplicaId};

use super::hosted::{Hosted, Stage};
use crate::Now;
use crate::partition::Partition;

#[derive(Debug)]
pub(crate) struct Hosts<M: Machine> {
    pub(super) hosted: BTreeMap<ReplicaId, Hosted<M>>,
    /// Partitions to look at in the next round.
    pub due: BTreeSet<ReplicaId>,
    wakes: BTreeSet<(Instant, ReplicaId)>,
}

impl<M: Machine> Default for Hosts<M> {
    fn default() -> Self {
        Self { hosted: BTreeMap::new(), due: BTreeSet::new(), wakes: BTreeSet::new() }
    }
}

impl<M: Machine> Hosts<M> {
    pub(crate) fn touch(&mut self, partition: &Partition) {
        if &*partition.topic.name == M::TOPIC {
            self.due.insert(partition.id);
        }
    }

    /// The partitions that have a coordinator, or may be about to.
    pub(crate) fn led(&self) -> BTreeSet<ReplicaId> {
        self.hosted.keys().chain(&self.due).copied().collect()
    }

    /// A coordinator that is loaded, and whose log takes appends.
    pub(crate) fn writable(&mut self, id: ReplicaId) -> Option<&mut M> {
        let hosted = self.hosted.get_mut(&id).filter(|hosted| hosted.term.is_writable)?;
        match &mut hosted.stage {
            Stage::Serving(coordinator, _) => Some(coordinator),
            Stage::Waiting(_) | Stage::Reading(_) | Stage::Building(..) => None,
        }
    }

    pub(super) fn take(&mut self, id: ReplicaId) -> Option<Hosted<M>> {
        let mut hosted = self.hosted.remove(&id)?;
        if let Some(at) = hosted.wake_at.take() {
            self.wakes.remove(&(at, id));
        }
        // Its reads belong to this core.
        if matches!(hosted.stage, Stage::Reading(_)) {
            hosted.stage = Stage::Waiting(None);
        }
        Some(hosted)
    }

    /// Puts a coordinator back after its turn.
    pub(super) fn rest(&mut self, id: ReplicaId, mut hosted: Hosted<M>, now: Instant) {
        let wake_at = hosted.deadline(now);
        if wake_at != hosted.wake_at {
            if let Some(old) = std::mem::replace(&mut hosted.wake_at, wake_at) {
                self.wakes.remove(&(old, id));
            }
            self.wakes.extend(wake_at.map(|at| (at, id)));
        }
        self.hosted.insert(id, hosted);
    }

    pub(super) fn take_due(&mut self, now: Instant) -> BTreeSet<ReplicaId> {
        while let Some(&(at, id)) = self.wakes.first()
            && at <= now
        {
            self.wakes.pop_first();
            self.due.insert(id);
            self.hosted.entry(id).and_modify(|hosted| hosted.wake_at = None);
        }
        std::mem::take(&mut self.due)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.wakes.first().map(|(at, _)| *at)
    }

    pub(super) fn handle_cluster(&mut self, cluster: &Cluster, changes: &TopicChanges, now: Now) {
        for (id, hosted) in &mut self.hosted {
            if let Some(coordinator) = hosted.coordinator() {
                coordinator.handle_cluster(cluster, changes, now.into());
                self.due.insert(*id);
            }
        }
    }
}
