//! Watching and stopping a run from another thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Shared between one run and those who watch it.
#[derive(Debug, Default)]
pub struct Control {
    acknowledged: AtomicU64,
    disturbances: AtomicU64,
    stopped: AtomicBool,
}

impl Control {
    pub const fn new() -> Self {
        Self {
            acknowledged: AtomicU64::new(0),
            disturbances: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
        }
    }

    /// How many records have been acknowledged so far.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Relaxed)
    }

    /// How many retriable errors, failed connections and leader changes there have been so far.
    pub fn disturbances(&self) -> u64 {
        self.disturbances.load(Relaxed)
    }

    /// Ends the load. The run still waits for what it has sent, verifies and reports.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub(crate) fn publish(&self, acknowledged: u64, disturbances: u64) {
        self.disturbances.store(disturbances, Relaxed);
        self.acknowledged.store(acknowledged, Relaxed);
    }
}
