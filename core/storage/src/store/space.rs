//! Counting what the store has yet to write against the disk, and deleting from a disk so full that
//! writes wait.

use millrace_space::{Amount, Claim};

use super::{Entry, Phase, Store};
use crate::aborts::Spilled;
use crate::{BLOCK, Config, Disk, LogId, LogState};

const fn blocks(count: u64, files: u64) -> Amount {
    Amount { bytes: count * BLOCK as u64, files }
}

/// A directory, its entry in the roster, two checkpoint files and a segment.
const NEW_LOG: Amount = blocks(3, 5);
/// The padded last block, and a copy of it in each checkpoint file.
const CHECKPOINT: Amount = blocks(3, 0);
/// The padded last block, an index and the next segment.
const ROLL: Amount = blocks(2, 2);

impl<S: LogState> Entry<S> {
    /// What its next checkpoint will have added to the disk. Indexes and producer state grow too
    /// slowly to count: the next measurement sees them.
    pub(super) fn reckon(&self, config: &Config) -> Amount {
        let (bytes, rolls, is_new) = self.log.backlog();
        let mut files = Amount { bytes: bytes + rolls * ROLL.bytes, files: rolls * ROLL.files };
        if let spills @ 1.. = self.log.contents.aborts.due_files(config.aborts_per_file) as u64 {
            let bytes = spills * Spilled::most_bytes(config.aborts_per_file);
            files = files + Amount { bytes, files: spills };
        }
        match self.log.bytes_past_checkpoint() {
            0 => files,
            _ if is_new => files + CHECKPOINT + NEW_LOG,
            _ => files + CHECKPOINT,
        }
    }
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// Whether the disk can take an append of this size. Unlike room, space is not worth waiting for.
    pub fn has_space(&mut self, bytes: usize, claim: Claim) -> bool {
        self.account.admits(Amount::of_bytes(bytes as u64) + NEW_LOG + CHECKPOINT + ROLL, claim)
    }

    /// Whether every append of this kind is refused.
    pub fn is_full(&self, claim: Claim) -> bool {
        self.config.space.refuses(claim)
    }

    /// A write that waits for space must not hold up the removal that would make some.
    pub(super) fn abandon_writes(&self, id: LogId) {
        if self.logs.get(&id).is_some_and(|entry| entry.busy || entry.loads > 0) {
            self.config.space.abandon(self.layout.log(id).path);
        }
    }

    pub(super) fn handle_abandoned(&mut self, id: LogId, pin: Option<u64>) {
        let entry = self.logs.get_mut(&id).expect("a busy log stays");
        assert_eq!(entry.phase, Phase::Removing, "only a doomed log's writes are abandoned");
        entry.busy = false;
        if let Some(pin) = pin {
            self.pins.remove(&pin);
        }
        self.attend(id);
    }

    pub(super) fn write_off(&mut self, id: LogId, entry: &mut Entry<S>) {
        self.account.revise(&mut entry.debt, Amount::NONE);
        if entry.phase == Phase::Removing {
            self.config.space.forget(&self.layout.log(id).path);
        }
    }
}
