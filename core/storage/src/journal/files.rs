//! Making and recycling journal files.
//!
//! A file is only ever named `.journal` while its header is synced, so a bad header is damage.

use super::format::Identity;
use crate::disk::{PIECE, block_ceiling, block_floor, write_padded};
use crate::layout::{JOURNAL, SPARE};
use crate::{BLOCK, Disk, Layout, StorageError, envelope, roster};

/// A write that includes its sync saves a trip through the reactor. But the kernel then finishes it
/// on whichever CPU the device interrupts, where it may wait for another program's turn to end.
/// A large commit says that the machine is busy enough for that to matter more.
const SEPARATE_SYNC_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct JournalFile<F> {
    pub number: u64,
    pub identity: Identity,
    file: F,
    /// The same file, opened so that a write may include its sync.
    through: F,
    pub bytes: u64,
}

impl<F> JournalFile<F> {
    /// The handle for a commit of this size.
    pub(crate) fn for_commit(&self, bytes: usize) -> &F {
        if bytes < SEPARATE_SYNC_BYTES { &self.through } else { &self.file }
    }
}

#[derive(Debug)]
pub(crate) struct Preparation {
    pub number: u64,
    pub salt: u64,
    pub spare: Option<u64>,
    pub bytes: u64,
    /// The size of recent commits.
    pub commit_bytes: u64,
}

impl Preparation {
    /// What it adds to the disk. Only the first few spares are smaller than they will be made.
    pub(crate) fn growth(&self) -> u64 {
        if self.spare.is_some() { 0 } else { self.bytes }
    }

    pub(crate) async fn run<D: Disk>(
        self,
        disk: &D,
        layout: &Layout,
    ) -> Result<JournalFile<D::File>, StorageError> {
        let Self { number, salt, spare, bytes, commit_bytes } = self;
        let path = layout.journal(spare.unwrap_or(number), SPARE);
        let file = roster::create(disk, &path).await?;
        let mut filled = block_floor(disk.size(&file).await?).max(BLOCK as u64);
        let identity = Identity { number, salt, bytes: bytes.max(filled) };
        write_padded(disk, &file, 0, &envelope::seal(&identity)).await?;

        // Syncing over blocks that were written before needs no file system metadata, and is faster.
        // A commit may wait for one step, so steps are no larger than it takes to stay ahead.
        let step = block_ceiling((4 * commit_bytes).clamp(PIECE as u64 / 8, PIECE as u64));
        while filled < bytes {
            let length = (bytes - filled).min(step);
            let mut zeros = disk.buffer(length as usize);
            zeros.as_mut().fill(0);
            disk.write(&file, filled, zeros).await?;
            filled += length;
        }
        disk.sync(&file).await?;
        drop(file);
        disk.rename(&path, &layout.journal(number, JOURNAL)).await?;
        disk.sync_directory(&layout.journals()).await?;
        roster::enter(disk, &layout.journal_entry(number)).await?;
        let path = layout.journal(number, JOURNAL);
        let (file, through) = (disk.open(&path).await?, disk.open_for_commits(&path).await?);
        Ok(JournalFile { number, identity, file, through, bytes: filled })
    }
}

/// Turns journal files into spares, which recovery does not read.
pub(crate) async fn retire<D: Disk>(
    disk: &D,
    layout: &Layout,
    numbers: &[u64],
) -> Result<(), StorageError> {
    for &number in numbers {
        roster::strike(disk, &layout.journal_entry(number)).await?;
        // One that was deleted meanwhile is no loss now.
        let (live, spare) = (layout.journal(number, JOURNAL), layout.journal(number, SPARE));
        roster::if_found(disk.rename(&live, &spare).await)?;
    }
    roster::if_found(disk.sync_directory(&layout.journals()).await)?;
    Ok(())
}
