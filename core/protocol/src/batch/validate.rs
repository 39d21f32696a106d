//! What a batch from a producer must satisfy before it enters a log.

use std::ops::{ControlFlow, RangeInclusive};

use super::header::{check_crc, first_batch};
use super::record::Parsed;
use super::scan::scan;
use super::{BatchError, BatchHeader, Compression, HEADER_BYTES};

const NO_TIMESTAMP: i64 = -1;

/// The limits that a topic and a request's version put on a batch. Each size limit is inclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// For the batch as sent, with its header.
    pub max_batch_bytes: usize,
    /// For the key plus the value of one record.
    pub max_message_bytes: usize,
    /// For the records of a compressed batch, once decompressed.
    pub max_inflated_bytes: usize,
    /// False below version 7 of Produce.
    pub allow_zstd: bool,
    /// True for a compacted topic.
    pub require_keys: bool,
    /// In milliseconds. A record with no timestamp (-1) always passes.
    pub timestamp_bounds: RangeInclusive<i64>,
}

impl Rules {
    /// The rules whose breach a response names for every record, and not only for the first.
    #[inline(always)]
    pub fn check_key_and_time(
        &self,
        index: i32,
        has_key: bool,
        timestamp: i64,
    ) -> Result<(), BatchError> {
        if self.require_keys && !has_key {
            return Err(BatchError::MissingKey { index });
        }
        let (earliest, latest) = (*self.timestamp_bounds.start(), *self.timestamp_bounds.end());
        if (timestamp < earliest || timestamp > latest) && timestamp != NO_TIMESTAMP {
            return Err(BatchError::TimestampOutOfBounds { index, timestamp, earliest, latest });
        }
        Ok(())
    }
}

/// What validation learned about a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validated {
    /// The maximum over the records, and at least -1. Some clients leave the header's unset.
    pub max_timestamp: i64,
}

/// Checks one partition's records in a Produce request, which must be exactly one batch.
pub fn validate(records: &[u8], rules: &Rules) -> Result<Validated, BatchError> {
    // The order is Kafka's, so that a batch with several faults gets the same code.
    let (header, batch) = first_batch(records)?;
    if header.compression() == Some(Compression::Zstd) && !rules.allow_zstd {
        return Err(BatchError::ZstdNotAllowed);
    }
    if records.len() > batch.len() {
        return Err(BatchError::MoreThanOneBatch { bytes: records.len() - batch.len() });
    }
    if header.base_offset().0 != 0 {
        return Err(BatchError::NonZeroBaseOffset { base_offset: header.base_offset().0 });
    }
    if batch.len() > rules.max_batch_bytes {
        let limit_bytes = rules.max_batch_bytes;
        return Err(BatchError::BatchTooLarge { bytes: batch.len(), limit_bytes });
    }
    check_crc(header, batch)?;
    check_header(header)?;

    let base_timestamp = header.base_timestamp.get();
    let mut max_timestamp = NO_TIMESTAMP;
    let refusal =
        scan(header, &batch[HEADER_BYTES..], rules.max_inflated_bytes, |index, record| {
            let timestamp = base_timestamp.wrapping_add(record.timestamp_delta);
            max_timestamp = max_timestamp.max(timestamp);
            match check_record(index, &record, timestamp, rules) {
                Ok(()) => ControlFlow::Continue(()),
                Err(error) => ControlFlow::Break(error),
            }
        })?;
    refusal.map_or(Ok(Validated { max_timestamp }), Err)
}

/// Up to `limit` more records with a bad key or time. Validation stops at the record `first`, so
/// that a good batch pays nothing for this.
pub fn faults_after(
    first: i32,
    limit: usize,
    records: &[u8],
    rules: &Rules,
) -> Result<Vec<BatchError>, BatchError> {
    let (header, batch) = first_batch(records)?;
    let mut faults = Vec::new();
    scan(header, &batch[HEADER_BYTES..], rules.max_inflated_bytes, |index, record| {
        if faults.len() >= limit {
            return ControlFlow::Break(());
        }
        if index > first {
            let timestamp = header.base_timestamp.get().wrapping_add(record.timestamp_delta);
            faults.extend(rules.check_key_and_time(index, record.key.is_some(), timestamp).err());
        }
        ControlFlow::Continue(())
    })?;
    Ok(faults)
}

fn check_header(header: &BatchHeader) -> Result<(), BatchError> {
    let (count, last_offset_delta) = (header.record_count(), header.last_offset_delta.get());
    if count <= 0 || last_offset_delta != count - 1 {
        return Err(BatchError::WrongCount { count, last_offset_delta });
    }
    if header.is_control() {
        return Err(BatchError::ControlBatch);
    }
    let (producer_id, base_sequence) = (header.producer_id(), header.base_sequence());
    if producer_id >= 0 && base_sequence < 0 {
        return Err(BatchError::NegativeSequence { producer_id, base_sequence });
    }
    if producer_id < 0 && header.is_transactional() {
        return Err(BatchError::TransactionWithoutProducer);
    }
    Ok(())
}

#[inline(always)]
fn check_record(
    index: i32,
    record: &Parsed<usize>,
    timestamp: i64,
    rules: &Rules,
) -> Result<(), BatchError> {
    if record.offset_delta != index {
        return Err(BatchError::WrongOffsetDelta { index, offset_delta: record.offset_delta });
    }
    let bytes = record.key.unwrap_or(0) + record.value.unwrap_or(0);
    if bytes > rules.max_message_bytes {
        let limit_bytes = rules.max_message_bytes;
        return Err(BatchError::MessageTooLarge { index, bytes, limit_bytes });
    }
    rules.check_key_and_time(index, record.key.is_some(), timestamp)
}
