//! OffsetFetch: the committed offsets of one group, or from version 8 on of several.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(OffsetFetch = 9, versions 1..=9, flexible from 6, OffsetFetchRequest => OffsetFetchResponse);

structs! {
    pub struct OffsetFetchRequest {
        group_id: String [0..=7],
        /// `None` asks for every topic.
        topics: Option<Vec<OffsetFetchRequestTopic>> [0..=7, null 2..] = Some(Vec::new()),
        groups: Vec<OffsetFetchRequestGroup> [8..],
        require_stable: bool [7..],
    }

    pub struct OffsetFetchRequestTopic {
        name: String [0..],
        partition_indexes: Vec<i32> [0..],
    }

    pub struct OffsetFetchRequestGroup {
        group_id: String [0..],
        member_id: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        /// `None` asks for every topic.
        topics: Option<Vec<OffsetFetchRequestTopics>> [0..] = Some(Vec::new()),
    }

    pub struct OffsetFetchRequestTopics {
        name: String [0..],
        partition_indexes: Vec<i32> [0..],
    }

    pub struct OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetFetchResponseTopic> [0..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<OffsetFetchResponseGroup> [8..],
    }

    pub struct OffsetFetchResponseTopic {
        name: String [0..],
        partitions: Vec<OffsetFetchResponsePartition> [0..],
    }

    pub struct OffsetFetchResponsePartition {
        partition_index: i32 [0..],
        committed_offset: i64 [0..],
        committed_leader_epoch: i32 [5..] = -1,
        metadata: Option<String> [0..],
        error_code: ErrorCode [0..],
    }

    pub struct OffsetFetchResponseGroup {
        group_id: String [0..],
        topics: Vec<OffsetFetchResponseTopics> [0..],
        error_code: ErrorCode [0..],
    }

    pub struct OffsetFetchResponseTopics {
        name: String [0..],
        partitions: Vec<OffsetFetchResponsePartitions> [0..],
    }

    pub struct OffsetFetchResponsePartitions {
        partition_index: i32 [0..],
        committed_offset: i64 [0..],
        committed_leader_epoch: i32 [0..] = -1,
        metadata: Option<String> [0..],
        error_code: ErrorCode [0..],
    }
}
