//! FindCoordinator: the broker in charge of a group or a transactional id.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(FindCoordinator = 10, versions 0..=6, flexible from 3,
    FindCoordinatorRequest => FindCoordinatorResponse);

structs! {
    pub struct FindCoordinatorRequest {
        key: String [0..=3],
        /// 0 for a group, 1 for a transactional id, 2 for a share partition.
        key_type: i8 [1..],
        coordinator_keys: Vec<String> [4..],
    }

    pub struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [0..=3],
        error_message: Option<String> [1..=3],
        node_id: i32 [0..=3],
        host: String [0..=3],
        port: i32 [0..=3],
        coordinators: Vec<Coordinator> [4..],
    }

    pub struct Coordinator {
        key: String [0..],
        node_id: i32 [0..],
        host: String [0..],
        port: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}
