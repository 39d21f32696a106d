//! The leader epochs of a repaired log. No checksum covers a batch's, so any of them may be wrong.

use std::ops::Range;

use millrace_protocol::{LeaderEpoch, Offset};

use super::walk::Run;
use crate::scan::EpochStarts;

/// The first offset of each epoch. Both rise.
#[derive(Debug)]
pub(super) struct Epochs(EpochStarts);

impl Epochs {
    /// `history` holds before `known_end`. After that the batches are believed, unless they would
    /// make the epoch fall or reach `false_epoch`.
    pub(super) fn settle<'a>(
        mut history: EpochStarts,
        known_end: Offset,
        false_epoch: Option<LeaderEpoch>,
        runs: impl Iterator<Item = &'a Run>,
    ) -> Self {
        let known_end = if history.is_empty() { Offset(0) } else { known_end };
        let is_possible = |it: LeaderEpoch| it.0 >= 0 && false_epoch.is_none_or(|not| it < not);
        let runs = runs.filter(|it| it.offsets.end > known_end && is_possible(it.epoch));
        let mut runs = Vec::from_iter(runs.map(|it| (it.epoch, it.offsets.start.max(known_end))));
        runs.dedup_by_key(|(epoch, _)| *epoch);
        for (at, &(epoch, start)) in runs.iter().enumerate() {
            let before = history.last().map(|(epoch, _)| *epoch);
            let [next, second] = [1, 2].map(|ahead| runs.get(at + ahead).map(|(epoch, _)| *epoch));
            // If the epoch falls and then comes back, it is rather the next that was lowered.
            let falls = next.is_some_and(|next| next < epoch) && next >= before;
            if Some(epoch) > before && (!falls || second == Some(epoch)) {
                history.push((epoch, start));
            }
        }
        Self(history)
    }

    fn next_start(&self, offset: Offset) -> usize {
        self.0.partition_point(|(_, start)| *start <= offset)
    }

    /// What precedes the first known epoch is given that one.
    pub(super) fn at(&self, offset: Offset) -> LeaderEpoch {
        self.0.get(self.next_start(offset).saturating_sub(1)).map_or(LeaderEpoch(0), |it| it.0)
    }

    /// How far the first of `offsets` and those after it have one epoch.
    pub(super) fn reach(&self, offsets: &Range<Offset>) -> Offset {
        self.0.get(self.next_start(offsets.start)).map_or(offsets.end, |it| it.1.min(offsets.end))
    }
}
