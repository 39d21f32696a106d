//! When checkpoints are due, and how much the background may write at once. Commits share the
//! device with it, so it is spread evenly and speeds up only as it falls behind.

use std::time::Instant;

use super::upkeep::Pin;
use super::{Lane, Store};
use crate::{Disk, LogId, LogState};

/// Opening a log costs a restart about as much as replaying this.
const REPLAY_BYTES_PER_LOG: u64 = 160 << 10;
/// How many times more the background writes at once just before appends would have to wait.
const HASTE: f64 = 16.0;
/// The share of the journal's logs whose checkpoints may be overdue.
const MAX_OWED_SHARE: f64 = 0.6;

#[derive(Debug, Default)]
pub(super) struct Pacing {
    /// The weight of the background's running jobs.
    pub writing_bytes: u64,
    /// Journalled bytes times the logs that pinned the journal then, less what checkpoints have
    /// used. One costs the replay limit, so every log gets one while that much is journalled.
    credit: u64,
}

impl<D: Disk, S: LogState> Store<D, S> {
    pub(super) fn replay_limit(&self) -> u64 {
        let wanted = self.logs.len() as u64 * REPLAY_BYTES_PER_LOG;
        wanted.min(self.config.crowded_replay_bytes).max(self.config.replay_bytes)
    }

    /// What a restart would have to read.
    fn backlog_bytes(&self) -> u64 {
        self.journal.closed_bytes().max(self.bytes_past_checkpoints)
    }

    /// How far checkpoints are behind their pace. At 1, appends wait for them one by one, and at
    /// twice the replay limit they would have to wait for a whole journal file's.
    fn lag(&self) -> f64 {
        let (limit, pins) = (self.replay_limit(), self.pins.len() as u64);
        let owed = self.pacing.credit.min(limit * pins) as f64 / limit as f64;
        owed / (MAX_OWED_SHARE * pins as f64 + 2.0)
    }

    pub(super) fn must_wait(&self) -> bool {
        self.lag() >= 1.0 || self.backlog_bytes() >= 2 * self.replay_limit()
    }

    pub(super) fn is_far_behind(&self) -> bool {
        self.backlog_bytes() > self.replay_limit() * 3 / 2
    }

    pub(super) fn note_commit(&mut self, bytes: u64) {
        let pins = self.pins.len() as u64;
        self.pacing.credit = (self.pacing.credit + bytes * pins).min(self.replay_limit() * pins);
    }

    pub(super) fn note_checkpoint(&mut self) {
        self.pacing.credit = self.pacing.credit.saturating_sub(self.replay_limit());
    }

    pub(super) fn is_due(&self, pin: &Pin, now: Instant) -> bool {
        let limit = self.replay_limit();
        let holds_journal = self.journal.closed_bytes() > limit
            && Some(pin.journal) == self.oldest_journal_needed();
        let is_old = now >= pin.since + self.config.checkpoint_age;
        holds_journal
            || is_old
            || self.bytes_past_checkpoints > limit
            || self.pacing.credit >= limit
    }

    /// A background flush's bytes, and as many again as its syncs take the device to write.
    pub(super) fn weight_of(&self, id: LogId) -> u64 {
        self.logs[&id].log.unwritten_bytes() + self.config.write_behind_bytes / 4
    }

    /// Whether the background has all the jobs that it may have.
    pub(super) fn is_crowded(&self, is_hurried: bool) -> bool {
        let excess = self.backlog_bytes() as f64 / self.replay_limit() as f64 - 1.0;
        let haste = 1.0 + HASTE * excess.max(self.lag()).powi(2);
        let allowed = (haste * self.config.write_behind_bytes as f64) as u64;
        self.running[Lane::Background as usize] >= self.config.write_jobs
            || !is_hurried && self.pacing.writing_bytes >= allowed
    }
}
