//! DescribeLogDirs: the room that one broker's replicas take.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(DescribeLogDirs = 35, versions 1..=4, flexible from 2,
    DescribeLogDirsRequest => DescribeLogDirsResponse);

structs! {
    pub struct DescribeLogDirsRequest {
        /// `None` asks for every topic.
        topics: Option<Vec<DescribableLogDirTopic>> [0..],
    }

    pub struct DescribableLogDirTopic {
        topic: String [0..],
        partitions: Vec<i32> [0..],
    }

    pub struct DescribeLogDirsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [3..],
        results: Vec<DescribeLogDirsResult> [0..],
    }

    pub struct DescribeLogDirsResult {
        error_code: ErrorCode [0..],
        log_dir: String [0..],
        topics: Vec<DescribeLogDirsTopic> [0..],
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
    }

    pub struct DescribeLogDirsTopic {
        name: String [0..],
        partitions: Vec<DescribeLogDirsPartition> [0..],
    }

    pub struct DescribeLogDirsPartition {
        partition_index: i32 [0..],
        partition_size: i64 [0..],
        offset_lag: i64 [0..],
        is_future_key: bool [0..],
    }
}
