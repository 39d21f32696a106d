//! Produce: appending one batch to each of some partitions.

use bytes::Bytes;

use super::{LeaderIdAndEpoch, NodeEndpoint};
use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(Produce = 0, versions 3..=13, flexible from 9, ProduceRequest => ProduceResponse);

structs! {
    pub struct ProduceRequest {
        transactional_id: Option<String> [0..],
        /// 0 for no response, 1 for the leader, -1 for every in-sync replica.
        acks: i16 [0..],
        timeout_ms: i32 [0..],
        topic_data: Vec<TopicProduceData> [0..],
    }

    pub struct TopicProduceData {
        name: String [0..=12],
        topic_id: TopicId [13..],
        partition_data: Vec<PartitionProduceData> [0..],
    }

    pub struct PartitionProduceData {
        index: i32 [0..],
        /// Decoded as a slice of the frame.
        records: Option<Bytes> [0..],
    }

    pub struct ProduceResponse {
        responses: Vec<TopicProduceResponse> [0..],
        throttle_time_ms: i32 [0..],
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    pub struct TopicProduceResponse {
        name: String [0..=12],
        topic_id: TopicId [13..],
        partition_responses: Vec<PartitionProduceResponse> [0..],
    }

    pub struct PartitionProduceResponse {
        index: i32 [0..],
        error_code: ErrorCode [0..],
        base_offset: i64 [0..],
        /// -1 unless the topic uses log-append time.
        log_append_time_ms: i64 [0..] = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<BatchIndexAndErrorMessage> [8..],
        error_message: Option<String> [8..],
        current_leader: LeaderIdAndEpoch [10.., tag 0],
    }

    pub struct BatchIndexAndErrorMessage {
        batch_index: i32 [0..],
        batch_index_error_message: Option<String> [0..],
    }
}
