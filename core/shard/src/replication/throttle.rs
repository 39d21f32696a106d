//! Pacing the backlog that goes to replicas being added. What is appended meanwhile is not paced,
//! so a copy ends however busy its partition is.

use std::time::{Duration, Instant};

use millrace_metadata::ReplicaId;

use super::Peer;

/// One read is about this long a share of the rate.
const STEP: Duration = Duration::from_millis(100);
/// Unused time is made up for only this far, which covers the wait for the next tick.
const SLACK: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct Throttle {
    /// This core's share.
    bytes_per_second: u64,
    /// When what has been sent so far is paid for.
    paid_at: Option<Instant>,
    /// Followers that wait for their turn, in order.
    pub(super) waiting: Vec<(Peer, ReplicaId)>,
}

impl Throttle {
    /// How much may be read now, if anything.
    pub(super) fn allowance(&self, now: Instant) -> Option<usize> {
        let bytes = (self.bytes_per_second as f64 * STEP.as_secs_f64()) as usize;
        self.paid_at.is_none_or(|at| at <= now).then_some(bytes)
    }

    pub(super) fn charge(&mut self, bytes: usize, now: Instant) {
        let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second.max(1) as f64);
        let earliest = now.checked_sub(SLACK).unwrap_or(now);
        self.paid_at = Some(self.paid_at.map_or(now, |at| at.max(earliest)) + cost);
    }

    /// A debt run up at another rate is forgiven.
    pub(crate) fn set_rate(&mut self, bytes_per_second: u64) {
        if std::mem::replace(&mut self.bytes_per_second, bytes_per_second) != bytes_per_second {
            self.paid_at = None;
        }
    }
}
