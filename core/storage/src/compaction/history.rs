//! What compaction remembers of a log, in its checkpoint.

use std::time::Duration;

use millrace_protocol::Offset;
use serde::{Deserialize, Serialize};

use crate::policy::Calendar;
use crate::segment::Segment;

/// With more, the two closest in time become one, which only keeps some tombstones for longer.
const MAX_MARKS: usize = 64;

/// Tombstones before `end`, and after the previous mark, had been passed by this time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mark {
    end: Offset,
    time: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// No key occurs twice before this offset.
    pub cleaned: Offset,
    /// Tombstones before this offset may have been removed.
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

    /// A pass has removed the tombstones before `purged`, and kept the others up to `cleaned`.
    pub(crate) fn note_pass(&mut self, purged: Offset, cleaned: Offset, has_new_tombstones: bool) {
        self.marks.retain(|mark| mark.end > purged);
        self.cleaned = self.cleaned.max(cleaned);
        if has_new_tombstones {
            self.marks.push(Mark { end: cleaned, time: None });
        }
        if self.marks.len() > MAX_MARKS {
            let gap = |at: &usize| match (self.marks[*at].time, self.marks[at + 1].time) {
                (Some(earlier), Some(later)) => earlier.abs_diff(later),
                _ => u64::MAX,
            };
            let closest = (0..MAX_MARKS).min_by_key(gap).unwrap_or(0);
            self.marks.remove(closest);
        }
    }

    pub(crate) fn note_time(&mut self, timestamp: i64) -> bool {
        let undated = self.marks.iter_mut().rev().take_while(|mark| mark.time.is_none());
        undated.map(|mark| mark.time = Some(timestamp)).count() > 0
    }

    /// The offset, at most `limit`, before which there are tombstones that have had their time.
    pub(crate) fn purgeable(
        &self,
        retention: Duration,
        limit: Offset,
        calendar: &mut Calendar,
    ) -> Option<Offset> {
        let is_due = |mark: &&Mark| mark.end <= limit && calendar.has_passed(mark.time, retention);
        self.marks.iter().take_while(is_due).last().map(|mark| mark.end)
    }

    pub(crate) fn truncate(&mut self, end: Offset) {
        (self.cleaned, self.purged) = (self.cleaned.min(end), self.purged.min(end));
        self.marks.iter_mut().for_each(|mark| mark.end = mark.end.min(end));
    }
}
