//! DeleteGroups: removing empty groups with their offsets.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(DeleteGroups = 42, versions 0..=2, flexible from 2,
    DeleteGroupsRequest => DeleteGroupsResponse);

structs! {
    pub struct DeleteGroupsRequest {
        groups_names: Vec<String> [0..],
    }

    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<DeletableGroupResult> [0..],
    }

    pub struct DeletableGroupResult {
        group_id: String [0..],
        error_code: ErrorCode [0..],
    }
}
