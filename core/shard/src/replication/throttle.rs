//! Pacing the backlog that goes to replicas being added. What is appended meanwhile is not paced,
//! so a copy ends however busy its partition is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use millrace_metadata::{CoreId, ReplicaId};

use super::Peer;

/// One read is about this long a share of the rate.
const STEP: Duration = Duration::from_millis(100);
/// Unused time is made up for only this far, which covers the wait for the next tick.
const SLACK: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct Throttle {
    /// The whole broker's replicas that are being copied from, and their cores.
    pub(crate) senders: BTreeMap<ReplicaId, CoreId>,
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

    /// Divides the broker's rate among the cores that send. A debt run up at another rate is forgiven.
    pub(crate) fn share(&mut self, broker_bytes_per_second: u64) {
        let cores = BTreeSet::from_iter(self.senders.values()).len().max(1);
        let bytes_per_second = broker_bytes_per_second / cores as u64;
        if std::mem::replace(&mut self.bytes_per_second, bytes_per_second) != bytes_per_second {
            self.paid_at = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_divided_among_the_cores_that_send() {
        let mut throttle = Throttle::default();
        for (replica, core, step_bytes) in [(1, 0, 600), (2, 0, 600), (3, 7, 300)] {
            throttle.senders.insert(ReplicaId(replica), CoreId(core));
            throttle.share(6000);
            assert_eq!(throttle.allowance(Instant::now()), Some(step_bytes));
        }
    }
}
