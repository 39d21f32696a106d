//! Comparing a follower's log with its leader's.

use millrace_metadata::ReplicaId;
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_replica::Transactions;
use millrace_storage::{Log, Restart};

use super::{Probe, PushKind};
use crate::State;
use crate::partition::Partition;

/// What a follower must do to make its log a prefix of the leader's.
pub(super) enum Verdict {
    Continue,
    Cut,
    Restart(Box<Restart<State>>),
    /// It must restart, and the probe lacks the ledger for that.
    Stranded,
}

impl Probe {
    /// A follower may be made to start afresh if it ends before `expendable_before`.
    pub(super) fn of(
        log: &Log<State>,
        epoch: LeaderEpoch,
        expendable_before: Offset,
        with_ledger: bool,
    ) -> Self {
        let ledger = with_ledger.then(|| log.state().ledger.before(log.base()));
        Self {
            epoch,
            history: log.state().ledger.epochs.clone(),
            base: log.base(),
            start: log.start(),
            purged: log.purged().min(expendable_before),
            end: log.end(),
            ledger,
        }
    }

    pub(super) fn into_push(mut self) -> PushKind {
        let Some(ledger) = self.ledger.take_if(|ledger| !ledger.transactions.is_empty()) else {
            return PushKind::Probe(Box::new(self));
        };
        let transactions = Box::new(ledger.transactions.clone());
        self.ledger = Some(ledger.with_transactions(Transactions::default()));
        PushKind::TransactionalProbe(Box::new(self), transactions)
    }

    /// Undoes [`Probe::into_push`].
    pub(super) fn with_transactions(self, transactions: Transactions) -> Self {
        Self { ledger: self.ledger.map(|ledger| ledger.with_transactions(transactions)), ..self }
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

    /// What a log that is wholly a copy of this leader's, as it is now, is known by.
    pub(super) fn origin(&self, leader: ReplicaId) -> (ReplicaId, Offset) {
        (leader, self.purged)
    }

    pub(super) fn judge(
        &self,
        leader: ReplicaId,
        follower: &Partition,
        log: &Log<State>,
        common: Offset,
    ) -> Verdict {
        // Any other log that ends before a removed tombstone may hold the record that it deleted.
        let is_copy = follower.chores.copied_from == Some(self.origin(leader));
        let misses_tombstones = common < self.purged && !is_copy;
        // Committed records that a forced election takes back may have made earlier ones obsolete.
        let misses_values = common < follower.replica.high_watermark()
            && (follower.topic.settings.compacts || log.was_compacted());
        // Committed markers that it takes back would reopen transactions that are forgotten.
        let misses_transactions = !log.state().ledger.transactions.can_undo(log.cut_end(common));
        let is_incomplete = misses_tombstones || misses_values || misses_transactions;
        if common >= self.base.max(log.start()) && !is_incomplete {
            return if common < log.end() { Verdict::Cut } else { Verdict::Continue };
        }
        self.ledger.clone().map_or(Verdict::Stranded, |ledger| {
            let state = State { ledger, watermark: self.base, ..State::default() };
            Verdict::Restart(Box::new(Restart { base: self.base, purged: self.purged, state }))
        })
    }
}
