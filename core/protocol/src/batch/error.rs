//! Why a batch is refused, and what the client is told.

use super::Compression;
use crate::ErrorCode;

/// A fault in a batch. An `index` counts the batch's records from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short: {bytes} bytes where {needed_bytes} are needed")]
    Truncated { needed_bytes: usize, bytes: usize },
    #[error("the batch's length, {length}, is too small for its header")]
    ImpossibleLength { length: i32 },
    #[error("the batch has record format {magic}; only format 2 is supported")]
    WrongMagic { magic: u8 },
    #[error("the batch's CRC is {stored:#010x}, but its contents give {computed:#010x}")]
    WrongCrc { stored: u32, computed: u32 },
    #[error("{bytes} bytes follow the batch; a request takes exactly one batch per partition")]
    MoreThanOneBatch { bytes: usize },
    #[error("the batch has {bytes} bytes, over the limit of {limit_bytes}")]
    BatchTooLarge { bytes: usize, limit_bytes: usize },
    #[error("record {index} has {bytes} bytes of key and value, over the limit of {limit_bytes}")]
    MessageTooLarge { index: i32, bytes: usize, limit_bytes: usize },
    #[error("the batch's records inflate past the limit of {limit_bytes} bytes")]
    InflatesPastLimit { limit_bytes: usize },
    #[error("the batch names compression type {id}, which does not exist")]
    UnknownCompression { id: u8 },
    #[error("zstd needs version 7 or later of the Produce request")]
    ZstdNotAllowed,
    #[error("the batch's records are not valid {compression} data")]
    Undecodable { compression: Compression },
    #[error("the batch's base offset is {base_offset}; a producer must send 0")]
    NonZeroBaseOffset { base_offset: i64 },
    #[error("the batch claims {count} records and a last offset delta of {last_offset_delta}")]
    WrongCount { count: i32, last_offset_delta: i32 },
    #[error("only brokers may write control batches")]
    ControlBatch,
    #[error("producer {producer_id} sent the negative sequence number {base_sequence}")]
    NegativeSequence { producer_id: i64, base_sequence: i32 },
    #[error("the batch is transactional but has no producer id")]
    TransactionWithoutProducer,
    #[error("record {index} is missing, or its fields do not match its length")]
    MalformedRecord { index: i32 },
    #[error("data follows the batch's last record")]
    TrailingData,
    #[error("record {index} has offset delta {offset_delta}; deltas must count up from 0")]
    WrongOffsetDelta { index: i32, offset_delta: i32 },
    #[error("record {index} has no key, which a compacted topic requires")]
    MissingKey { index: i32 },
    #[error("record {index} has timestamp {timestamp}, outside {earliest} to {latest}")]
    TimestampOutOfBounds { index: i32, timestamp: i64, earliest: i64, latest: i64 },
}

impl BatchError {
    /// The code for a Produce response. Clients retry only `CORRUPT_MESSAGE`, which is therefore
    /// kept for what damage in transit could explain.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::WrongMagic { magic: 3.. }
            | Self::ImpossibleLength { .. }
            | Self::WrongCrc { .. } => ErrorCode::CORRUPT_MESSAGE,
            Self::BatchTooLarge { .. }
            | Self::MessageTooLarge { .. }
            | Self::InflatesPastLimit { .. } => ErrorCode::MESSAGE_TOO_LARGE,
            Self::UnknownCompression { .. } | Self::ZstdNotAllowed => {
                ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
            }
            Self::TimestampOutOfBounds { .. } => ErrorCode::INVALID_TIMESTAMP,
            Self::Truncated { .. }
            | Self::WrongMagic { .. }
            | Self::MoreThanOneBatch { .. }
            | Self::Undecodable { .. }
            | Self::NonZeroBaseOffset { .. }
            | Self::WrongCount { .. }
            | Self::ControlBatch
            | Self::NegativeSequence { .. }
            | Self::TransactionWithoutProducer
            | Self::MalformedRecord { .. }
            | Self::TrailingData
            | Self::WrongOffsetDelta { .. }
            | Self::MissingKey { .. } => ErrorCode::INVALID_RECORD,
        }
    }

    /// The record at fault, if it is one record, for a Produce response's `record_errors`.
    pub fn record_index(&self) -> Option<i32> {
        match *self {
            Self::MessageTooLarge { index, .. }
            | Self::MalformedRecord { index }
            | Self::WrongOffsetDelta { index, .. }
            | Self::MissingKey { index }
            | Self::TimestampOutOfBounds { index, .. } => Some(index),
            _ => None,
        }
    }
}
