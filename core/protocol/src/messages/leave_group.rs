//! LeaveGroup: removing one member, or from version 3 on several.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(LeaveGroup = 13, versions 0..=5, flexible from 4, LeaveGroupRequest => LeaveGroupResponse);

structs! {
    pub struct LeaveGroupRequest {
        group_id: String [0..],
        member_id: String [0..=2],
        members: Vec<MemberIdentity> [3..],
    }

    pub struct MemberIdentity {
        member_id: String [0..],
        group_instance_id: Option<String> [0..],
        reason: Option<String> [5..],
    }

    pub struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [0..],
        members: Vec<MemberResponse> [3..],
    }

    pub struct MemberResponse {
        member_id: String [0..],
        group_instance_id: Option<String> [0..],
        error_code: ErrorCode [0..],
    }
}
