//! What a leader knows of one follower.

use std::time::{Duration, Instant};

use millrace_metadata::{BrokerEpoch, Replica};
use millrace_protocol::Offset;
use serde::{Deserialize, Serialize};

/// A follower that has not caught up for this long leaves the in-sync set, since acks=all waits
/// for it. The observer drops one that is dead or frozen sooner.
pub const MAX_LAG: Duration = Duration::from_secs(2);

/// Under steady load a slower follower is never level with the watermark, so it could never rejoin.
/// The watermark therefore waits for one that trails by less than this.
pub(crate) const JOIN_LAG: Duration = Duration::from_millis(200);

/// A link that has broken is made again within this time, if it can be.
pub(crate) const RELINK: Duration = Duration::from_secs(1);

/// One attempt to bring a follower into line. Messages of earlier attempts are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session(pub u64);

/// What a leader tells its followers beside the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub watermark: Offset,
    /// The records before it are deleted.
    pub start: Offset,
    /// Every replica has synced this much. Only a compacted log needs to know.
    pub replicated: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Nothing is known of its log.
    Unprobed { retry_at: Instant },
    /// It has been sent the leader's epochs, and cuts what differs.
    Probing(Session),
    /// Its log is a prefix of the leader's.
    Streaming { session: Session, broker_epoch: BrokerEpoch, next: Offset, told: Marks },
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub place: Replica,
    pub stage: Stage,
    /// It is in its link's queue.
    pub is_queued: bool,
    /// Its next records are being read from disk.
    pub is_reading: bool,
    /// It cannot go on from what it has, so the next probe brings what it needs to start afresh.
    pub is_stranded: bool,
    /// It has durably deleted the records before this offset.
    pub start: Offset,
    /// For one that is being added: where the log ended when this leader began to copy it.
    pub backlog_end: Option<Offset>,
    pub(crate) in_isr: bool,
    /// It may be in the in-sync set without the leader knowing yet.
    pub(crate) is_proposed: bool,
    /// It is about to be proposed, and the watermark lets it draw level.
    pub(crate) is_awaited: bool,
    /// It reached its last goal within [`JOIN_LAG`].
    was_close: bool,
    /// What it has synced, of this leader's log.
    pub(crate) durable: Option<Offset>,
    /// The log's end when it last fell behind or reached the previous such goal, and when that was.
    goal: Option<(Offset, Instant)>,
    /// Its broker's epoch, and since when that has been seen alive without a break.
    alive: Option<(BrokerEpoch, Instant)>,
}

impl Progress {
    pub(crate) fn new(place: Replica, now: Instant) -> Self {
        Self {
            place,
            stage: Stage::Unprobed { retry_at: now },
            is_queued: false,
            is_reading: false,
            is_stranded: false,
            start: Offset(0),
            backlog_end: None,
            in_isr: false,
            is_proposed: false,
            is_awaited: false,
            was_close: false,
            durable: None,
            goal: Some((Offset(0), now)),
            alive: None,
        }
    }

    pub fn session(&self) -> Option<Session> {
        match self.stage {
            Stage::Unprobed { .. } => None,
            Stage::Probing(session) | Stage::Streaming { session, .. } => Some(session),
        }
    }

    /// Whether it is, or may be, in the in-sync set.
    pub fn counts(&self) -> bool {
        self.in_isr || self.is_proposed
    }

    /// Whether its next records wait for the throttle. The watermark must never wait for that.
    pub fn is_paced(&self) -> bool {
        let is_backlog =
            matches!(self.stage, Stage::Streaming { next, .. } if Some(next) < self.backlog_end);
        is_backlog && !self.counts()
    }

    /// The session has broken down. What the follower has synced stays true.
    pub fn restart(&mut self, now: Instant, retry_at: Instant) {
        (self.stage, self.is_reading) = (Stage::Unprobed { retry_at }, false);
        self.was_close = false;
        self.handle_append(Offset(0), now);
    }

    /// It, or its leader, is on another core now, and so has another link.
    pub fn relink(&mut self, now: Instant) {
        self.is_queued = false;
        self.restart(now, now);
    }

    pub(crate) fn handle_append(&mut self, end: Offset, now: Instant) {
        self.goal.get_or_insert((end, now));
    }

    /// It has synced up to `durable`, of a log that now ends at `end`.
    pub fn handle_durable(&mut self, durable: Offset, end: Offset, now: Instant) {
        self.durable = Some(durable);
        if self.goal.is_none_or(|(goal, _)| durable >= goal) {
            // A goal of 0 only asks for an answer, which says nothing about its pace.
            self.was_close =
                self.goal.is_some_and(|(goal, _)| goal.0 > 0) && self.lag(now) < JOIN_LAG;
            self.goal = (durable < end).then_some((end, now));
        }
    }

    pub(crate) fn lag(&self, now: Instant) -> Duration {
        self.goal.map_or(Duration::ZERO, |(_, since)| now.saturating_duration_since(since))
    }

    /// Its broker is alive under `epoch`, or else down.
    pub(crate) fn handle_liveness(&mut self, epoch: Option<BrokerEpoch>, now: Instant) {
        if self.alive.map(|(known, _)| known) != epoch {
            self.alive = epoch.map(|epoch| (epoch, now));
        }
    }

    /// Whether there is no link to send its probe on. One that is merely slow has a link, and
    /// calls that failed while its broker was down say nothing about the network.
    pub(crate) fn is_unreachable(&self, now: Instant) -> bool {
        let is_overdue =
            matches!(self.stage, Stage::Unprobed { retry_at } if now >= retry_at + RELINK);
        let is_just_back = self.alive.is_some_and(|(_, since)| now < since + 2 * MAX_LAG);
        is_overdue && !is_just_back && !self.is_queued && self.lag(now) >= 2 * MAX_LAG
    }

    pub(crate) fn is_close(&self, now: Instant) -> bool {
        self.was_close && self.lag(now) < JOIN_LAG
    }

    /// Whether it has everything, and knows that it is committed.
    pub(crate) fn is_at_rest(&self, marks: Marks) -> bool {
        let is_told = matches!(self.stage, Stage::Streaming { told, .. } if told == marks);
        is_told && self.in_isr && self.goal.is_none()
    }
}
