//! ConsumerGroupHeartbeat: joining, staying in and leaving a group that the broker assigns.

use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(ConsumerGroupHeartbeat = 68, versions 0..=1, flexible from 0,
    ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse);

structs! {
    /// A member leaves at its default whatever has not changed since its last heartbeat.
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: String [0..],
        member_id: String [0..],
        /// 0 joins, -1 leaves, and -2 is a static member that will be back.
        member_epoch: i32 [0..],
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        rebalance_timeout_ms: i32 [0..] = -1,
        subscribed_topic_names: Option<Vec<String>> [0..],
        subscribed_topic_regex: Option<String> [1..],
        server_assignor: Option<String> [0..],
        /// What the member owns now.
        topic_partitions: Option<Vec<TopicPartitions>> [0..],
    }

    pub struct TopicPartitions {
        topic_id: TopicId [0..],
        partitions: Vec<i32> [0..],
    }

    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        member_id: Option<String> [0..],
        member_epoch: i32 [0..],
        heartbeat_interval_ms: i32 [0..],
        assignment: Option<Assignment> [0..],
    }

    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions> [0..],
    }
}
