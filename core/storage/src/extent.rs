//! A cold read, which any core can carry out.

use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use millrace_protocol::Offset;

use crate::disk::{block_ceiling, block_floor};
use crate::scan::Continuity;
use crate::{Disk, ReadLimit, StorageError};

/// A stretch of a segment file that starts and ends on batch boundaries.
#[derive(Debug)]
pub struct Extent<F> {
    pub(crate) file: F,
    pub(crate) path: PathBuf,
    pub(crate) range: Range<u64>,
    /// The offset at the start of `range`.
    pub(crate) base: Offset,
    pub(crate) from: Offset,
    pub(crate) limit: ReadLimit,
}

impl<F> Extent<F> {
    /// The memory that reading takes.
    pub fn buffer_bytes(&self) -> usize {
        (block_ceiling(self.range.end) - block_floor(self.range.start)) as usize
    }

    /// The most that [`Extent::read`] returns, unless its first batch alone is over the limit.
    pub fn expected_bytes(&self) -> usize {
        ((self.range.end - self.range.start) as usize).min(self.limit.bytes.max(1))
    }

    /// The wanted batches, as a slice of the read buffer. Damage is never returned: the result
    /// stops before it, or is an error if the first wanted batch is hit.
    pub async fn read<D: Disk<File = F>>(&self, disk: &D) -> Result<Bytes, StorageError> {
        let at = block_floor(self.range.start);
        let buffer = disk.read(&self.file, at, self.buffer_bytes()).await?;
        let within = |position: u64| ((position - at) as usize).min(buffer.len());
        let data = buffer.slice(within(self.range.start)..within(self.range.end));

        let (mut continuity, mut checked) = (Continuity::starting_at(self.base), 0);
        let headers = std::iter::from_fn(|| {
            continuity.check(&data[checked..]).inspect(|header| checked += header.size())
        });
        let part = self.limit.select(headers, self.from, 0);
        if continuity.next() <= self.from {
            let (offset, byte) = (continuity.next(), self.range.start + checked as u64);
            let detail = format!("no valid batch at offset {offset}, byte {byte}");
            return Err(StorageError::damaged(&self.path, detail));
        }
        Ok(data.slice(part))
    }
}
