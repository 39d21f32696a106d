//! What all cores have been promised of one disk, against what it was last seen to have.
//!
//! Both totals only grow. What was settled before a measurement shows in it, so the promises may
//! rise to that total plus what was free, however old the measurement is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Amount;

/// Who wants space. As the disk fills they are refused in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Produce,
    /// Among equal disks the leader's fills first, so the in-sync set stays whole.
    Follow,
    Compact,
    /// Committed offsets and the state of groups.
    Coordinate,
}

impl Claim {
    pub const ALL: [Self; 4] = [Self::Produce, Self::Follow, Self::Compact, Self::Coordinate];
}

/// How far one kind of claim may go.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// What it must leave.
    pub floor: Amount,
    /// A refusal within this much of the floor refuses all of its kind, until there is twice as much.
    pub slack: Amount,
    pub may_resume: bool,
}

#[derive(Debug, Default)]
struct Counter {
    bytes: AtomicU64,
    files: AtomicU64,
}

impl Counter {
    fn get(&self) -> Amount {
        Amount { bytes: self.bytes.load(SeqCst), files: self.files.load(SeqCst) }
    }

    fn set(&self, amount: Amount) {
        self.bytes.store(amount.bytes, SeqCst);
        self.files.store(amount.files, SeqCst);
    }

    /// Returns the new total.
    fn add(&self, amount: Amount) -> Amount {
        let bytes = self.bytes.fetch_add(amount.bytes, SeqCst);
        Amount { bytes, files: self.files.fetch_add(amount.files, SeqCst) } + amount
    }
}

/// Every append reads one, so none shares a cache line with the totals.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Gate {
    is_closed: AtomicBool,
    is_limited: AtomicBool,
    ceiling: Counter,
    slack: Counter,
}

#[derive(Debug, Default)]
struct Ledger {
    gates: [Gate; Claim::ALL.len()],
    promised: Counter,
    settled: Counter,
    /// Writes that wait for space, with no reserve left.
    stalled: AtomicUsize,
    abandoned: Mutex<BTreeSet<PathBuf>>,
}

/// One disk's free space. Clones share it. It has no limit until it is first measured.
#[derive(Clone, Debug, Default)]
pub struct Space(Arc<Ledger>);

/// Counts a write as stalled while it lives.
#[derive(Debug)]
pub(crate) struct Stall(Space);

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.0.stalled.fetch_sub(1, SeqCst);
    }
}

impl Space {
    fn gate(&self, claim: Claim) -> &Gate {
        &self.0.gates[claim as usize]
    }

    /// Whether every claim of this kind is refused.
    pub fn refuses(&self, claim: Claim) -> bool {
        self.gate(claim).is_closed.load(SeqCst)
    }

    /// What has been promised, and may not be on the disk yet.
    pub fn owed(&self) -> Amount {
        let settled = self.0.settled.get();
        self.0.promised.get() - settled
    }

    /// Promises `amount` if that leaves the claim's floor. It must be settled later.
    pub(crate) fn take(&self, amount: Amount, claim: Claim) -> bool {
        let gate = self.gate(claim);
        let is_limited = gate.is_limited.load(SeqCst);
        let ceiling = gate.ceiling.get();
        let left = ceiling - self.0.promised.get();
        if !is_limited || left.covers(amount) {
            if ceiling.covers(self.0.promised.add(amount)) || !is_limited {
                return true;
            }
            // Another core came first.
            self.settle(amount);
        }
        // One huge batch must not shut the small ones out.
        if !left.covers(gate.slack.get()) {
            self.close(claim);
        }
        false
    }

    pub(crate) fn promise(&self, amount: Amount) {
        self.0.promised.add(amount);
    }

    pub(crate) fn settle(&self, amount: Amount) {
        self.0.settled.add(amount);
    }

    pub(crate) fn close(&self, claim: Claim) {
        if !self.gate(claim).is_closed.swap(true, SeqCst) && claim == Claim::Produce {
            tracing::warn!(
                "the disk is nearly out of space or inodes, so writes are refused: delete topics \
                 or records, shorten retention, or enlarge it"
            );
        }
    }

    /// Sets the limits by what `available` finds now. One thread at a time may call it.
    pub fn measure(&self, available: impl FnOnce() -> Amount, limit: impl Fn(Claim) -> Limit) {
        let settled = self.0.settled.get();
        let reach = settled + available();
        for claim in Claim::ALL {
            let (gate, Limit { floor, slack, may_resume }) = (self.gate(claim), limit(claim));
            gate.ceiling.set(reach - floor);
            gate.slack.set(slack);
            gate.is_limited.store(true, SeqCst);
            let needed = self.0.promised.get() + floor;
            if !reach.covers(needed) {
                self.close(claim);
            } else if may_resume
                && reach.covers(needed + slack + slack)
                && gate.is_closed.swap(false, SeqCst)
                && claim == Claim::Produce
            {
                tracing::info!("the disk has room again, so writes resume");
            }
        }
    }

    /// Whether some write waits for space.
    pub fn is_stalled(&self) -> bool {
        self.0.stalled.load(SeqCst) > 0
    }

    /// Also tells whether it is the only one.
    pub(crate) fn stall(&self) -> (Stall, bool) {
        (Stall(self.clone()), self.0.stalled.fetch_add(1, SeqCst) == 0)
    }

    fn abandoned(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.0.abandoned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes in `directory` fail with [`crate::Abandoned`] where they would have waited for space.
    pub fn abandon(&self, directory: PathBuf) {
        self.abandoned().insert(directory);
    }

    /// No write in an abandoned directory is left.
    pub fn forget(&self, directory: &Path) {
        self.abandoned().remove(directory);
    }

    pub(crate) fn is_abandoned(&self, path: &Path) -> bool {
        let abandoned = self.abandoned();
        path.ancestors().any(|directory| abandoned.contains(directory))
    }
}
