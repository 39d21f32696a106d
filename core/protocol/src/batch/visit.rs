//! Reading the records of a batch. Checking its CRC is left to [`super::verify`].

use std::borrow::Cow;
use std::ops::ControlFlow;

use super::header::first_batch;
use super::inflate::Inflater;
use super::scan::scan;
use super::{BatchError, BatchHeader, Compression, HEADER_BYTES, record};
use crate::Offset;

/// One record as a consumer sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    /// In milliseconds: the batch's, if that has log-append time.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

/// A record's headers as keys and values. Keys are bytes, since no broker checks them for UTF-8.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Headers<'a> {
    /// Views what [`Self::encoded`] gave.
    pub fn from_encoded(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The headers that are left, as they lie in the record.
    #[inline]
    pub fn encoded(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        record::header(&mut self.0)
    }
}

/// Shows `visitor` each record of the first batch in `batch`: in place if it is uncompressed,
/// otherwise from a buffer that holds them all, up to `max_inflated_bytes`.
pub fn visit(
    batch: &[u8],
    max_inflated_bytes: usize,
    mut visitor: impl FnMut(Record<'_>),
) -> Result<(), BatchError> {
    visit_encoded(batch, max_inflated_bytes, |record, _| visitor(record))
}

/// Like [`visit`], with each record's own bytes.
pub(super) fn visit_encoded(
    batch: &[u8],
    max_inflated_bytes: usize,
    mut visitor: impl FnMut(Record<'_>, &[u8]),
) -> Result<(), BatchError> {
    let (header, batch) = first_batch(batch)?;
    let plain = plain_records(batch, max_inflated_bytes)?;
    let mut records = &*plain;
    for index in 0..header.record_count() {
        let before = records;
        let record =
            next_record(header, &mut records).ok_or(BatchError::MalformedRecord { index })?;
        visitor(record, &before[..before.len() - records.len()]);
    }
    if records.is_empty() { Ok(()) } else { Err(BatchError::TrailingData) }
}

/// The records of the first batch in `batch`, for [`next_record`]: in place if it is uncompressed,
/// otherwise inflated, up to `max_inflated_bytes`.
pub fn plain_records(batch: &[u8], max_inflated_bytes: usize) -> Result<Cow<'_, [u8]>, BatchError> {
    let (header, batch) = first_batch(batch)?;
    let records = &batch[HEADER_BYTES..];
    match header.known_compression()? {
        Compression::None => Ok(Cow::Borrowed(records)),
        codec => Inflater::new(codec, records, max_inflated_bytes)?.into_vec().map(Cow::Owned),
    }
}

/// Takes a record off the front of `records`. `None` if it is missing or malformed.
#[inline]
pub fn next_record<'a>(header: &BatchHeader, records: &mut &'a [u8]) -> Option<Record<'a>> {
    let bytes = record::split_off(records)?;
    let parsed = record::parse(bytes)?;
    Some(Record {
        offset: header.record_offset(parsed.offset_delta),
        timestamp: header.record_timestamp(parsed.timestamp_delta),
        key: parsed.key,
        value: parsed.value,
        headers: Headers(&bytes[bytes.len() - parsed.header_bytes..]),
    })
}

/// The offset and timestamp of the first record from `from` on that is not older than `timestamp`.
///
/// Inflation is not limited, so this is for batches that have passed validation.
pub fn first_at_or_after(
    batch: &[u8],
    from: Offset,
    timestamp: i64,
) -> Result<Option<(Offset, i64)>, BatchError> {
    let (header, batch) = first_batch(batch)?;
    scan(header, &batch[HEADER_BYTES..], usize::MAX, |_, record| {
        let found = header.record_timestamp(record.timestamp_delta);
        let offset = header.record_offset(record.offset_delta);
        if found >= timestamp && offset >= from {
            ControlFlow::Break((offset, found))
        } else {
            ControlFlow::Continue(())
        }
    })
}
