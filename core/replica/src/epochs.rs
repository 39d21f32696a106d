//! Where each leader epoch begins in a log.

use millrace_protocol::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

/// The first offset of each epoch that has records. Both rise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub(crate) fn note(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.0.last().is_none_or(|(last, _)| *last < epoch) {
            self.0.push((epoch, offset));
        }
    }

    pub(crate) fn truncate(&mut self, end: Offset) {
        self.0.retain(|(_, start)| *start < end);
    }

    /// The epoch in which the record at `offset` was written.
    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let after = self.0.partition_point(|(_, start)| *start <= offset);
        Some(self.0[after.checked_sub(1)?].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_belongs_to_the_last_epoch_that_began_at_or_before_it() {
        let mut epochs = Epochs::default();
        for (epoch, offset) in [(1, 0), (1, 5), (4, 10), (6, 20)] {
            epochs.note(LeaderEpoch(epoch), Offset(offset));
        }
        let at = |epochs: &Epochs| [-1, 0, 9, 10, 25].map(|o| epochs.at(Offset(o)).map(|e| e.0));
        assert_eq!(at(&epochs), [None, Some(1), Some(1), Some(4), Some(6)]);
        epochs.truncate(Offset(20));
        assert_eq!(at(&epochs), [None, Some(1), Some(1), Some(4), Some(4)]);
    }
}
