//! Giving each log its turn to roll, expire and compact, and deleting records on request.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use futures_channel::oneshot::Sender;
use millrace_metadata::ReplicaId;
use millrace_protocol::{ErrorCode, Offset};
use millrace_replica::Stage;
use millrace_storage::{Bounds, Compaction, Disk, Policy};
use rustc_hash::FxBuildHasher;

use crate::partition::{Partition, log_id};
use crate::{Deletion, Now, Shard};

/// A log is looked at this soon after it changes, and no more often.
const SOON: Duration = Duration::from_millis(250);
/// Deadlines are by the wall clock, which may jump, so none is trusted for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Logs looked at in one turn of the core's loop.
const TURN: usize = 256;

/// What cleaning keeps for one partition.
#[derive(Debug, Default)]
pub(crate) struct Chores {
    due: Option<Instant>,
    deletions: Vec<(Offset, Sender<Result<Offset, ErrorCode>>)>,
    /// The log's `purged`, as followers were last checked against it.
    purged: Offset,
    /// The leader that a follower's whole log is a copy of, and what that had purged by then.
    pub copied_from: Option<(ReplicaId, Offset)>,
}

/// When each log is next looked at. One that has nothing ahead of it is not listed.
#[derive(Debug, Default)]
pub(crate) struct Rota(BTreeSet<(Instant, ReplicaId)>);

impl Rota {
    /// The partition's log, marks or settings may have changed.
    pub(crate) fn stir(&mut self, partition: &mut Partition, now: Instant) {
        self.book(partition, now + SOON);
    }

    fn book(&mut self, partition: &mut Partition, at: Instant) {
        if partition.chores.due.is_none_or(|due| at < due) {
            self.forget(partition);
            partition.chores.due = Some(at);
            self.0.insert((at, partition.id));
        }
    }

    pub(crate) fn forget(&mut self, partition: &mut Partition) {
        if let Some(due) = partition.chores.due.take() {
            self.0.remove(&(due, partition.id));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.0.first().map(|(at, _)| *at)
    }
}

fn policy(partition: &Partition) -> Policy {
    let settings = &partition.topic.settings;
    let deletes = settings.deletes && partition.replica.leader().is_some();
    let share = FxBuildHasher.hash_one(partition.id) as u16;
    let jitter = settings.segment_jitter.min(settings.segment_age) / (1 << 16) * share.into();
    Policy {
        segment_age: settings.segment_age - jitter,
        retention: settings.retention.filter(|_| deletes),
        retention_bytes: settings.retention_bytes.filter(|_| deletes),
        compaction: settings.compacts.then(|| Compaction {
            segment_bytes: settings.segment_bytes.into(),
            min_dirty_ratio: settings.min_cleanable_ratio,
            min_lag: settings.min_compaction_lag,
            max_lag: settings.max_compaction_lag,
            tombstone_retention: settings.delete_retention,
        }),
    }
}

impl<D: Disk> Shard<D> {
    pub(crate) fn tend_due(&mut self, now: Now) {
        for _ in 0..TURN {
            if self.rota.deadline().is_none_or(|due| due > now.instant) {
                return;
            }
            let Some((_, id)) = self.rota.0.pop_first() else { return };
            self.tend(id, now);
        }
    }

    fn tend(&mut self, id: ReplicaId, Now { instant, timestamp }: Now) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        partition.chores.due = None;
        let Some(log) = self.store.log(log_id(id)) else { return };
        let bounds = Bounds {
            committed: partition.replica.high_watermark(),
            replicated: partition.marks(log).replicated,
            stable: partition.stable(log),
        };
        let wait = self.store.tend(log_id(id), &policy(partition), bounds, timestamp, instant);
        if let Some(wait) = wait {
            self.rota.book(partition, instant + wait.clamp(SOON, LONGEST_WAIT));
        }
    }

    pub(crate) fn handle_cleaned(&mut self, id: ReplicaId, now: Instant) {
        let (Some(partition), Some(log)) =
            (self.partitions.get_mut(&id), self.store.log(log_id(id)))
        else {
            return;
        };
        // A follower that began its copy during the compaction may have missed a tombstone.
        let purged = log.purged();
        if std::mem::replace(&mut partition.chores.purged, purged) != purged
            && let Some(leader) = partition.replica.leader_mut()
        {
            for follower in &mut leader.followers {
                match follower.stage {
                    Stage::Unprobed { .. } => {}
                    Stage::Streaming { next, .. } if next >= purged => {}
                    Stage::Streaming { .. } | Stage::Probing(_) => follower.restart(now, now),
                }
            }
        }
        self.advance(id, now);
        self.notify_watchers(id);
    }

    pub(crate) fn handle_deletions(&mut self, deletions: Vec<Deletion>, now: Instant) {
        for Deletion { replica: id, before, reply } in deletions {
            match self.delete_records(id, before) {
                Ok((partition, offset)) => {
                    let waiting = &mut partition.chores.deletions;
                    waiting.retain(|(_, reply)| !reply.is_canceled());
                    waiting.push((offset, reply));
                    self.answer_deletions(id);
                    self.queue_pushes(id, now, true);
                }
                Err(code) => drop(reply.send(Err(code))),
            }
        }
    }

    fn delete_records(
        &mut self,
        id: ReplicaId,
        before: Option<Offset>,
    ) -> Result<(&mut Partition, Offset), ErrorCode> {
        let partition = self.partitions.get_mut(&id).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        partition.serve(&self.store, None)?;
        if !partition.topic.settings.deletes {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        // The client retries this error, by when a new leader knows its watermark.
        let settled = partition.settled_watermark().or(Err(ErrorCode::LEADER_NOT_AVAILABLE));
        let offset = before.map_or(settled, Ok)?;
        if offset.0 < 0 || (offset > partition.replica.high_watermark() && offset > settled?) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        self.store.delete_before(log_id(id), offset);
        Ok((partition, offset))
    }

    pub(crate) fn answer_deletions(&mut self, id: ReplicaId) {
        let partition = self.partitions.get_mut(&id).filter(|p| !p.chores.deletions.is_empty());
        if let (Some(partition), Some(log)) = (partition, self.store.log(log_id(id)))
            && let Some(leader) = partition.replica.leader_mut()
            // Below the minimum, a replica that has not heard of the deletion may be elected.
            && leader.has_enough_replicas()
        {
            let low = leader.low_watermark(log.durable_start());
            for (_, reply) in partition.chores.deletions.extract_if(.., |(at, _)| *at <= low) {
                leader.promise_start(low);
                let _ = reply.send(Ok(low));
            }
        }
    }

    /// Deleting again does no harm, so the client is simply sent to the next leader.
    pub(crate) fn abandon_deletions(&mut self, id: ReplicaId) {
        let partition = self.partitions.get_mut(&id);
        for (_, reply) in partition.into_iter().flat_map(|it| it.chores.deletions.drain(..)) {
            let _ = reply.send(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        }
    }
}
