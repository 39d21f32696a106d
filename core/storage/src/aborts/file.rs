//! One file of aborted transactions.

use std::borrow::Borrow;
use std::ops::Range;
use std::path::PathBuf;

use millrace_protocol::Offset;
use millrace_protocol::batch::Aborted;
use serde::{Deserialize, Serialize};

use crate::disk::{block_ceiling, write_padded};
use crate::envelope::{self, Stored};
use crate::layout::{ABORTS, LogDirectory, Name};
use crate::scan::read_around_faults;
use crate::segment::MISSING;
use crate::{Disk, StorageError, roster};

/// What a checkpoint knows of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spilled {
    /// The offsets of its first and last markers.
    pub first: Offset,
    pub last: Offset,
    /// Where the oldest of its transactions begins.
    oldest: Offset,
    /// The log's, so that a repair writes beside the files that it reads.
    generation: u64,
}

/// With its log's id and its own description, so that one in the wrong place counts as damage.
#[derive(Serialize, Deserialize)]
struct Body<L> {
    log: u64,
    file: Spilled,
    list: L,
}

impl<L: Borrow<[Aborted]>> Stored for Body<L> {
    const MAGIC: [u8; 4] = *b"MRab";
}

impl Spilled {
    /// The most that a file of `count` transactions takes. A number is at most nine bytes.
    pub(crate) fn most_bytes(count: usize) -> u64 {
        block_ceiling((count as u64 + 3) * 3 * 9)
    }

    pub(crate) fn name(&self) -> Name {
        Name { base: self.first, edition: self.generation }
    }

    pub(crate) fn path(&self, directory: &LogDirectory) -> PathBuf {
        directory.file(self.name(), ABORTS)
    }

    /// The offsets from the start of its oldest transaction to its last marker.
    pub(crate) fn offsets(&self) -> Range<Offset> {
        self.oldest..Offset(self.last.0.saturating_add(1))
    }

    pub(crate) fn overlaps(&self, offsets: &Range<Offset>) -> bool {
        self.last >= offsets.start && self.oldest < offsets.end
    }

    pub(crate) fn missing(&self, directory: &LogDirectory) -> StorageError {
        self.damage(directory, MISSING)
    }

    fn damage(&self, directory: &LogDirectory, problem: &str) -> StorageError {
        let Self { first, last, .. } = self;
        let detail = format!("{problem}; it lists the aborts from offset {first} to {last}");
        StorageError::damaged(self.path(directory), detail)
    }

    pub(crate) async fn read<D: Disk>(
        &self,
        disk: &D,
        directory: &LogDirectory,
    ) -> Result<Vec<Aborted>, StorageError> {
        let path = self.path(directory);
        let file = roster::if_found(disk.open(&path).await)?;
        let file = file.ok_or_else(|| self.missing(directory))?;
        let (data, _) = read_around_faults(disk, &file).await?;
        let body = envelope::unseal::<Body<Vec<Aborted>>>(&data, &path)?;
        let body = body.filter(|body| (body.log, body.file) == (directory.id.0, *self));
        body.map(|body| body.list).ok_or_else(|| self.damage(directory, "the file is invalid"))
    }
}

/// A file that is yet to be written.
#[derive(Debug)]
pub(crate) struct Spill {
    pub file: Spilled,
    list: Vec<Aborted>,
}

impl Spill {
    /// `list` is not empty.
    pub(super) fn of(list: &[Aborted], generation: u64) -> Self {
        let (first, last) = (list[0].marker, list[list.len() - 1].marker);
        let oldest = list.iter().map(|aborted| aborted.first).fold(first, Offset::min);
        Self { file: Spilled { first, last, oldest, generation }, list: list.to_vec() }
    }

    /// The directory must be synced too, before a checkpoint lists the file.
    pub(crate) async fn write<D: Disk>(
        &self,
        disk: &D,
        directory: &LogDirectory,
    ) -> Result<(), StorageError> {
        let body = Body { log: directory.id.0, file: self.file, list: &self.list[..] };
        let file = disk.create(&self.file.path(directory)).await?;
        write_padded(disk, &file, 0, &envelope::seal(&body)).await?;
        Ok(disk.sync(&file).await?)
    }
}
