//! A log's checkpoint: the point up to which its segments are synced and need no journal.
//!
//! Two files take turns, so a torn write leaves the previous checkpoint whole.

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};

use crate::contents::Contents;
use crate::disk::write_padded;
use crate::envelope::{self, Stored};
use crate::layout::LogDirectory;
use crate::scan::read_around_faults;
use crate::{Disk, LogState, StorageError, aborts, roster};

/// The version of one with aborts or markers' horizons. An earlier build then refuses the log, where
/// it would otherwise take the checkpoint for torn and rebuild it without them.
const WITH_TRANSACTIONS: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub sequence: u64,
    pub contents: Contents,
    /// The active segment's partial last block. The next append rewrites that block, and a crash
    /// may tear it, so its bytes are kept here too.
    #[serde(with = "serde_bytes")]
    pub tail: Vec<u8>,
    /// The encoded [`crate::LogState`].
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
    /// Whatever the files hold past this checkpoint is condemned, and may not be gone yet.
    pub cutting: bool,
}

/// After its log's id, so that a write that went to the wrong log counts as damage.
impl<C: Borrow<Checkpoint>> Stored for (u64, C) {
    const MAGIC: [u8; 4] = *b"MRcp";
    const NEWEST: u32 = WITH_TRANSACTIONS;
}

impl Stored for (u64, &Checkpoint, &aborts::List) {
    const MAGIC: [u8; 4] = <(u64, Checkpoint)>::MAGIC;
}

/// What a log's two checkpoint files hold.
pub(crate) struct Slots {
    pub newest: Option<Checkpoint>,
    /// Falling back to the other file, should the newest be damaged later, would undo or repeat a
    /// cut, or undo a deletion.
    pub other_is_unsafe: bool,
}

impl Checkpoint {
    /// The checkpoint of a log that has never held a record.
    pub(crate) fn first(state: Vec<u8>) -> Self {
        let contents = Contents::empty(millrace_protocol::Offset(0));
        Self { sequence: 0, contents, tail: Vec::new(), state, cutting: false }
    }

    /// `None` unless `data` is a whole checkpoint of this log.
    pub(crate) fn decode(
        data: &[u8],
        directory: &LogDirectory,
        slot: u64,
    ) -> Result<Option<Self>, StorageError> {
        let stored = envelope::unseal_first::<(u64, Self)>(data, &directory.checkpoint(slot))?;
        let own = stored.filter(|((id, _), _)| *id == directory.id.0);
        Ok(own.and_then(|((_, mut checkpoint), rest)| {
            if !rest.is_empty() {
                (checkpoint.contents.aborts, _) = envelope::decode(rest)?;
            }
            Some(checkpoint)
        }))
    }

    fn encode(&self, directory: &LogDirectory) -> Vec<u8> {
        let (id, Contents { aborts, history, .. }) = (directory.id.0, &self.contents);
        match history.last_horizon() {
            _ if !aborts.is_empty() => envelope::seal_as(&(id, self, aborts), WITH_TRANSACTIONS),
            Some(_) => envelope::seal_as(&(id, self), WITH_TRANSACTIONS),
            None => envelope::seal(&(id, self)),
        }
    }

    pub(crate) fn state<S: LogState>(&self, directory: &LogDirectory) -> Result<S, StorageError> {
        S::decode(&self.state).ok_or_else(|| StorageError::NewerFormat {
            path: directory.checkpoint(self.sequence % 2),
            version: self.state.first().copied().unwrap_or(0).into(),
        })
    }

    /// Writes this checkpoint over the older file, durably.
    pub(crate) async fn save<D: Disk>(
        &self,
        disk: &D,
        directory: &LogDirectory,
    ) -> Result<(), StorageError> {
        let path = directory.checkpoint(self.sequence % 2);
        let file = match roster::if_found(disk.open(&path).await)? {
            Some(file) => file,
            None => {
                let file = disk.create(&path).await?;
                disk.sync_directory(&directory.path).await?;
                file
            }
        };
        write_padded(disk, &file, 0, &self.encode(directory)).await?;
        disk.sync(&file).await?;
        if self.sequence == 0 {
            roster::enter(disk, &directory.entry()).await?;
        }
        Ok(())
    }

    pub(crate) async fn save_next<D: Disk>(
        &mut self,
        disk: &D,
        directory: &LogDirectory,
    ) -> Result<(), StorageError> {
        self.sequence += 1;
        self.save(disk, directory).await
    }
}

/// Not synced.
pub(crate) async fn create_directory<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
) -> Result<(), StorageError> {
    if roster::if_found(disk.create_directory(&directory.path).await)?.is_none() {
        roster::revive(disk, directory.parent()).await?;
        disk.create_directory(&directory.path).await?;
    }
    Ok(())
}

/// Reads both files, making the directory and the files if they are missing. All of it is synced:
/// a killed process may have left them visible but not durable.
pub(crate) async fn open_slots<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
) -> Result<Slots, StorageError> {
    let mut found = Vec::new();
    for slot in 0..2 {
        let path = directory.checkpoint(slot);
        let file = match roster::if_found(disk.open(&path).await)? {
            Some(file) => file,
            None => {
                if slot == 0 {
                    create_directory(disk, directory).await?;
                }
                disk.create(&path).await?
            }
        };
        let (data, _) = read_around_faults(disk, &file).await?;
        if !data.is_empty() {
            disk.sync(&file).await?;
        }
        found.extend(Checkpoint::decode(&data, directory, slot)?);
    }
    disk.sync_directory(&directory.path).await?;
    disk.sync_directory(directory.parent()).await?;

    found.sort_by_key(|checkpoint| checkpoint.sequence);
    let newest = found.pop();
    let start = newest.as_ref().map(|newest| newest.contents.start);
    let is_unsafe = |other: &Checkpoint| other.cutting || Some(other.contents.start) != start;
    Ok(Slots { newest, other_is_unsafe: found.iter().any(is_unsafe) })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use millrace_protocol::Offset;

    use super::*;
    use crate::compaction::Passed;
    use crate::{Layout, LogId};

    #[test]
    fn only_what_an_earlier_build_would_misread_has_the_second_version() {
        let directory = Layout::new(Path::new("/")).log(LogId(1));
        for (horizon, version) in [(None, 1), (Some(5), 2)] {
            let (mut checkpoint, cleaned) = (Checkpoint::first(Vec::new()), Offset(0));
            let purged = Default::default();
            let passed = Passed { cleaned, purged, has_new_tombstones: true, horizon };
            checkpoint.contents.history.note_pass(passed);
            let stored = checkpoint.encode(&directory);
            assert_eq!(stored[4..8], [version, 0, 0, 0]);
            let decoded = Checkpoint::decode(&stored, &directory, 0).unwrap().unwrap();
            assert_eq!(decoded.contents.history.last_horizon(), horizon);
        }
    }
}
