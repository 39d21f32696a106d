//! Where each leader epoch begins in a log.

use std::ops::Range;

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

    pub fn last(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|(epoch, _)| *epoch)
    }

    /// Where `epoch` and those before it end, in a log that ends at `end`.
    fn end_of(&self, epoch: LeaderEpoch, end: Offset) -> Offset {
        let after = self.0.partition_point(|(known, _)| *known <= epoch);
        self.0.get(after).map_or(end, |(_, start)| *start)
    }

    /// What a leader in epoch `current` tells a client that last saw `asked`: the newest epoch up
    /// to that one, and where it ends.
    pub fn answer(
        &self,
        asked: LeaderEpoch,
        current: LeaderEpoch,
        end: Offset,
    ) -> Option<(LeaderEpoch, Offset)> {
        let known =
            self.0.iter().map(|(epoch, _)| *epoch).chain([current]).rfind(|epoch| *epoch <= asked);
        (0..=current.0)
            .contains(&asked.0)
            .then(|| (known.unwrap_or(asked), self.end_of(asked, end)))
    }

    /// The end of what this log has in common with its leader's. Two logs agree up to where the
    /// newest epoch that both have ends in the shorter; a watermark says nothing about that.
    pub fn common_end(&self, end: Offset, leader: &Self, leader_end: Offset) -> Offset {
        let is_shared = |entry: &&(LeaderEpoch, Offset)| leader.0.binary_search(entry).is_ok();
        let Some(&(epoch, _)) = self.0.iter().rfind(is_shared) else { return Offset(0) };
        self.end_of(epoch, end).min(leader.end_of(epoch, leader_end))
    }

    /// The epochs of the records at these offsets, each with its own first offset.
    pub fn within(&self, offsets: Range<Offset>) -> Vec<(LeaderEpoch, Offset)> {
        let first = self.0.partition_point(|(_, start)| *start <= offsets.start).saturating_sub(1);
        self.0[first..].iter().copied().take_while(|(_, start)| *start < offsets.end).collect()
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

    fn epochs(starts: &[(i32, i64)]) -> Epochs {
        Epochs(starts.iter().map(|&(epoch, start)| (LeaderEpoch(epoch), Offset(start))).collect())
    }

    #[test]
    fn logs_agree_up_to_the_end_of_their_last_shared_epoch() {
        let leader = epochs(&[(0, 0), (2, 10), (5, 20)]);
        let cases: [(&[_], _, _); 6] = [
            (&[], 0, 0),
            (&[(0, 0)], 7, 7),
            (&[(0, 0)], 15, 10),
            (&[(0, 0), (1, 8), (3, 12)], 40, 8),
            (&[(0, 0), (2, 10), (4, 25)], 26, 20),
            (&[(1, 0)], 9, 0),
        ];
        for (starts, end, common) in cases {
            assert_eq!(epochs(starts).common_end(Offset(end), &leader, Offset(30)), Offset(common));
        }
    }

    #[test]
    fn a_client_learns_where_its_epoch_ended() {
        let log = epochs(&[(1, 0), (3, 10)]);
        let answer = |asked| {
            log.answer(LeaderEpoch(asked), LeaderEpoch(6), Offset(30)).map(|(e, o)| (e.0, o.0))
        };
        let expected = [None, Some((0, 0)), Some((1, 10)), Some((3, 30)), Some((6, 30)), None];
        assert_eq!([-1, 0, 2, 5, 6, 7].map(answer), expected);
    }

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
