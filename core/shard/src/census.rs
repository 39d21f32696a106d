//! Keeps the idempotent producers that a core's logs remember within a bound.

use millrace_metadata::ReplicaId;
use millrace_storage::Disk;
use rustc_hash::FxHashMap;

use crate::Shard;
use crate::partition::log_id;

/// What remembering one producer in one log takes.
const PRODUCER_BYTES: usize = 320;
/// A log may always remember this many.
const FEWEST_PRODUCERS: usize = 64;

#[derive(Debug)]
pub(crate) struct Census {
    /// It may still name replicas that have gone, until the next trim.
    counts: FxHashMap<ReplicaId, usize>,
    total: usize,
    limit: usize,
    /// Above the limit if even the fewest for each log are more than that.
    trim_at: usize,
}

impl Default for Census {
    fn default() -> Self {
        Self { counts: FxHashMap::default(), total: 0, limit: usize::MAX, trim_at: usize::MAX }
    }
}

impl Census {
    pub(crate) fn bytes(&self) -> usize {
        self.total * PRODUCER_BYTES
    }
}

/// The most that each log may keep, for all of them to keep no more than `room`.
fn fair_count(mut counts: Vec<usize>, mut room: usize) -> usize {
    counts.sort_unstable();
    for (done, count) in counts.iter().enumerate() {
        let even = room / (counts.len() - done);
        if *count > even {
            return even.max(FEWEST_PRODUCERS);
        }
        room -= count;
    }
    usize::MAX
}

impl<D: Disk> Shard<D> {
    /// Beyond `bytes`, the logs with the most producers forget those that wrote least recently.
    pub fn limit_producers(&mut self, bytes: usize) {
        self.census.limit = bytes / PRODUCER_BYTES;
        self.census.trim_at = self.census.limit;
    }

    fn producer_count(&self, id: ReplicaId) -> usize {
        self.store.log(log_id(id)).map_or(0, |log| log.state().ledger.producer_count())
    }

    pub(crate) fn count_producers(&mut self, id: ReplicaId) {
        let count @ 1.. = self.producer_count(id) else { return };
        let before = self.census.counts.insert(id, count).unwrap_or(0);
        self.census.total = self.census.total + count - before;
        if self.census.total > self.census.trim_at {
            self.trim_producers();
        }
    }

    fn trim_producers(&mut self) {
        let mut counts = std::mem::take(&mut self.census.counts);
        counts.iter_mut().for_each(|(id, count)| *count = self.producer_count(*id));
        counts.retain(|_, count| *count > 0);
        let (limit, mut forgotten) = (self.census.limit, 0);
        let fair = fair_count(counts.values().copied().collect(), limit - limit / 8);
        for (id, count) in counts.iter_mut().filter(|(_, count)| **count > fair) {
            if let Some(state) = self.store.state_mut(log_id(*id)) {
                state.ledger.keep_latest(fair);
                // Those with an open transaction stay too.
                let kept = state.ledger.producer_count();
                forgotten += std::mem::replace(count, kept) - kept;
            }
        }
        if forgotten > 0 {
            tracing::warn!(
                "core {} forgot {forgotten} idempotent producers, and keeps the latest {fair} of \
                 each partition; --memory raises the limit",
                self.core
            );
        }
        let total = counts.values().sum();
        self.census = Census { counts, total, limit, trim_at: limit.max(total + limit / 8) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fullest_logs_forget() {
        assert_eq!(fair_count(vec![5000, 10, 90, 700], 1000), 450);
        assert_eq!(fair_count(vec![900, 10, 90], 1000), usize::MAX);
        assert_eq!(fair_count(vec![100; 100], 1000), FEWEST_PRODUCERS);
    }
}
