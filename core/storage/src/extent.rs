//! A cold read, which any core can carry out.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use millrace_protocol::Offset;

use crate::disk::{block_ceiling, block_floor};
use crate::layout::Name;
use crate::scan::{Continuity, EpochStarts, read_stored, unreadable};
use crate::{Disk, LogId, ReadLimit, StorageError};

/// A segment, as it was when a read began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub log: LogId,
    pub generation: u64,
    pub segment: Name,
}

/// What a cold read met, for [`Store::report`](crate::Store::report) on the core that has the log.
#[derive(Clone, Debug)]
pub struct Damage {
    pub(crate) place: Origin,
    pub(crate) error: StorageError,
}

/// Names bytes of a segment. They never change, so a copy of them is good for as long as it is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stretch {
    origin: Origin,
    range: Range<u64>,
}

impl Stretch {
    /// The memory that reading takes.
    pub fn buffer_bytes(&self) -> usize {
        (block_ceiling(self.range.end) - block_floor(self.range.start)) as usize
    }

    /// Its blocks, unchecked.
    pub async fn read<D: Disk>(&self, disk: &D, file: &D::File) -> io::Result<Bytes> {
        read_stored(disk, file, block_floor(self.range.start), self.buffer_bytes()).await
    }
}

/// A stretch of a segment file that starts and ends on batch boundaries.
#[derive(Debug)]
pub struct Extent<F> {
    pub(crate) file: F,
    pub(crate) path: PathBuf,
    pub(crate) range: Range<u64>,
    /// Where the next extent of the same reader will end, if it lies in the same file.
    pub(crate) next_end: Option<u64>,
    /// The offset at the start of `range`.
    pub(crate) base: Offset,
    pub(crate) from: Offset,
    pub(crate) limit: ReadLimit,
    pub(crate) origin: Origin,
    pub(crate) segment_end: Offset,
    pub(crate) epochs: EpochStarts,
}

impl<F> Extent<F> {
    pub fn file(&self) -> &F {
        &self.file
    }

    pub fn stretch(&self) -> Stretch {
        Stretch { origin: self.origin, range: self.range.clone() }
    }

    /// What a reader that takes all of this will ask for next.
    pub fn following(&self) -> Option<Stretch> {
        Some(Stretch { origin: self.origin, range: self.range.end..self.next_end? })
    }

    /// For a reader whose next limit is likely to be another.
    pub fn forget_following(&mut self) {
        self.next_end = None;
    }

    /// The memory that reading takes.
    pub fn buffer_bytes(&self) -> usize {
        self.stretch().buffer_bytes()
    }

    /// The most that [`Extent::read`] returns, unless its first batch alone is over the limit.
    pub fn expected_bytes(&self) -> usize {
        ((self.range.end - self.range.start) as usize).min(self.limit.bytes.max(1))
    }

    /// The damage, if any, that the result of [`Extent::read`] shows.
    pub fn damage<T>(&self, result: &Result<T, StorageError>) -> Option<Damage> {
        let error = result.as_ref().err().filter(|error| error.is_damage())?;
        Some(Damage { place: self.origin, error: error.clone() })
    }

    /// The wanted batches, as a slice of the read buffer. Damage is never returned: the result
    /// stops before it, or is an error if the first wanted batch is hit.
    pub async fn read<D: Disk<File = F>>(&self, disk: &D) -> Result<Bytes, StorageError> {
        self.check(&self.stretch().read(disk, &self.file).await?)
    }

    /// The same, from what was read for its [`Stretch`].
    pub fn check(&self, buffer: &Bytes) -> Result<Bytes, StorageError> {
        let at = block_floor(self.range.start);
        let within = |position: u64| ((position - at) as usize).min(buffer.len());
        let data = buffer.slice(within(self.range.start)..within(self.range.end));

        let mut continuity = Continuity::starting_at(self.base).expecting(self.epochs.clone());
        let mut checked = 0;
        let headers = std::iter::from_fn(|| {
            continuity.check(&data[checked..]).inspect(|header| checked += header.size())
        });
        let part = self.limit.select(headers, self.from, 0);
        if continuity.next() <= self.from {
            let byte = self.range.start + checked as u64;
            return Err(unreadable(&self.path, continuity.next()..self.segment_end, byte));
        }
        Ok(data.slice(part))
    }
}
