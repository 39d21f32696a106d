//! The fixed header of a batch: viewing it in place, checking it and stamping it.

use std::mem::offset_of;

use zerocopy::big_endian::{I16, I32, I64, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{BatchError, Compression};
use crate::{LeaderEpoch, Offset, crc32c};

/// The size of a [`BatchHeader`].
pub const HEADER_BYTES: usize = 61;

pub(super) const MAGIC: u8 = 2;
/// The base offset and the length, which the length does not count.
pub(super) const PREFIX_BYTES: usize = offset_of!(BatchHeader, leader_epoch);
/// Where the bytes that the CRC covers begin.
const CRC_START: usize = offset_of!(BatchHeader, attributes);

pub(super) const CODEC_MASK: u16 = 0x07;
const LOG_APPEND_TIME: u16 = 0x08;
pub(super) const TRANSACTIONAL: u16 = 0x10;
pub(super) const CONTROL: u16 = 0x20;

/// The first bytes of a batch. No method panics, whatever those bytes are.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub struct BatchHeader {
    pub(super) base_offset: I64,
    pub(super) length: I32,
    pub(super) leader_epoch: I32,
    pub(super) magic: u8,
    pub(super) crc: U32,
    pub(super) attributes: U16,
    pub(super) last_offset_delta: I32,
    pub(super) base_timestamp: I64,
    pub(super) max_timestamp: I64,
    pub(super) producer_id: I64,
    pub(super) producer_epoch: I16,
    pub(super) base_sequence: I32,
    pub(super) record_count: I32,
}

const _: () = assert!(size_of::<BatchHeader>() == HEADER_BYTES);

impl BatchHeader {
    /// Views the start of `bytes` as a header, checking only that there are enough of them.
    #[inline]
    pub fn view(bytes: &[u8]) -> Option<&Self> {
        Self::ref_from_prefix(bytes).ok().map(|(header, _)| header)
    }

    pub(super) fn view_mut(batch: &mut [u8]) -> &mut Self {
        Self::mut_from_prefix(batch).expect("a batch starts with a whole header").0
    }

    /// The first offset that the batch spans.
    #[inline]
    pub fn base_offset(&self) -> Offset {
        Offset(self.base_offset.get())
    }

    /// The offset after the last that the batch spans.
    #[inline]
    pub fn next_offset(&self) -> Offset {
        Offset(self.base_offset.get().wrapping_add(i64::from(self.last_offset_delta.get()) + 1))
    }

    /// The bytes of the whole batch, or 0 if the length field is negative.
    #[inline]
    pub fn size(&self) -> usize {
        usize::try_from(self.length.get()).map_or(0, |length| length + PREFIX_BYTES)
    }

    /// The epoch of the leader that appended the batch.
    #[inline]
    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(self.leader_epoch.get())
    }

    /// The latest timestamp, in milliseconds. A client's claim until the batch has been stamped.
    #[inline]
    pub fn max_timestamp(&self) -> i64 {
        self.max_timestamp.get()
    }

    /// Negative unless the producer is idempotent.
    #[inline]
    pub fn producer_id(&self) -> i64 {
        self.producer_id.get()
    }

    /// The producer's epoch, which fences its earlier incarnations.
    #[inline]
    pub fn producer_epoch(&self) -> i16 {
        self.producer_epoch.get()
    }

    /// The first record's sequence number, or -1 for none.
    #[inline]
    pub fn base_sequence(&self) -> i32 {
        self.base_sequence.get()
    }

    /// The last record's sequence number, or -1 for none. After `i32::MAX` comes 0.
    #[inline]
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            -1 => -1,
            base => base.wrapping_add(self.last_offset_delta.get()) & i32::MAX,
        }
    }

    /// How many records the batch holds: after compaction, fewer than the offsets that it spans.
    #[inline]
    pub fn record_count(&self) -> i32 {
        self.record_count.get()
    }

    /// Whether some of the offsets that it spans have no record.
    #[inline]
    pub fn is_compacted(&self) -> bool {
        self.record_count() <= self.last_offset_delta.get()
    }

    /// The codec of the records, or `None` for an unknown one.
    #[inline]
    pub fn compression(&self) -> Option<Compression> {
        Compression::from_id(self.codec_id())
    }

    /// Whether the batch is part of a transaction.
    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.attributes.get() & TRANSACTIONAL != 0
    }

    /// Whether the batch holds a marker written by a broker.
    #[inline]
    pub fn is_control(&self) -> bool {
        self.attributes.get() & CONTROL != 0
    }

    /// Whether [`Self::max_timestamp`] replaces every record's own timestamp.
    #[inline]
    pub fn is_log_append_time(&self) -> bool {
        self.attributes.get() & LOG_APPEND_TIME != 0
    }

    fn codec_id(&self) -> u8 {
        (self.attributes.get() & CODEC_MASK) as u8
    }

    pub(super) fn known_compression(&self) -> Result<Compression, BatchError> {
        self.compression().ok_or(BatchError::UnknownCompression { id: self.codec_id() })
    }

    #[inline]
    pub(super) fn record_offset(&self, delta: i32) -> Offset {
        Offset(self.base_offset.get().wrapping_add(delta.into()))
    }

    #[inline]
    pub(super) fn record_timestamp(&self, delta: i64) -> i64 {
        if self.is_log_append_time() {
            self.max_timestamp()
        } else {
            self.base_timestamp.get().wrapping_add(delta)
        }
    }
}

/// Checks that the first batch in `bytes` is whole and of format 2, and that its CRC is right.
pub fn verify(bytes: &[u8]) -> Result<&BatchHeader, BatchError> {
    let (header, batch) = first_batch(bytes)?;
    check_crc(header, batch)?;
    Ok(header)
}

/// The whole batches in `bytes`, unverified, up to the first that is partial or impossibly short.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = (&BatchHeader, &[u8])> {
    std::iter::from_fn(move || {
        let header = BatchHeader::view(bytes).filter(|header| header.size() >= HEADER_BYTES)?;
        Some((header, bytes.split_off(..header.size())?))
    })
}

#[inline]
pub(super) fn first_batch(bytes: &[u8]) -> Result<(&BatchHeader, &[u8]), BatchError> {
    // Older formats keep their magic in the same place, and can be shorter than this one's header.
    if let Some(&magic) = bytes.get(offset_of!(BatchHeader, magic))
        && magic != MAGIC
    {
        return Err(BatchError::WrongMagic { magic });
    }
    let truncated = |needed_bytes| BatchError::Truncated { needed_bytes, bytes: bytes.len() };
    let header = BatchHeader::view(bytes).ok_or(truncated(HEADER_BYTES))?;
    if header.size() < HEADER_BYTES {
        return Err(BatchError::ImpossibleLength { length: header.length.get() });
    }
    Ok((header, bytes.get(..header.size()).ok_or(truncated(header.size()))?))
}

#[inline]
pub(super) fn check_crc(header: &BatchHeader, batch: &[u8]) -> Result<(), BatchError> {
    let (stored, computed) = (header.crc.get(), crc32c(&batch[CRC_START..]));
    if stored == computed { Ok(()) } else { Err(BatchError::WrongCrc { stored, computed }) }
}

pub(super) fn write_crc(batch: &mut [u8]) {
    let size = BatchHeader::view_mut(batch).size();
    let crc = crc32c(&batch[CRC_START..size]);
    BatchHeader::view_mut(batch).crc.set(crc);
}

/// All that a leader changes in a client's batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub base_offset: Offset,
    pub leader_epoch: LeaderEpoch,
    /// The records' true maximum, or the leader's clock with `log_append_time`.
    pub max_timestamp: i64,
    pub log_append_time: bool,
}

impl Stamp {
    /// Stamps the batch at the start of `batch`, reading its records only if the CRC must change.
    ///
    /// # Panics
    /// If the batch is not whole.
    pub fn apply(&self, batch: &mut [u8]) {
        let header = BatchHeader::view_mut(batch);
        header.base_offset.set(self.base_offset.0);
        header.leader_epoch.set(self.leader_epoch.0);
        if header.max_timestamp() == self.max_timestamp
            && header.is_log_append_time() == self.log_append_time
        {
            return;
        }
        let timestamp_type = if self.log_append_time { LOG_APPEND_TIME } else { 0 };
        header.attributes.set(header.attributes.get() & !LOG_APPEND_TIME | timestamp_type);
        header.max_timestamp.set(self.max_timestamp);
        write_crc(batch);
    }
}
