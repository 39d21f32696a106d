//! What time brings: evictions, retries, time-outs, and requests to the observer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use millrace_metadata::{IsrChange, ReplicaId};
use millrace_storage::Disk;
use rustc_hash::FxHashSet;

use super::Signal;
use crate::Shard;
use crate::partition::log_id;

const TICK: Duration = Duration::from_millis(25);
/// A core that was itself held up for this long waits as long again before it blames its followers.
const PAUSE: Duration = Duration::from_millis(300);
/// Partitions in one request to the observer.
const PROPOSALS: usize = 5000;

/// Only partitions that are not at rest are looked at, so an idle core has no tick.
#[derive(Debug, Default)]
pub(crate) struct Supervision {
    restless: FxHashSet<ReplicaId>,
    pub next_tick: Option<Instant>,
    blameless_until: Option<Instant>,
    changes: BTreeMap<ReplicaId, IsrChange>,
    lost: BTreeSet<ReplicaId>,
}

impl Supervision {
    pub(crate) fn watch(&mut self, id: ReplicaId, now: Instant) {
        self.restless.insert(id);
        self.next_tick.get_or_insert(now + TICK);
    }

    fn is_blameless(&self, now: Instant) -> bool {
        self.blameless_until.is_some_and(|until| now < until)
            || self.next_tick.is_some_and(|due| now >= due + PAUSE)
    }
}

/// Requests for the observer. Their outcome shows in the metadata; until then they are repeated.
#[derive(Debug)]
pub struct Proposals {
    pub changes: Vec<IsrChange>,
    /// Replicas whose logs are damaged.
    pub lost: Vec<ReplicaId>,
}

impl<D: Disk> Shard<D> {
    pub fn poll_proposals(&mut self) -> Option<Proposals> {
        let Supervision { changes, lost, .. } = &mut self.supervision;
        let changes: Vec<_> =
            std::iter::from_fn(|| Some(changes.pop_first()?.1)).take(PROPOSALS).collect();
        let lost: Vec<_> = std::iter::from_fn(|| lost.pop_first()).take(PROPOSALS).collect();
        (!changes.is_empty() || !lost.is_empty()).then_some(Proposals { changes, lost })
    }

    pub(crate) fn propose(&mut self, id: ReplicaId, now: Instant) {
        // Without its log a leader sends nothing, so its followers' silence is no fault of theirs.
        // Evicting them would leave a damaged replica as the only complete one.
        let may_judge = self.store.log(log_id(id)).is_some() && !self.supervision.is_blameless(now);
        let Some(partition) = self.partitions.get_mut(&id).filter(|_| may_judge) else { return };
        let living_epoch =
            |broker| self.cluster.broker(broker).filter(|it| it.is_alive()).map(|it| it.epoch);
        let is_welcome = |broker, epoch| living_epoch(broker) == Some(epoch);
        let isr = partition.replica.poll_proposal(now, is_welcome).or_else(|| {
            partition.replica.leader_mut()?.poll_resignation(now, living_epoch).then_some(())?;
            let assigned = partition.topic.partition(partition.index)?;
            self.cluster.stand_in(&partition.topic, assigned).map(|_| Vec::new())
        });
        if let Some(isr) = isr
            && let Some(leader) = partition.replica.leader()
        {
            let change = IsrChange {
                topic: partition.topic.id,
                index: partition.index,
                leader: id,
                leader_epoch: partition.replica.epoch(),
                partition_epoch: leader.partition_epoch(),
                isr,
            };
            self.supervision.changes.insert(id, change);
        }
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        let Some(due) = self.supervision.next_tick.filter(|due| *due <= now) else { return };
        if now >= due + PAUSE {
            self.supervision.blameless_until = Some(now + PAUSE);
        }
        // The replica that an append waits for may have left this core, and taken its tick along.
        self.supervision.next_tick = self.expire_produces(now).then_some(now + TICK);
        self.resume_copies(now);
        for id in std::mem::take(&mut self.supervision.restless) {
            self.propose(id, now);
            // The watermark may have given up waiting for a follower that was about to join.
            self.advance(id, now);
            self.queue_pushes(id, now, true);
            if self.examine(id, now) {
                self.supervision.watch(id, now);
            } else {
                self.supervision.restless.remove(&id);
            }
        }
        self.answer_readers();
    }

    /// Tells whether the partition needs looking at again.
    fn examine(&mut self, id: ReplicaId, now: Instant) -> bool {
        let Some(partition) = self.partitions.get(&id) else { return false };
        if partition.offline {
            let assigned = partition.topic.partition(partition.index);
            let is_news = assigned.is_some_and(|assigned| assigned.awaits_loss_of(self.broker));
            self.supervision.lost.extend(is_news.then_some(id));
            return is_news;
        }
        let Some(leader) = partition.replica.leader() else { return false };
        let is_at_rest =
            self.store.log(log_id(id)).is_some_and(|log| leader.is_at_rest(partition.marks(log)));
        let is_cut_off = leader.is_cut_off(now);
        if !is_cut_off || !self.supervision.is_blameless(now) {
            self.set_cut_off(id, is_cut_off);
        }
        !is_at_rest
    }

    pub(crate) fn set_cut_off(&mut self, id: ReplicaId, is_cut_off: bool) {
        let Some(partition) = self.partitions.get_mut(&id).filter(|p| p.is_cut_off != is_cut_off)
        else {
            return;
        };
        partition.is_cut_off = is_cut_off;
        self.signals.push_back(Signal::CutOff(id, is_cut_off));
        if is_cut_off {
            tracing::debug!("partition {partition} reaches neither its followers nor the observer");
            self.abandon_waiters(id);
        }
        self.notify_watchers(id);
    }
}
