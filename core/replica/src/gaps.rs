//! Batches that were turned away while their producer's next ones were already on their way.
//!
//! A log lets a producer that it does not know start at any sequence. If the first batch is refused
//! because the broker is about to lead, and the second is taken a moment later, the first is lost.

use std::collections::BTreeMap;

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;

use crate::Producers;

/// Past this, the producer with the lowest key, which is the oldest, is forgotten.
const MAX_GAPS: usize = 1024;

/// The epoch and sequence at which each producer must resume. `K` tells partitions apart, if need be.
#[derive(Clone, Debug)]
pub struct Gaps<K = ()>(BTreeMap<(i64, K), (i16, i32)>);

impl<K> Default for Gaps<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Gaps<K> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The batch was refused in a way that its producer will retry.
    pub fn open(&mut self, key: K, header: &BatchHeader) {
        self.open_at(key, header.producer_id(), (header.producer_epoch(), header.base_sequence()));
    }

    fn open_at(&mut self, key: K, producer_id: i64, refused: (i16, i32)) {
        if producer_id >= 0 {
            let first = self.0.entry((producer_id, key)).or_insert(refused);
            if refused.0 != first.0 || refused.1 < first.1 {
                *first = refused;
            }
        }
        if self.0.len() > MAX_GAPS {
            self.0.pop_first();
        }
    }

    /// Whether an earlier batch of this one's producer has yet to come again.
    pub fn precedes(&mut self, key: K, header: &BatchHeader) -> bool {
        let key = (header.producer_id(), key);
        let Some(&(epoch, sequence)) = self.0.get(&key) else { return false };
        let is_open = epoch == header.producer_epoch() && sequence < header.base_sequence();
        if !is_open {
            self.0.remove(&key);
        }
        is_open
    }
}

impl Gaps {
    /// The log knows this batch's producer, and checks its order from now on. A gap left open
    /// would shut the producer out once the log had forgotten it again.
    pub fn close(&mut self, header: &BatchHeader) {
        self.0.remove(&(header.producer_id(), ()));
    }

    /// The log is about to be cut at `end`. Producers that it forgets must resend from their start.
    pub fn handle_truncation(&mut self, producers: &Producers, end: Offset) {
        for (id, epoch, sequence) in producers.lost_from(end) {
            self.open_at((), id, (epoch, sequence));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::producers::tests::header;

    #[test]
    fn a_gap_lasts_until_its_batch_or_a_new_epoch_comes() {
        let batch = |epoch, sequence| header((1, epoch, sequence), 2, 0, 0);
        for closing in [batch(0, 0), batch(1, 4)] {
            let mut gaps = Gaps::default();
            gaps.open((), &batch(0, 0));
            gaps.open((), &batch(0, 2));
            assert!(gaps.precedes((), &batch(0, 2)));
            assert!(!gaps.precedes((), &closing) && gaps.is_empty());
        }
    }

    #[test]
    fn cutting_a_producers_first_batch_opens_a_gap_until_the_log_has_it_again() {
        let (mut gaps, mut producers) = (Gaps::default(), Producers::default());
        let first = header((1, 0, 0), 2, 7, 0);
        producers.apply(&first);
        gaps.handle_truncation(&producers, Offset(9));
        assert!(gaps.is_empty());
        gaps.handle_truncation(&producers, Offset(7));
        assert!(gaps.precedes((), &header((1, 0, 2), 2, 0, 0)));
        gaps.close(&first);
        assert!(gaps.is_empty());
    }
}
