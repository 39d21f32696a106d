//! The memory that all of a broker's coordinators have between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Clones share one count. It is one for the whole broker, since a coordinator may change core.
#[derive(Clone, Debug)]
pub struct Room {
    capacity_bytes: usize,
    used_bytes: Arc<AtomicUsize>,
}

impl Room {
    pub fn new(capacity_bytes: usize) -> Self {
        Self { capacity_bytes, used_bytes: Arc::default() }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn capacity_bytes(&self) -> usize {
        self.capacity_bytes
    }

    /// Never fails: what a log holds must be loaded, whatever room is left.
    pub(crate) fn resize(&self, old_bytes: usize, new_bytes: usize) {
        if old_bytes != new_bytes {
            self.used_bytes.fetch_add(new_bytes.wrapping_sub(old_bytes), Ordering::Relaxed);
        }
    }
}
