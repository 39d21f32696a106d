//! ConsumerGroupDescribe: the state and members of groups that the broker assigns.

use crate::wire::{api, structs};
use crate::{ErrorCode, TopicId};

api!(ConsumerGroupDescribe = 69, versions 0..=1, flexible from 0,
    ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse);

structs! {
    pub struct ConsumerGroupDescribeRequest {
        group_ids: Vec<String> [0..],
        include_authorized_operations: bool [0..],
    }

    pub struct ConsumerGroupDescribeResponse {
        throttle_time_ms: i32 [0..],
        groups: Vec<DescribedGroup> [0..],
    }

    pub struct DescribedGroup {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        group_id: String [0..],
        group_state: String [0..],
        group_epoch: i32 [0..],
        assignment_epoch: i32 [0..],
        assignor_name: String [0..],
        members: Vec<Member> [0..],
        authorized_operations: i32 [0..] = i32::MIN,
    }

    pub struct Member {
        member_id: String [0..],
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        member_epoch: i32 [0..],
        client_id: String [0..],
        client_host: String [0..],
        subscribed_topic_names: Vec<String> [0..],
        subscribed_topic_regex: Option<String> [0..],
        assignment: Assignment [0..],
        target_assignment: Assignment [0..],
        /// 0 speaks the classic protocol, 1 the consumer protocol.
        member_type: i8 [1..] = -1,
    }

    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions> [0..],
    }

    pub struct TopicPartitions {
        topic_id: TopicId [0..],
        topic_name: String [0..],
        partitions: Vec<i32> [0..],
    }
}
