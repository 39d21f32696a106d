//! ListPartitionReassignments: the moves of replicas that are under way.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(ListPartitionReassignments = 46, versions 0..=0, flexible from 0,
    ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse);

structs! {
    pub struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 [0..] = 60_000,
        /// `None` asks for every topic.
        topics: Option<Vec<ListPartitionReassignmentsTopics>> [0..],
    }

    pub struct ListPartitionReassignmentsTopics {
        name: String [0..],
        partition_indexes: Vec<i32> [0..],
    }

    pub struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        topics: Vec<OngoingTopicReassignment> [0..],
    }

    pub struct OngoingTopicReassignment {
        name: String [0..],
        partitions: Vec<OngoingPartitionReassignment> [0..],
    }

    pub struct OngoingPartitionReassignment {
        partition_index: i32 [0..],
        replicas: Vec<i32> [0..],
        adding_replicas: Vec<i32> [0..],
        removing_replicas: Vec<i32> [0..],
    }
}
