//! AlterPartitionReassignments: starting and cancelling moves of replicas.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(AlterPartitionReassignments = 45, versions 0..=1, flexible from 0,
    AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse);

structs! {
    pub struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 [0..] = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<ReassignableTopic> [0..],
    }

    pub struct ReassignableTopic {
        name: String [0..],
        partitions: Vec<ReassignablePartition> [0..],
    }

    pub struct ReassignablePartition {
        partition_index: i32 [0..],
        /// `None` cancels the move.
        replicas: Option<Vec<i32>> [0..],
    }

    pub struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32 [0..],
        allow_replication_factor_change: bool [1..] = true,
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        responses: Vec<ReassignableTopicResponse> [0..],
    }

    pub struct ReassignableTopicResponse {
        name: String [0..],
        partitions: Vec<ReassignablePartitionResponse> [0..],
    }

    pub struct ReassignablePartitionResponse {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}
