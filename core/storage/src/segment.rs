//! A segment's summary, and the index file of a sealed one.

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use crate::disk::write_padded;
use crate::envelope::{self, Stored};
use crate::layout::{LogDirectory, Name};
use crate::scan::{Scanner, read_around_faults, unreadable};
use crate::{Disk, Index, StorageError, roster};

/// One file of consecutive batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub base: Offset,
    pub edition: u64,
    /// The offset after its last batch.
    pub next: Offset,
    /// The batches from here on have no records left.
    pub records_end: Offset,
    /// Its place among all the log's bytes, counted across segments as they were appended.
    pub start: u64,
    /// The bytes of its batches. The file is padded with zeros to a whole block.
    pub size: u64,
    pub max_timestamp: i64,
    /// By the broker's clock, soon after its first and its last append.
    pub first_seen: Option<i64>,
    pub last_seen: Option<i64>,
}

impl Segment {
    pub(crate) fn empty(name: impl Into<Name>, start: u64) -> Self {
        let Name { base, edition } = name.into();
        Self {
            base,
            edition,
            next: base,
            records_end: base,
            start,
            size: 0,
            max_timestamp: i64::MIN,
            first_seen: None,
            last_seen: None,
        }
    }

    pub(crate) fn name(&self) -> Name {
        Name { base: self.base, edition: self.edition }
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + self.size
    }

    /// The time that its age counts from: its records', unless they have none.
    pub(crate) fn latest_time(&self) -> Option<i64> {
        Some(self.max_timestamp).filter(|timestamp| *timestamp >= 0).or(self.last_seen)
    }

    /// Accounts for one more batch.
    pub(crate) fn push(&mut self, header: &BatchHeader, index: &mut Index) {
        assert_eq!(header.base_offset(), self.next, "offsets are consecutive");
        // A read may end at any entry, and should end with records.
        if self.records_end == self.next {
            index.note(self.next, self.size, self.max_timestamp);
        }
        self.next = header.next_offset();
        self.size += header.size() as u64;
        self.last_seen = None;
        if header.record_count() > 0 {
            self.records_end = self.next;
            self.max_timestamp = self.max_timestamp.max(header.max_timestamp());
        }
    }

    /// What an index must have been made for.
    fn shape(&self) -> (Offset, Offset, u64, i64) {
        (self.base, self.next, self.size, self.max_timestamp)
    }
}

#[derive(Serialize, Deserialize)]
struct IndexFile {
    /// An index left from a time when the segment was different is not used.
    shape: (Offset, Offset, u64, i64),
    index: Index,
}

impl Stored for IndexFile {
    const MAGIC: [u8; 4] = *b"MRix";
}

pub(crate) const MISSING: &str = "the file is missing";

pub(crate) fn incomplete(
    directory: &LogDirectory,
    segment: Segment,
    problem: &str,
) -> StorageError {
    let detail = format!("{problem}; it held offsets {} up to {}", segment.base, segment.next);
    StorageError::damaged(directory.segment(segment.name()), detail)
}

/// Opens a segment that must exist.
pub(crate) async fn open<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    segment: Segment,
) -> Result<D::File, StorageError> {
    let file = roster::if_found(disk.open(&directory.segment(segment.name())).await)?;
    file.ok_or_else(|| incomplete(directory, segment, MISSING))
}

/// Not synced: a lost index is rebuilt.
pub(crate) async fn save_index<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    segment: Segment,
    index: Index,
) -> Result<(), StorageError> {
    let file = disk.create(&directory.index(segment.name())).await?;
    let stored = IndexFile { shape: segment.shape(), index };
    Ok(write_padded(disk, &file, 0, &envelope::seal(&stored)).await?)
}

/// What an index file says: the offset and the byte at which its segment ends, and the index.
pub(crate) fn decode_index(
    data: &[u8],
    path: &std::path::Path,
) -> Result<Option<(Offset, u64, Index)>, StorageError> {
    let stored = envelope::unseal::<IndexFile>(data, path)?;
    Ok(stored.map(|IndexFile { shape: (_, next, size, _), index }| (next, size, index)))
}

/// A sealed segment's index, unless it is missing, damaged or outdated.
pub(crate) async fn read_index<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    segment: Segment,
) -> Result<Option<Index>, StorageError> {
    let path = directory.index(segment.name());
    let (data, _) = read_around_faults(disk, &disk.create(&path).await?).await?;
    let stored = envelope::unseal::<IndexFile>(&data, &path)?;
    Ok(stored.filter(|stored| stored.shape == segment.shape()).map(|stored| stored.index))
}

/// A sealed segment's index, rebuilt from the segment if it is missing or damaged.
pub(crate) async fn load_index<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    segment: Segment,
    file: &D::File,
) -> Result<Index, StorageError> {
    if let Some(index) = read_index(disk, directory, segment).await? {
        return Ok(index);
    }

    let (mut rebuilt, mut index) = (Segment::empty(segment.base, segment.start), Index::default());
    let mut scanner = Scanner::new(disk, file, 0, segment.base).await?;
    while rebuilt.size < segment.size {
        let Some(header) = scanner.next().await? else {
            let path = directory.segment(segment.name());
            return Err(unreadable(&path, rebuilt.next..segment.next, rebuilt.size));
        };
        rebuilt.push(&header, &mut index);
    }
    tracing::warn!("rebuilt the index {}", directory.index(segment.name()).display());
    save_index(disk, directory, segment, index.clone()).await?;
    Ok(index)
}

#[cfg(test)]
mod tests {
    use millrace_protocol::{LeaderEpoch, batch};

    use super::*;

    #[test]
    fn no_index_entry_follows_a_blank() {
        let (mut segment, mut index) = (Segment::empty(Offset(0), 0), Index::default());
        for base in 0..1000 {
            let blank = batch::blank(Offset(base)..Offset(base + 1), LeaderEpoch(0));
            segment.push(BatchHeader::view(&blank).unwrap(), &mut index);
        }
        assert_eq!(index.byte_before(Offset(999)), Some(0));
    }
}
