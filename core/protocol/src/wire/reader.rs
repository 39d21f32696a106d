//! Reading fields from untrusted bytes, within a cap on the heap that they may occupy.

use std::ops::RangeBounds;

use bytes::Bytes;

use super::MAX_STRING_BYTES;

/// Allocations are counted in multiples of this, since many tiny ones cost more than their sum.
const ALLOCATION_UNIT_BYTES: usize = 16;

/// Why a frame cannot be decoded. Nothing can be answered, so its connection is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the frame's size, {size}, is negative or over the limit of {limit_bytes} bytes")]
    FrameSize { size: i32, limit_bytes: usize },
    #[error("the frame has API key {found}, not {expected}")]
    WrongKey { found: i16, expected: i16 },
    #[error("version {version} of API key {key} is not supported")]
    UnsupportedVersion { key: i16, version: i16 },
    #[error("version {version} is negative")]
    NegativeVersion { version: i16 },
    #[error("the frame ends in the middle of the message")]
    Truncated,
    #[error("a varint has more than 32 bits")]
    VarintOverflow,
    #[error("a string has {bytes} bytes, over the limit of {MAX_STRING_BYTES}")]
    StringTooLong { bytes: usize },
    #[error("a field that must not be null is null")]
    UnexpectedNull,
    #[error("the decoded message would occupy more than {limit_bytes} bytes")]
    HeapLimit { limit_bytes: usize },
}

/// A position in a frame of a known version.
#[derive(Debug)]
pub struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    heap_bytes: usize,
    max_heap_bytes: usize,
    /// What each element of an array is charged besides its own size. With 0, names add nothing either.
    entry_bytes: usize,
    /// The length of the last string, which in a request names what the next array belongs to.
    name_bytes: usize,
}

impl<'a> Reader<'a> {
    /// Starts in the classic encoding, with which every header begins.
    pub(crate) fn new(frame: &'a Bytes, max_heap_bytes: usize) -> Self {
        Self {
            frame,
            rest: frame,
            version: 0,
            flexible: false,
            heap_bytes: 0,
            max_heap_bytes,
            entry_bytes: 0,
            name_bytes: 0,
        }
    }

    pub(crate) fn weighing_entries(self, entry_bytes: usize) -> Self {
        Self { entry_bytes, ..self }
    }

    /// Accounts for an array, before it is allocated.
    #[inline]
    pub(super) fn charge_array<T>(&mut self, count: usize) -> Result<(), DecodeError> {
        let extra = if self.entry_bytes == 0 { 0 } else { self.entry_bytes + self.name_bytes / 4 };
        self.charge(count.saturating_mul(size_of::<T>() + extra))
    }

    pub(crate) fn set_version(&mut self, version: i16, flexible: bool) {
        (self.version, self.flexible) = (version, flexible);
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn within(&self, versions: impl RangeBounds<i16>) -> bool {
        versions.contains(&self.version)
    }

    /// Accounts for an allocation, before it is made.
    #[inline]
    pub(super) fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.heap_bytes = bytes
            .checked_next_multiple_of(ALLOCATION_UNIT_BYTES)
            .and_then(|bytes| bytes.checked_add(self.heap_bytes))
            .filter(|&total| total <= self.max_heap_bytes)
            .ok_or(DecodeError::HeapLimit { limit_bytes: self.max_heap_bytes })?;
        Ok(())
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// The length of an array or of records, or `None` for null. No element is smaller than a
    /// byte, so a length beyond the end of the frame is refused at once.
    #[inline]
    pub(super) fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        let length = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(i32::from_be_bytes(self.fixed()?)).ok()
        };
        match length {
            Some(length) if length > self.rest.len() => Err(DecodeError::Truncated),
            _ => Ok(length),
        }
    }

    /// Invalid UTF-8 is replaced, as Kafka does, so that a bad name gets an error code in reply.
    pub(super) fn string(&mut self) -> Result<Option<String>, DecodeError> {
        let length = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(i16::from_be_bytes(self.fixed()?)).ok()
        };
        let Some(length) = length else { return Ok(None) };
        if length > MAX_STRING_BYTES {
            return Err(DecodeError::StringTooLong { bytes: length });
        }
        let bytes = self.take(length)?;
        self.name_bytes = length;
        if let Ok(text) = str::from_utf8(bytes) {
            self.charge(length)?;
            return Ok(Some(text.to_owned()));
        }
        let replaced = String::from_utf8_lossy(bytes).into_owned();
        self.charge(replaced.capacity())?;
        Ok(Some(replaced))
    }

    /// Record data, as a slice of the frame.
    #[inline]
    pub(super) fn records(&mut self) -> Result<Option<Bytes>, DecodeError> {
        let Some(length) = self.length()? else { return Ok(None) };
        Ok(Some(self.frame.slice_ref(self.take(length)?)))
    }

    /// Offers `read` each tagged field that ends a struct, and skips what it leaves unread.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut read: impl FnMut(usize, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        for _ in 0..self.varint()? {
            let (tag, length) = (self.varint()?, self.varint()?);
            let field = self.take(length)?;
            let after = std::mem::replace(&mut self.rest, field);
            read(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn take(&mut self, bytes: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..bytes).ok_or(DecodeError::Truncated)
    }

    #[inline]
    fn varint(&mut self) -> Result<usize, DecodeError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        match self.fixed()? {
            [last @ ..0x10] => Ok(value | usize::from(last) << 28),
            _ => Err(DecodeError::VarintOverflow),
        }
    }
}
