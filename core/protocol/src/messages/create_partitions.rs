//! CreatePartitions: growing topics.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(CreatePartitions = 37, versions 0..=3, flexible from 2,
    CreatePartitionsRequest => CreatePartitionsResponse);

structs! {
    pub struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic> [0..],
        timeout_ms: i32 [0..],
        validate_only: bool [0..],
    }

    pub struct CreatePartitionsTopic {
        name: String [0..],
        /// The total, with the partitions that exist.
        count: i32 [0..],
        /// One for each new partition, or `None` to let the broker place them.
        assignments: Option<Vec<CreatePartitionsAssignment>> [0..],
    }

    pub struct CreatePartitionsAssignment {
        broker_ids: Vec<i32> [0..],
    }

    pub struct CreatePartitionsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<CreatePartitionsTopicResult> [0..],
    }

    pub struct CreatePartitionsTopicResult {
        name: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}
