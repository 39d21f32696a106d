//! Deciding which markers stay.
//!
//! A marker is spent once no batch of its transaction is left and the log's state does not need it.
//! That can be long after the first pass over it, and a reader that has just met the last batch must
//! still find it. So the pass that finds it spent writes a horizon into it, and the history dates
//! that horizon. The marker goes when the date is old enough.

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchHeader, Marker};
use rustc_hash::FxHashMap;

use super::Plan;

/// What a pass has seen of the transactions up to the batch that it is at.
#[derive(Clone, Debug, Default)]
pub(super) struct Markers {
    /// The producers that had a transaction open here, and whether a batch of it stays.
    open: FxHashMap<i64, bool>,
    /// The offset after the last marker that was removed.
    pub purged: Offset,
    pub has_newly_spent: bool,
}

impl Markers {
    pub(super) fn note_batch(&mut self, header: &BatchHeader, stays: bool) {
        if header.is_transactional() && !header.is_control() {
            *self.open.entry(header.producer_id()).or_default() |= stays;
        }
    }

    /// What takes the place of a control batch, unless it stays as it is.
    pub(super) fn sift(
        &mut self,
        plan: &Plan,
        header: &BatchHeader,
        batch: &[u8],
    ) -> Option<Vec<u8>> {
        let batch_stays = self.open.remove(&Marker::decode(batch)?.producer_id);
        let (offset, horizon) = (header.base_offset(), header.delete_horizon());
        if batch_stays == Some(true) || plan.needs(header) {
            // It was spent on the replica that it was copied from.
            return horizon.and_then(|_| Marker::with_horizon(batch, None));
        }
        let is_dated = batch_stays.is_none()
            && offset < plan.first_dirty
            && horizon.is_some()
            && horizon <= plan.last_horizon;
        if !is_dated {
            self.has_newly_spent = true;
            return Marker::with_horizon(batch, Some(plan.goal.horizon));
        }
        let purge = plan.goal.purge;
        (offset < purge.before && horizon <= purge.horizon).then(|| {
            self.purged = header.next_offset();
            batch::blank(offset..header.next_offset(), header.leader_epoch())
        })
    }
}
