//! Keeping the number of remembered producers within bounds. One goes with its sequences and its
//! fence together, and never while it has an open transaction.

use millrace_protocol::Offset;

use super::Ledger;

/// Idle producers are looked for each time a partition has gained this many.
pub(super) const SWEEP_EVERY: usize = 64;
/// Kafka's `producer.id.expiration.ms`. Time is the log's own, so that replicas agree.
pub(super) const IDLE_MILLISECONDS: i64 = 24 * 60 * 60 * 1000;
/// With this many producers, a partition forgets the eighth that wrote least recently.
pub(super) const MAX_PRODUCERS: usize = 256 * SWEEP_EVERY;

impl Ledger {
    pub fn producer_count(&self) -> usize {
        self.producers.ids().len() + self.only_fenced
    }

    /// Forgets all but the `count` producers that wrote most recently, and at least one.
    pub fn keep_latest(&mut self, count: usize) {
        if let Some(excess @ 1..) = self.producer_count().checked_sub(count.max(1)) {
            self.forget_before(self.last_write_after(excess));
        }
    }

    fn only_fenced(&self) -> impl Iterator<Item = i64> {
        self.transactions.fences.keys().copied().filter(|id| !self.producers.knows(*id))
    }

    pub(super) fn recount(&mut self) {
        self.only_fenced = self.only_fenced().count();
    }

    pub(super) fn remembered(&self) -> impl Iterator<Item = i64> {
        self.producers.ids().chain(self.only_fenced())
    }

    /// The offset and timestamp of a producer's last batch or marker.
    pub(super) fn last_seen(&self, id: i64) -> Option<(Offset, i64)> {
        self.later(id, self.producers.last_seen(id))
    }

    fn later(&self, id: i64, batch: Option<(Offset, i64)>) -> Option<(Offset, i64)> {
        batch.max(self.transactions.fences.get(&id).map(|fence| (fence.offset, fence.timestamp)))
    }

    /// [`Ledger::last_seen`] of every producer.
    fn sightings(&self) -> impl Iterator<Item = (i64, (Offset, i64))> {
        let written = self.producers.sightings().map(|(id, seen)| (id, Some(seen)));
        let all = written.chain(self.only_fenced().map(|id| (id, None)));
        all.filter_map(|(id, batch)| Some((id, self.later(id, batch)?)))
    }

    pub(super) fn note_newcomer(&mut self, now: i64) {
        let count = self.producer_count();
        if !count.is_multiple_of(SWEEP_EVERY) {
            return;
        }
        // A producer that sets old timestamps is not idle, so age is judged by place in the log:
        // only those that wrote before all with a recent timestamp are forgotten.
        let since = now.saturating_sub(IDLE_MILLISECONDS);
        let recent = self.sightings().filter(|(_, (_, timestamp))| *timestamp >= since);
        let mut keep_from = recent.map(|(_, (offset, _))| offset).min().unwrap_or_default();
        if count >= MAX_PRODUCERS {
            keep_from = keep_from.max(self.last_write_after(count - MAX_PRODUCERS / 8 * 7));
        }
        self.forget_before(keep_from);
    }

    /// Where the producer last wrote that comes after the `older` least recent ones.
    fn last_write_after(&self, older: usize) -> Offset {
        let mut offsets = Vec::from_iter(self.sightings().map(|(_, (offset, _))| offset));
        *offsets.select_nth_unstable(older).1
    }

    fn forget_before(&mut self, keep_from: Offset) {
        let old = self.sightings().filter(|(_, (offset, _))| *offset < keep_from);
        let idle = old.map(|(id, _)| id).filter(|id| self.transactions.open(*id).is_none());
        for id in Vec::from_iter(idle) {
            self.producers.forget(id);
            self.transactions.fences.remove(&id);
        }
        self.recount();
    }
}
