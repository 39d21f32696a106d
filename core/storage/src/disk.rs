//! What storage needs from a file system.

use std::fmt::Debug;
use std::io;
use std::path::Path;

use bytes::Bytes;

use crate::scan::read_stored;

/// Every read and write starts and ends on a multiple of this, as direct I/O demands.
pub const BLOCK: usize = 4096;

/// The most that one read or write of a longer transfer moves. A commit that queues behind it in
/// the device waits for about a millisecond. Tests use less, so that their transfers split too.
pub(crate) const PIECE: usize = if cfg!(test) { 16 << 10 } else { 512 << 10 };

/// A file system. Nothing is durable until synced, and errors name their path. An operation that
/// finds the disk full waits for space, unless its directory is abandoned.
#[allow(async_fn_in_trait, reason = "a disk's futures never leave their core")]
pub trait Disk: Clone + 'static {
    /// An open file, which another core may read through its own `Disk`.
    type File: Clone + Debug + Send + 'static;
    /// Memory aligned for [`Disk::write`].
    type Buffer: AsMut<[u8]> + 'static;

    /// A buffer whose contents are arbitrary.
    fn buffer(&self, length: usize) -> Self::Buffer;

    async fn open(&self, path: &Path) -> io::Result<Self::File>;
    /// Opens a file, first making an empty one if there is none.
    async fn create(&self, path: &Path) -> io::Result<Self::File>;
    /// Opens a file that will be synced after every write. A disk may do both in one step.
    async fn open_for_commits(&self, path: &Path) -> io::Result<Self::File> {
        self.open(path).await
    }
    async fn size(&self, file: &Self::File) -> io::Result<u64>;
    /// The size of the file that has this name now. It is for files that were in use a moment ago,
    /// or whose neighbours were, so a disk may look without leaving its core.
    async fn size_at(&self, path: &Path) -> io::Result<u64> {
        self.size(&self.open(path).await?).await
    }
    /// Returns less than `length` only at the end of the file.
    async fn read(&self, file: &Self::File, at: u64, length: usize) -> io::Result<Bytes>;
    async fn write(&self, file: &Self::File, at: u64, buffer: Self::Buffer) -> io::Result<()>;
    async fn truncate(&self, file: &Self::File, size: u64) -> io::Result<()>;
    async fn sync(&self, file: &Self::File) -> io::Result<()>;

    /// The names in a directory, sorted.
    async fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    /// Succeeds if the directory exists already.
    async fn create_directory(&self, directory: &Path) -> io::Result<()>;
    /// Removes a directory with its files. Succeeds if there is none.
    async fn remove_directory(&self, directory: &Path) -> io::Result<()>;
    async fn sync_directory(&self, directory: &Path) -> io::Result<()>;
    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    async fn remove(&self, path: &Path) -> io::Result<()>;

    /// Runs a long computation where it does not hold up the core.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        work()
    }
}

pub(crate) fn block_floor(position: u64) -> u64 {
    position - position % BLOCK as u64
}

pub(crate) fn block_ceiling(position: u64) -> u64 {
    position.next_multiple_of(BLOCK as u64)
}

/// Writes `data` at a block boundary, with zeros up to the next one.
pub(crate) async fn write_padded<D: Disk>(
    disk: &D,
    file: &D::File,
    at: u64,
    data: &[u8],
) -> io::Result<()> {
    let mut buffer = disk.buffer(data.len().next_multiple_of(BLOCK));
    let (filled, padding) = buffer.as_mut().split_at_mut(data.len());
    filled.copy_from_slice(data);
    padding.fill(0);
    disk.write(file, at, buffer).await
}

pub(crate) async fn remove_if_present<D: Disk>(disk: &D, path: &Path) -> io::Result<()> {
    match disk.remove(path).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// The partial last block of a file of `size` bytes.
pub(crate) async fn read_tail<D: Disk>(disk: &D, file: &D::File, size: u64) -> io::Result<Vec<u8>> {
    let length = size as usize % BLOCK;
    if length == 0 {
        return Ok(Vec::new());
    }
    let block = read_stored(disk, file, block_floor(size), BLOCK).await?;
    Ok(block.iter().copied().take(length).collect())
}
