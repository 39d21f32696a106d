//! DescribeTopicPartitions: the partitions of topics, a page at a time.

use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(DescribeTopicPartitions = 75, versions 0..=0, flexible from 0,
    DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse);

structs! {
    pub struct DescribeTopicPartitionsRequest {
        /// An empty list asks for every topic.
        topics: Vec<TopicRequest> [0..],
        response_partition_limit: i32 [0..] = 2000,
        cursor: Option<Cursor> [0..],
    }

    pub struct TopicRequest {
        name: String [0..],
    }

    /// The first partition of a page.
    pub struct Cursor {
        topic_name: String [0..],
        partition_index: i32 [0..],
    }

    pub struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<DescribeTopicPartitionsResponseTopic> [0..],
        next_cursor: Option<Cursor> [0..],
    }

    pub struct DescribeTopicPartitionsResponseTopic {
        error_code: ErrorCode [0..],
        name: Option<String> [0..],
        topic_id: TopicId [0..],
        is_internal: bool [0..],
        partitions: Vec<DescribeTopicPartitionsResponsePartition> [0..],
        topic_authorized_operations: i32 [0..] = i32::MIN,
    }

    pub struct DescribeTopicPartitionsResponsePartition {
        error_code: ErrorCode [0..],
        partition_index: i32 [0..],
        leader_id: i32 [0..],
        leader_epoch: i32 [0..] = -1,
        replica_nodes: Vec<i32> [0..],
        isr_nodes: Vec<i32> [0..],
        eligible_leader_replicas: Option<Vec<i32>> [0..],
        last_known_elr: Option<Vec<i32>> [0..],
        offline_replicas: Vec<i32> [0..],
    }
}
