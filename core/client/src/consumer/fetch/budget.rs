//! The bound on what is fetched ahead.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

/// No fetch starts while this much is unread. One for each leader may already be on its way.
const BUFFER_BYTES: usize = 8 << 20;
/// What a delivery costs beside its records, so that tiny ones are bounded too.
const OVERHEAD_BYTES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Budget {
    unread_bytes: AtomicUsize,
    room: Notify,
}

/// Gives its bytes back when dropped.
#[derive(Debug)]
pub(in crate::consumer) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(super) fn has_room(&self) -> bool {
        self.unread_bytes.load(Ordering::Acquire) < BUFFER_BYTES
    }

    /// Ends once a full buffer has got room, even if that was before the call.
    pub(super) async fn room(&self) {
        self.room.notified().await;
    }

    pub(super) fn charge(self: &Arc<Self>, record_bytes: usize) -> Charge {
        let bytes = record_bytes + OVERHEAD_BYTES;
        self.unread_bytes.fetch_add(bytes, Ordering::AcqRel);
        Charge { budget: self.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let before = self.budget.unread_bytes.fetch_sub(self.bytes, Ordering::AcqRel);
        if before >= BUFFER_BYTES && before - self.bytes < BUFFER_BYTES {
            self.budget.room.notify_one();
        }
    }
}
