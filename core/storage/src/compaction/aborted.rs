//! Which batches were aborted, read a window at a time.

use std::ops::Range;

use millrace_protocol::Offset;
use millrace_protocol::batch::{Aborted, BatchHeader};

use super::Plan;
use crate::{Disk, StorageError};

/// At most this many transactions overlap a window, besides those that are open at its end.
const WINDOW_OFFSETS: i64 = if cfg!(test) { 8 } else { 1 << 15 };

#[derive(Debug, Default)]
pub(super) struct AbortWindow {
    offsets: Range<Offset>,
    /// By producer, and then by offset.
    list: Vec<Aborted>,
}

impl AbortWindow {
    /// Whether the batch has records that were aborted.
    pub(super) async fn holds<D: Disk>(
        &mut self,
        disk: &D,
        plan: &Plan,
        header: &BatchHeader,
    ) -> Result<bool, StorageError> {
        // Earlier passes have left no such records.
        let is_clean = header.next_offset() <= plan.first_dirty;
        if is_clean || !header.is_transactional() || header.record_count() == 0 {
            return Ok(false);
        }
        let (producer, at) = (header.producer_id(), header.base_offset().max(plan.first_dirty));
        if !self.offsets.contains(&at) {
            let offsets = at..Offset(at.0.saturating_add(WINDOW_OFFSETS)).min(plan.goal.until);
            self.list = plan.aborts.within(disk, offsets.clone()).await?;
            self.list.sort_unstable_by_key(|it| (it.producer_id, it.marker));
            self.offsets = offsets;
        }
        let next = self.list.partition_point(|it| (it.producer_id, it.marker) < (producer, at));
        Ok(self.list.get(next).is_some_and(|it| it.producer_id == producer && it.first <= at))
    }
}
