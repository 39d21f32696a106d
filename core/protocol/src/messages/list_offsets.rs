//! ListOffsets: a partition's offset at a time, or at either end.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(ListOffsets = 2, versions 1..=10, flexible from 6, ListOffsetsRequest => ListOffsetsResponse);

structs! {
    pub struct ListOffsetsRequest {
        replica_id: i32 [0..],
        /// 0 to count uncommitted records, 1 for only committed ones.
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic> [0..],
        timeout_ms: i32 [10..],
    }

    pub struct ListOffsetsTopic {
        name: String [0..],
        partitions: Vec<ListOffsetsPartition> [0..],
    }

    pub struct ListOffsetsPartition {
        partition_index: i32 [0..],
        current_leader_epoch: i32 [4..] = -1,
        /// Milliseconds, or one of the negative constants of this type.
        timestamp: i64 [0..],
    }

    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListOffsetsTopicResponse> [0..],
    }

    pub struct ListOffsetsTopicResponse {
        name: String [0..],
        partitions: Vec<ListOffsetsPartitionResponse> [0..],
    }

    pub struct ListOffsetsPartitionResponse {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        timestamp: i64 [0..] = -1,
        offset: i64 [0..] = -1,
        leader_epoch: i32 [4..] = -1,
    }
}

impl ListOffsetsPartition {
    /// The end of what the isolation level lets a consumer read.
    pub const LATEST: i64 = -1;
    /// The start of the log.
    pub const EARLIEST: i64 = -2;
    /// The record with the greatest timestamp. From version 7.
    pub const MAX_TIMESTAMP: i64 = -3;
    /// The start of the part of the log on local disk. From version 8.
    pub const EARLIEST_LOCAL: i64 = -4;
    /// The end of the part of the log in tiered storage. From version 9.
    pub const LATEST_TIERED: i64 = -5;
}
