//! Leading a partition in one epoch: the watermark and the in-sync set.

use std::time::{Duration, Instant};

use millrace_metadata::{BrokerEpoch, BrokerId, Partition, PartitionEpoch};
use millrace_protocol::Offset;

use crate::{MAX_LAG, Marks, Progress, Stage};

/// A proposal is repeated until the partition's epoch changes, whatever became of it.
const PROPOSAL_RETRY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct Leader {
    pub followers: Vec<Progress>,
    broker: BrokerId,
    partition_epoch: PartitionEpoch,
    min_isr: usize,
    /// The log's end when this epoch began; unknown until the log is open.
    epoch_start: Option<Offset>,
    /// A client may have been told that the records before this offset are deleted.
    promised_start: Option<Offset>,
    proposed_at: Option<Instant>,
    resigned_at: Option<Instant>,
}

impl Leader {
    pub(crate) fn new(broker: BrokerId) -> Self {
        let (followers, partition_epoch) = (Vec::new(), PartitionEpoch(-1));
        Self {
            followers,
            broker,
            partition_epoch,
            min_isr: 1,
            epoch_start: None,
            promised_start: None,
            proposed_at: None,
            resigned_at: None,
        }
    }

    pub(crate) fn handle_assignment(&mut self, assigned: &Partition, min_isr: usize, now: Instant) {
        self.min_isr = min_isr;
        if std::mem::replace(&mut self.partition_epoch, assigned.epoch) == assigned.epoch {
            return;
        }
        // Proposals name the epoch that they build on, so none made so far can succeed any more.
        self.proposed_at = None;
        self.followers
            .retain(|follower| assigned.replicas.iter().any(|it| it.id == follower.place.id));
        for replica in assigned.replicas.iter().filter(|replica| replica.broker != self.broker) {
            match self.followers.iter_mut().find(|follower| follower.place.id == replica.id) {
                None => self.followers.push(Progress::new(*replica, now)),
                Some(follower) if follower.place != *replica => {
                    follower.place = *replica;
                    follower.relink(now);
                }
                Some(_) => {}
            }
        }
        for follower in &mut self.followers {
            (follower.in_isr, follower.is_proposed) =
                (assigned.isr.contains(&follower.place.broker), false);
        }
    }

    pub fn handle_append(&mut self, end: Offset, now: Instant) {
        self.followers.iter_mut().for_each(|follower| follower.handle_append(end, now));
    }

    /// An earlier leader may have promised the start that the log has when this one first sees it.
    pub fn inherit_start(&mut self, start: Offset) {
        self.promised_start.get_or_insert(start);
    }

    /// From now on a follower joins the in-sync set only once it has deleted this much.
    pub fn promise_start(&mut self, start: Offset) {
        self.promised_start = self.promised_start.max(Some(start));
    }

    pub fn partition_epoch(&self) -> PartitionEpoch {
        self.partition_epoch
    }

    /// Whether the committed in-sync set has its minimum size.
    pub fn has_enough_replicas(&self) -> bool {
        1 + self.followers.iter().filter(|follower| follower.in_isr).count() >= self.min_isr
    }

    /// What is committed, given the leader's own log. Below the minimum nothing more is, so the
    /// replicas dropped meanwhile hold all that is committed, and may still be elected.
    pub(crate) fn committed(&mut self, durable: Offset, end: Offset) -> Option<Offset> {
        self.epoch_start.get_or_insert(end);
        let mut counted = self.followers.iter().filter(|f| f.counts() || f.is_awaited);
        let synced =
            counted.try_fold(durable, |least, follower| Some(least.min(follower.durable?)));
        synced.filter(|_| self.has_enough_replicas())
    }

    /// How much of what is `committed` every replica has, in sync or not.
    pub fn replicated(&self, committed: Offset) -> Offset {
        let synced = self.followers.iter().map(|follower| follower.durable.unwrap_or_default());
        synced.fold(committed, Offset::min)
    }

    /// The start that no election can undo, given the leader's own durable one.
    pub fn low_watermark(&self, start: Offset) -> Offset {
        let counted = self.followers.iter().filter(|follower| follower.counts());
        counted.map(|follower| follower.start).fold(start, Offset::min)
    }

    /// An earlier leader may have shown any watermark up to the start of this epoch.
    pub(crate) fn is_settled(&self, watermark: Offset) -> bool {
        self.epoch_start.is_some_and(|start| watermark >= start)
    }

    /// The in-sync set to ask the observer for, if it is time to ask. `is_welcome` tells whether a
    /// broker is alive under an epoch.
    pub(crate) fn poll_proposal(
        &mut self,
        watermark: Offset,
        now: Instant,
        is_welcome: impl Fn(BrokerId, BrokerEpoch) -> bool,
    ) -> Option<Vec<(BrokerId, BrokerEpoch)>> {
        let floor = watermark.max(self.epoch_start?);
        let promised_start = self.promised_start;
        let may_join = |follower: &Progress| match follower.stage {
            Stage::Streaming { broker_epoch, .. } => {
                is_welcome(follower.place.broker, broker_epoch)
                    && Some(follower.start) >= promised_start
            }
            Stage::Unprobed { .. } | Stage::Probing(_) => false,
        };
        for follower in &mut self.followers {
            follower.is_awaited =
                !follower.counts() && follower.is_close(now) && may_join(follower);
        }
        if self.proposed_at.is_some_and(|at| now < at + PROPOSAL_RETRY) {
            return None;
        }
        let wanted = |follower: &Progress| {
            let epoch = match follower.stage {
                Stage::Streaming { broker_epoch, .. } => Some(broker_epoch),
                Stage::Unprobed { .. } | Stage::Probing(_) => None,
            };
            let is_fit = if follower.in_isr {
                follower.durable.is_none_or(|durable| durable >= watermark)
            } else {
                follower.durable >= Some(floor) && may_join(follower)
            };
            (is_fit && follower.lag(now) < MAX_LAG).then(|| epoch.unwrap_or_default())
        };
        // While an outcome is unknown even an unchanged set is proposed, which settles it.
        if self.followers.iter().all(|f| !f.is_proposed && f.in_isr == wanted(f).is_some()) {
            return None;
        }
        self.proposed_at = Some(now);
        let mut isr = vec![(self.broker, BrokerEpoch::default())];
        for follower in &mut self.followers {
            if let Some(epoch) = wanted(follower) {
                follower.is_proposed |= !follower.in_isr;
                isr.push((follower.place.broker, epoch));
            }
        }
        Some(isr)
    }

    /// Whether it is time to offer the lead to another, since too few followers can even be called.
    /// `living_epoch` gives a broker's epoch, unless it is down.
    pub fn poll_resignation(
        &mut self,
        now: Instant,
        living_epoch: impl Fn(BrokerId) -> Option<BrokerEpoch>,
    ) -> bool {
        for follower in &mut self.followers {
            follower.handle_liveness(living_epoch(follower.place.broker), now);
        }
        let reachable = self.followers.iter().filter(|it| !it.is_unreachable(now)).count();
        let is_due = !self.has_enough_replicas()
            && 1 + reachable < self.min_isr
            && self.resigned_at.is_none_or(|at| now >= at + PROPOSAL_RETRY);
        if is_due {
            self.resigned_at = Some(now);
        }
        is_due
    }

    /// Whether it can neither reach an in-sync follower nor have it dropped. Another broker may
    /// well be leading by now.
    pub fn is_cut_off(&self, now: Instant) -> bool {
        self.followers.iter().any(|follower| follower.counts() && follower.lag(now) >= 2 * MAX_LAG)
    }

    /// Whether nothing is left that time alone could change.
    pub fn is_at_rest(&self, marks: Marks) -> bool {
        self.followers.iter().all(|follower| follower.is_at_rest(marks))
    }
}

#[cfg(test)]
mod tests;
