//! Fetch: reading batches from partitions, waiting for them if need be.

use bytes::Bytes;

use super::{LeaderIdAndEpoch, NodeEndpoint};
use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(Fetch = 1, versions 4..=18, flexible from 12, FetchRequest => FetchResponse);

structs! {
    pub struct FetchRequest {
        cluster_id: Option<String> [12.., tag 0],
        replica_id: i32 [0..=14] = -1,
        replica_state: ReplicaState [15.., tag 1],
        max_wait_ms: i32 [0..],
        min_bytes: i32 [0..],
        max_bytes: i32 [0..] = i32::MAX,
        /// 0 to read uncommitted records, 1 for only committed ones.
        isolation_level: i8 [0..],
        session_id: i32 [7..],
        /// 0 opens a session; -1 closes it, or does without one.
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic> [0..],
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
    }

    pub struct ReplicaState {
        replica_id: i32 [0..] = -1,
        replica_epoch: i64 [0..] = -1,
    }

    pub struct FetchTopic {
        topic: String [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchPartition> [0..],
    }

    pub struct FetchPartition {
        partition: i32 [0..],
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64 [0..],
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32 [0..],
        /// A UUID like a topic id, though it names a log directory.
        replica_directory_id: TopicId [17.., tag 0],
        high_watermark: i64 [18.., tag 1] = i64::MAX,
    }

    pub struct ForgottenTopic {
        topic: String [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<i32> [0..],
    }

    pub struct FetchResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<FetchableTopicResponse> [0..],
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    pub struct FetchableTopicResponse {
        topic: String [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<PartitionData> [0..],
    }

    pub struct PartitionData {
        partition_index: i32 [0..],
        error_code: ErrorCode [0..],
        high_watermark: i64 [0..],
        last_stable_offset: i64 [0..] = -1,
        log_start_offset: i64 [5..] = -1,
        diverging_epoch: EpochEndOffset [12.., tag 0],
        current_leader: LeaderIdAndEpoch [12.., tag 1],
        snapshot_id: SnapshotId [12.., tag 2],
        aborted_transactions: Option<Vec<AbortedTransaction>> [0..] = Some(Vec::new()),
        preferred_read_replica: i32 [11..] = -1,
        /// Sent end to end without copying; decoded as at most one slice of the frame.
        records: Vec<Bytes> [0..],
    }

    pub struct EpochEndOffset {
        epoch: i32 [0..] = -1,
        end_offset: i64 [0..] = -1,
    }

    pub struct SnapshotId {
        end_offset: i64 [0..] = -1,
        epoch: i32 [0..] = -1,
    }

    pub struct AbortedTransaction {
        producer_id: i64 [0..],
        first_offset: i64 [0..],
    }
}
