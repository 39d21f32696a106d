//! What compaction remembers of a log, in its checkpoint.

use std::time::Duration;

use millrace_protocol::Offset;
use serde::{Deserialize, Serialize};

use super::Passed;
use crate::policy::Calendar;
use crate::segment::Segment;

/// With more, the two closest in time become one, which only keeps some records for longer.
const MAX_MARKS: usize = 64;

/// A pass that left tombstones or spent markers before `end`, and had ended by `time`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "StoredMark", into = "StoredMark")]
struct Mark {
    end: Offset,
    time: Option<i64>,
    /// What it wrote into those markers. It is above that of every earlier mark.
    horizon: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct StoredMark(Offset, Date);

/// The first two are encoded as the `Option` is that logs without markers have always stored.
#[derive(Serialize, Deserialize)]
enum Date {
    Unknown,
    Known(i64),
    WithHorizon(Option<i64>, i64),
}

impl From<Mark> for StoredMark {
    fn from(Mark { end, time, horizon }: Mark) -> Self {
        match horizon {
            Some(horizon) => Self(end, Date::WithHorizon(time, horizon)),
            None => Self(end, time.map_or(Date::Unknown, Date::Known)),
        }
    }
}

impl From<StoredMark> for Mark {
    fn from(StoredMark(end, date): StoredMark) -> Self {
        match date {
            Date::Unknown => Self { end, time: None, horizon: None },
            Date::Known(time) => Self { end, time: Some(time), horizon: None },
            Date::WithHorizon(time, horizon) => Self { end, time, horizon: Some(horizon) },
        }
    }
}

/// What has had its time: the tombstones before an offset, and the spent markers before it whose
/// horizon is at most this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Purge {
    pub before: Offset,
    pub horizon: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// No key occurs twice before this offset, and no aborted record is left.
    pub cleaned: Offset,
    /// Tombstones and markers before this offset may have been removed.
    pub purged: Offset,
    /// The highest edition that has been given out.
    pub edition: u64,
    marks: Vec<Mark>,
}

impl History {
    pub(crate) fn purged_before(purged: Offset) -> Self {
        Self { purged, ..Self::default() }
    }

    /// Assumes the worst of a compacted segment whose checkpoints were lost.
    pub(crate) fn note_found(&mut self, segment: Segment) {
        (self.purged, self.edition) = (segment.next, self.edition.max(segment.edition));
    }

    /// The highest that a finished pass has given to markers that are still there.
    pub(crate) fn last_horizon(&self) -> Option<i64> {
        self.marks.iter().filter_map(|mark| mark.horizon).max()
    }

    pub(crate) fn note_pass(&mut self, passed: Passed) {
        let Passed { cleaned, purged, has_new_tombstones, horizon } = passed;
        self.marks.retain(|mark| mark.end > purged.before || mark.horizon > purged.horizon);
        self.cleaned = self.cleaned.max(cleaned);
        if has_new_tombstones || horizon.is_some() {
            self.marks.push(Mark { end: cleaned, time: None, horizon });
        }
        if self.marks.len() > MAX_MARKS {
            let gap = |at: &usize| match (self.marks[*at].time, self.marks[at + 1].time) {
                (Some(earlier), Some(later)) => earlier.abs_diff(later),
                _ => u64::MAX,
            };
            let closest = (0..MAX_MARKS).min_by_key(gap).unwrap_or(0);
            let earlier = self.marks.remove(closest);
            self.marks[closest].horizon = self.marks[closest].horizon.max(earlier.horizon);
        }
    }

    pub(crate) fn note_time(&mut self, timestamp: i64) -> bool {
        let undated = self.marks.iter_mut().rev().take_while(|mark| mark.time.is_none());
        undated.map(|mark| mark.time = Some(timestamp)).count() > 0
    }

    /// What has had its time before `limit`, if anything has.
    pub(crate) fn purgeable(
        &self,
        retention: Duration,
        limit: Offset,
        calendar: &mut Calendar,
    ) -> Option<Purge> {
        let is_due = |mark: &&Mark| mark.end <= limit && calendar.has_passed(mark.time, retention);
        let due = self.marks.iter().take_while(is_due);
        due.map(|mark| Purge { before: mark.end, horizon: mark.horizon })
            .reduce(|earlier, it| Purge { horizon: it.horizon.max(earlier.horizon), ..it })
    }

    pub(crate) fn truncate(&mut self, end: Offset) {
        (self.cleaned, self.purged) = (self.cleaned.min(end), self.purged.min(end));
        self.marks.iter_mut().for_each(|mark| mark.end = mark.end.min(end));
    }
}

#[cfg(test)]
mod tests {
    use bincode::config::standard;
    use bincode::serde::{decode_from_slice, encode_to_vec};

    use super::*;

    fn pass(history: &mut History, cleaned: i64, horizon: Option<i64>) {
        let (cleaned, purged) = (Offset(cleaned), Purge::default());
        history.note_pass(Passed { cleaned, purged, has_new_tombstones: true, horizon });
    }

    fn due_at(history: &History, now: i64) -> Option<(i64, Option<i64>)> {
        let purge = history.purgeable(Duration::ZERO, Offset(1000), &mut Calendar::at(now));
        purge.map(|purge| (purge.before.0, purge.horizon))
    }

    #[test]
    fn the_form_without_markers_is_fixed_and_horizons_are_stored() {
        let stored = [18, 2, 3, 2, 10, 1, 14, 18, 0];
        let (mut history, _): (History, _) = decode_from_slice(&stored, standard()).unwrap();
        assert_eq!(encode_to_vec(&history, standard()).unwrap(), stored);
        assert_eq!((history.cleaned, due_at(&history, 7)), (Offset(9), Some((5, None))));

        pass(&mut history, 9, Some(40));
        history.note_time(8);
        let stored = encode_to_vec(&history, standard()).unwrap();
        let (history, _): (History, _) = decode_from_slice(&stored, standard()).unwrap();
        assert_eq!(due_at(&history, 8), Some((9, Some(40))));
    }

    #[test]
    fn a_mark_that_is_merged_away_passes_its_horizon_on() {
        let mut history = History::default();
        for at in 1..=2 * MAX_MARKS as i64 {
            pass(&mut history, at, (at == 1).then_some(40));
            history.note_time(at);
        }
        assert_eq!(history.marks.len(), MAX_MARKS);
        assert_eq!((due_at(&history, 1), due_at(&history, 999)), (None, Some((128, Some(40)))));
    }
}
