//! CreateTopics: making topics, or checking that they could be made.

use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(CreateTopics = 19, versions 2..=7, flexible from 5,
    CreateTopicsRequest => CreateTopicsResponse);

structs! {
    pub struct CreateTopicsRequest {
        topics: Vec<CreatableTopic> [0..],
        timeout_ms: i32 [0..] = 60_000,
        validate_only: bool [0..],
    }

    pub struct CreatableTopic {
        name: String [0..],
        /// -1 for the broker's default, or when `assignments` decides.
        num_partitions: i32 [0..],
        /// -1 for the broker's default, or when `assignments` decides.
        replication_factor: i16 [0..],
        assignments: Vec<CreatableReplicaAssignment> [0..],
        configs: Vec<CreatableTopicConfig> [0..],
    }

    pub struct CreatableReplicaAssignment {
        partition_index: i32 [0..],
        broker_ids: Vec<i32> [0..],
    }

    pub struct CreatableTopicConfig {
        name: String [0..],
        value: Option<String> [0..],
    }

    pub struct CreateTopicsResponse {
        throttle_time_ms: i32 [0..],
        topics: Vec<CreatableTopicResult> [0..],
    }

    pub struct CreatableTopicResult {
        name: String [0..],
        topic_id: TopicId [7..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatableTopicConfigs>> [5..] = Some(Vec::new()),
    }

    pub struct CreatableTopicConfigs {
        name: String [0..],
        value: Option<String> [0..],
        read_only: bool [0..],
        config_source: i8 [0..] = -1,
        is_sensitive: bool [0..],
    }
}
