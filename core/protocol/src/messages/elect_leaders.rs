//! ElectLeaders: handing partitions to other replicas.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(ElectLeaders = 43, versions 0..=2, flexible from 2,
    ElectLeadersRequest => ElectLeadersResponse);

structs! {
    pub struct ElectLeadersRequest {
        /// 0 elects the preferred replica, 1 one that may be out of sync.
        election_type: i8 [1..],
        /// `None` asks for every partition.
        topic_partitions: Option<Vec<TopicPartitions>> [0..],
        timeout_ms: i32 [0..] = 60_000,
    }

    pub struct TopicPartitions {
        topic: String [0..],
        partitions: Vec<i32> [0..],
    }

    pub struct ElectLeadersResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ReplicaElectionResult> [0..],
    }

    pub struct ReplicaElectionResult {
        topic: String [0..],
        partition_result: Vec<PartitionResult> [0..],
    }

    pub struct PartitionResult {
        partition_id: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}
