//! Comparing a follower's log with its leader's.

use millrace_protocol::{LeaderEpoch, Offset};
use millrace_storage::{Log, Restart};

use super::Probe;
use crate::State;

/// What a follower must do to make its log a prefix of the leader's.
pub(super) enum Verdict {
    Continue,
    Cut,
    Restart(Box<Restart<State>>),
    /// It must restart, and the probe lacks the ledger for that.
    Stranded,
}

impl Probe {
    pub(super) fn of(
        log: &Log<State>,
        epoch: LeaderEpoch,
        watermark: Offset,
        with_ledger: bool,
    ) -> Self {
        let ledger = with_ledger.then(|| {
            let mut ledger = log.state().ledger.clone();
            ledger.truncate(log.base());
            ledger
        });
        Self {
            epoch,
            history: log.state().ledger.epochs.clone(),
            base: log.base(),
            start: log.start(),
            // So only a follower that lacks committed records, and could not be elected, restarts.
            purged: log.purged().min(watermark),
            end: log.end(),
            ledger,
        }
    }

    pub(super) fn common_end(&self, log: &Log<State>) -> Offset {
        let epochs = &log.state().ledger.epochs;
        // A leader's log only grows within its epoch. So with records of that epoch there is nothing
        // to cut, even if this probe was overtaken by them on a newer link.
        if epochs.last() == Some(self.epoch) {
            return log.end();
        }
        epochs.common_end(log.end(), &self.history, self.end)
    }

    /// `is_copy` says that all of `log` came from this leader since it last removed a tombstone.
    /// Any other log that ends before such a tombstone may hold the record that it deleted.
    pub(super) fn judge(&self, log: &Log<State>, common: Offset, is_copy: bool) -> Verdict {
        let misses_tombstones = common < self.purged && !is_copy;
        if common >= self.base.max(log.start()) && !misses_tombstones {
            return if common < log.end() { Verdict::Cut } else { Verdict::Continue };
        }
        self.ledger.clone().map_or(Verdict::Stranded, |ledger| {
            let state = State { ledger, watermark: self.base };
            Verdict::Restart(Box::new(Restart { base: self.base, purged: self.purged, state }))
        })
    }
}
