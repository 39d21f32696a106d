//! A store's limits.

use std::time::Duration;

use millrace_space::Space;

/// The limits of one core's [`crate::Store`].
#[derive(Clone, Debug)]
pub struct Config {
    /// Cached and not yet written records. When it is spent, appends wait.
    pub cache_bytes: usize,
    /// A log with this much pending skips the journal, so that it is written only once.
    pub bypass_bytes: u64,
    /// Journalled records go to their segment once this many have gathered. Small, steady writes
    /// delay commits less than rare, large ones.
    pub write_behind_bytes: u64,
    /// A commit takes no further log once it holds this much.
    pub commit_bytes: usize,
    /// The first journal file is small, so that a start is quick. Each next one is four times larger.
    pub first_journal_bytes: u64,
    /// The size at which journal files stop growing.
    pub journal_file_bytes: u64,
    /// What a restart may have to read. Checkpoints start when the journal, or the records past
    /// their checkpoints, exceed it; appends wait at twice as much.
    pub replay_bytes: u64,
    /// How far that limit rises for a store with many logs, whose checkpoints would otherwise be
    /// too small to be worth their syncs.
    pub crowded_replay_bytes: u64,
    /// How long a record may go without a checkpoint, so that an idle log pins no journal.
    pub checkpoint_age: Duration,
    /// Open segment files, each with its index. The least recently used is closed first.
    pub open_files: usize,
    /// Bypasses in flight, and the most checkpoints.
    /// Each holds up to 1 MiB of write buffers.
    pub write_jobs: usize,
    /// What a compaction borrows from the cache to remember keys. More keys take more passes.
    pub key_table_bytes: usize,
    /// A log's aborted transactions leave memory and the checkpoint in files of this many.
    pub aborts_per_file: usize,
    /// The disk's free space, which all cores share.
    pub space: Space,
}

impl Config {
    /// The tuned limits for a cache of the given size.
    pub fn new(cache_bytes: usize) -> Self {
        let replay_bytes = (cache_bytes as u64 / 2).min(96 << 20);
        Self {
            cache_bytes,
            bypass_bytes: 128 << 10,
            write_behind_bytes: 256 << 10,
            commit_bytes: 1 << 20,
            first_journal_bytes: 1 << 20,
            journal_file_bytes: journal_file_bytes(replay_bytes),
            replay_bytes,
            crowded_replay_bytes: cache_bytes as u64 / 4 * 3,
            checkpoint_age: Duration::from_secs(30),
            open_files: 512,
            write_jobs: 8,
            key_table_bytes: (cache_bytes / 8).min(64 << 20),
            aborts_per_file: crate::aborts::PER_FILE,
            space: Space::default(),
        }
    }

    /// For a core whose share of the disk is `disk_bytes`. Its journal files then take about a
    /// fortieth of that, and it owes the segments no more than a thirtieth.
    pub fn on_disk(self, space: Space, disk_bytes: u64) -> Self {
        let most = (disk_bytes / 64).max(1 << 20);
        let replay_bytes = self.replay_bytes.min(most);
        Self {
            replay_bytes,
            crowded_replay_bytes: self.crowded_replay_bytes.min(most),
            journal_file_bytes: journal_file_bytes(replay_bytes),
            space,
            ..self
        }
    }

    /// Logs that a start recovers at once, so that they can share their syncs. Each may hold 2 MiB.
    pub(crate) fn open_jobs(&self) -> usize {
        (self.cache_bytes >> 21).min(self.open_files / 2).min(256).max(self.write_jobs)
    }
}

fn journal_file_bytes(replay_bytes: u64) -> u64 {
    crate::disk::block_floor(replay_bytes / 4).clamp(1 << 20, 16 << 20)
}
