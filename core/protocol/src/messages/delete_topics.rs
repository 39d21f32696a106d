//! DeleteTopics: removing topics, by name or by id.

use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(DeleteTopics = 20, versions 1..=6, flexible from 4,
    DeleteTopicsRequest => DeleteTopicsResponse);

structs! {
    pub struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [6..],
        topic_names: Vec<String> [0..=5],
        timeout_ms: i32 [0..],
    }

    pub struct DeleteTopicState {
        name: Option<String> [0..],
        topic_id: TopicId [0..],
    }

    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32 [0..],
        responses: Vec<DeletableTopicResult> [0..],
    }

    pub struct DeletableTopicResult {
        name: Option<String> [0.., null 6..],
        topic_id: TopicId [6..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [5..],
    }
}
