//! What is due for a log: a roll, a deletion or a compaction. Times are milliseconds since 1970.

use std::time::Duration;

use millrace_protocol::Offset;

use crate::compaction::Goal;
use crate::contents::Contents;
use crate::segment::Segment;

/// Records that are too old as they arrive, as in a replay of history, can still be read for this long.
const GRACE: Duration = Duration::from_secs(5);

/// How a log is kept from growing for ever.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The active segment is sealed this long after its first append.
    pub segment_age: Duration,
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub compaction: Option<Compaction>,
}

#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    /// Neighbouring segments are joined up to this size.
    pub segment_bytes: u64,
    pub min_dirty_ratio: f64,
    pub min_lag: Duration,
    pub max_lag: Duration,
    /// How long a tombstone stays once compaction has passed it, and a marker once it is spent.
    pub tombstone_retention: Duration,
}

/// How far a log has been replicated.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Nothing from here on is deleted, or makes an earlier record obsolete.
    pub committed: Offset,
    /// Tombstones and markers from here on stay, because some replica lacks them.
    pub replicated: Offset,
    /// Compaction stops here, where the first undecided transaction begins. Retention does not.
    pub stable: Offset,
}

/// Answers whether things are due, and remembers when the first of the others will be.
#[derive(Debug)]
pub(crate) struct Calendar {
    now: i64,
    next: Option<i64>,
}

impl Calendar {
    pub(crate) fn at(now: i64) -> Self {
        Self { now, next: None }
    }

    pub(crate) fn has_passed(&mut self, since: Option<i64>, wait: Duration) -> bool {
        let Some(due) = since.map(|since| later(since, wait)) else { return false };
        if due > self.now {
            self.next = Some(self.next.map_or(due, |next| next.min(due)));
        }
        due <= self.now
    }

    pub(crate) fn until_next(&self) -> Option<Duration> {
        self.next.map(|next| Duration::from_millis(next.abs_diff(self.now)))
    }
}

fn later(time: i64, wait: Duration) -> i64 {
    time.saturating_add(i64::try_from(wait.as_millis()).unwrap_or(i64::MAX))
}

impl Policy {
    pub(crate) fn should_roll(&self, active: &Segment, calendar: &mut Calendar) -> bool {
        let max_lag = self.compaction.map_or(Duration::MAX, |compaction| compaction.max_lag);
        calendar.has_passed(active.first_seen, self.segment_age.min(max_lag))
    }

    /// Where the log should start. Whole segments go, oldest first, the active one included.
    pub(crate) fn start(
        &self,
        contents: &Contents,
        committed: Offset,
        calendar: &mut Calendar,
    ) -> Offset {
        let mut bytes: u64 = contents.segments().map(|segment| segment.size).sum();
        let mut start = contents.start;
        for segment in contents.segments().take_while(|s| s.size > 0 && s.next <= committed) {
            bytes -= segment.size;
            let is_expired = segment.next <= start
                || self.retention_bytes.is_some_and(|limit| bytes >= limit)
                || self.retention.is_some_and(|retention| {
                    calendar.has_passed(segment.latest_time(), retention)
                        && calendar.has_passed(segment.last_seen, retention.min(GRACE))
                });
            if !is_expired {
                break;
            }
            start = start.max(segment.next);
        }
        start
    }
}

impl Compaction {
    /// What a compaction should do now, if anything, to the segments before `limit`.
    pub(crate) fn goal(
        &self,
        contents: &Contents,
        limit: Offset,
        replicated: Offset,
        calendar: &mut Calendar,
    ) -> Option<Goal> {
        let cleaned = contents.history.cleaned;
        let (mut clean_bytes, mut dirty_bytes, mut dirty_since) = (0, 0, None);
        let mut until = contents.start;
        let segments = contents.sealed.iter().filter(|segment| segment.next > contents.start);
        for segment in segments.take_while(|segment| segment.next <= limit) {
            if segment.next <= cleaned {
                clean_bytes += segment.size;
            } else if self.min_lag.is_zero()
                || calendar.has_passed(segment.latest_time(), self.min_lag)
            {
                dirty_bytes += segment.size;
                dirty_since = dirty_since.or(segment.first_seen);
            } else {
                break;
            }
            until = segment.next;
        }

        let purge =
            contents.history.purgeable(self.tombstone_retention, replicated.min(until), calendar);
        let is_dirty = dirty_bytes > 0
            && dirty_bytes as f64 >= self.min_dirty_ratio * (clean_bytes + dirty_bytes) as f64;
        let is_due = is_dirty || purge.is_some() || calendar.has_passed(dirty_since, self.max_lag);
        is_due.then_some(Goal {
            until,
            purge: purge.unwrap_or_default(),
            horizon: later(calendar.now, self.tombstone_retention),
            segment_bytes: self.segment_bytes,
        })
    }
}
