//! The bytes of a journal file: a header block, then commits, each padded to whole blocks.

use std::fmt;

use millrace_protocol::Crc32c;
use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::LogId;
use crate::envelope::Stored;

/// The header block. Mixing it into every checksum voids what a recycled file held before, and the
/// random salt keeps a client from planting a commit inside a record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub number: u64,
    pub salt: u64,
    /// The size that the file was given. A shorter one was cut.
    pub bytes: u64,
}

impl Stored for Identity {
    const MAGIC: [u8; 4] = *b"MRjn";
}

/// The logs of a commit, by their ids modulo 256. So it may hold others too.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct LogSet([u8; 32]);

impl LogSet {
    pub(crate) const ALL: Self = Self([u8::MAX; 32]);

    pub(crate) fn of(logs: &[LogId]) -> Self {
        let mut set = Self::default();
        logs.iter().for_each(|id| set.0[usize::from(id.0 as u8 / 8)] |= 1 << (id.0 % 8));
        set
    }

    pub(crate) fn may_hold(&self, id: LogId) -> bool {
        self.0[usize::from(id.0 as u8 / 8)] & 1 << (id.0 % 8) != 0
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for (at, byte) in set.0.iter_mut().enumerate() {
            *byte = u8::from_str_radix(text.get(2 * at..2 * at + 2)?, 16).ok()?;
        }
        Some(set)
    }
}

impl fmt::Display for LogSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// A commit in one of the journal files, as the next one describes it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Place {
    pub file: U64,
    /// Where it ends.
    pub byte: U64,
    pub start: U64,
    /// Should it be damaged, only these have lost anything.
    pub logs: LogSet,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct CommitHeader {
    /// The salt plus the commit's position, which tells a broken commit from no commit.
    pub tag: U64,
    /// The bytes of the records that follow.
    pub length: U32,
    pub checksum: U32,
    /// Where the commit before it ended. Without this, damage at the end of a full file would pass
    /// for a torn write.
    pub follows: Place,
}

/// Says that the bytes after it belong at a place in a segment file.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct RecordHeader {
    pub log: U64,
    pub generation: U64,
    /// The log's durable offset at the time. Losing anything before it is damage, not a torn write.
    pub durable: I64,
    pub segment: I64,
    pub byte: U32,
    pub length: U32,
}

pub(crate) const COMMIT_HEADER_BYTES: usize = size_of::<CommitHeader>();
pub(crate) const RECORD_HEADER_BYTES: usize = size_of::<RecordHeader>();

impl Identity {
    pub(crate) fn tag(&self, position: u64) -> u64 {
        self.salt.wrapping_add(position)
    }

    pub(crate) fn checksum(&self, position: u64, follows: Place, records: &[u8]) -> u32 {
        let mut crc = Crc32c::new();
        crc.update(
            [self.number, self.salt, position, records.len() as u64].map(U64::new).as_bytes(),
        );
        crc.update(follows.as_bytes());
        crc.update(records);
        crc.finish()
    }

    /// Completes a commit whose `length` bytes of records are in place after the header's room.
    pub(crate) fn seal(&self, position: u64, follows: Place, commit: &mut [u8], length: usize) {
        let (header, rest) = commit.split_at_mut(COMMIT_HEADER_BYTES);
        let (records, padding) = rest.split_at_mut(length);
        padding.fill(0);
        let sealed = CommitHeader {
            tag: self.tag(position).into(),
            length: u32::try_from(length).expect("commits are bounded").into(),
            checksum: self.checksum(position, follows, records).into(),
            follows,
        };
        header.copy_from_slice(sealed.as_bytes());
    }
}
