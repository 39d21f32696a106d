//! All that a pass knows of its log.

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;

use super::Goal;
use super::keys::KeyTable;
use crate::aborts;
use crate::contents::Contents;
use crate::layout::{LogDirectory, Name};
use crate::scan::EpochStarts;
use crate::segment::Segment;

#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) directory: LogDirectory,
    pub(super) goal: Goal,
    pub(super) segments: Vec<Segment>,
    pub(super) start: Offset,
    pub(super) first_dirty: Offset,
    /// The first offsets of the batches whose headers must stay, in order.
    needed: Vec<Offset>,
    /// A marker with a higher horizon got it from a pass that did not finish.
    pub(super) last_horizon: Option<i64>,
    pub(super) edition: u64,
    pub(super) secret: (u64, u64),
    pub table_bytes: usize,
    pub epochs: EpochStarts,
    pub aborts: aborts::Source,
}

impl Plan {
    pub(crate) fn new(
        directory: LogDirectory,
        contents: &mut Contents,
        mut goal: Goal,
        mut needed: Vec<Offset>,
        max_table_bytes: usize,
        secret: (u64, u64),
    ) -> Self {
        let start = contents.start;
        let segments = contents.sealed.iter().filter(|s| s.next > start && s.next <= goal.until);
        let segments = segments.copied().collect();
        let first_dirty = contents.history.cleaned.max(start);
        let dirty = u64::try_from(goal.until.0 - first_dirty.0).unwrap_or(0);
        let last_horizon = contents.history.last_horizon();
        // Horizons tell passes apart, so they rise even if the clock or the retention has fallen.
        goal.horizon = goal.horizon.min(i64::MAX / 2).max(last_horizon.map_or(0, |last| last + 1));
        contents.history.edition += 1;
        needed.sort_unstable();
        Self {
            directory,
            goal,
            segments,
            start,
            first_dirty,
            needed,
            last_horizon,
            edition: contents.history.edition,
            secret,
            table_bytes: KeyTable::bytes_for(dirty, max_table_bytes),
            epochs: Vec::new(),
            aborts: aborts::Source::default(),
        }
    }

    /// The names that it may write.
    pub(crate) fn outputs(&self) -> Vec<Name> {
        self.segments.iter().map(|it| Name { base: it.base, edition: self.edition }).collect()
    }

    pub(super) fn needs(&self, header: &BatchHeader) -> bool {
        self.needed.binary_search(&header.base_offset()).is_ok()
    }
}
