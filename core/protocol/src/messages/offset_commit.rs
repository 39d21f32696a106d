//! OffsetCommit: storing how far a group has read.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(OffsetCommit = 8, versions 2..=9, flexible from 8,
    OffsetCommitRequest => OffsetCommitResponse);

structs! {
    pub struct OffsetCommitRequest {
        group_id: String [0..],
        /// -1 from a consumer that is no member.
        generation_id_or_member_epoch: i32 [0..] = -1,
        member_id: String [0..],
        group_instance_id: Option<String> [7..],
        retention_time_ms: i64 [0..=4] = -1,
        topics: Vec<OffsetCommitRequestTopic> [0..],
    }

    pub struct OffsetCommitRequestTopic {
        name: String [0..],
        partitions: Vec<OffsetCommitRequestPartition> [0..],
    }

    pub struct OffsetCommitRequestPartition {
        partition_index: i32 [0..],
        committed_offset: i64 [0..],
        committed_leader_epoch: i32 [6..] = -1,
        committed_metadata: Option<String> [0..],
    }

    pub struct OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetCommitResponseTopic> [0..],
    }

    pub struct OffsetCommitResponseTopic {
        name: String [0..],
        partitions: Vec<OffsetCommitResponsePartition> [0..],
    }

    pub struct OffsetCommitResponsePartition {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
    }
}
