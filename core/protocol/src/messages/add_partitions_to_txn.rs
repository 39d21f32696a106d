//! AddPartitionsToTxn: naming the partitions that a transaction is about to write.
//!
//! Versions 4 and 5 pass only between Kafka's own brokers, and are left out with their fields.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(AddPartitionsToTxn = 24, versions 0..=3, flexible from 3,
    AddPartitionsToTxnRequest => AddPartitionsToTxnResponse);

structs! {
    pub struct AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: String [0..],
        v3_and_below_producer_id: i64 [0..],
        v3_and_below_producer_epoch: i16 [0..],
        v3_and_below_topics: Vec<AddPartitionsToTxnTopic> [0..],
    }

    pub struct AddPartitionsToTxnTopic {
        name: String [0..],
        partitions: Vec<i32> [0..],
    }

    pub struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32 [0..],
        results_by_topic_v3_and_below: Vec<AddPartitionsToTxnTopicResult> [0..],
    }

    pub struct AddPartitionsToTxnTopicResult {
        name: String [0..],
        results_by_partition: Vec<AddPartitionsToTxnPartitionResult> [0..],
    }

    pub struct AddPartitionsToTxnPartitionResult {
        partition_index: i32 [0..],
        partition_error_code: ErrorCode [0..],
    }
}
