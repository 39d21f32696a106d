//! Requests about the logs that this broker holds.

mod list_offsets;
mod offset_for_leader_epoch;

use millrace_protocol::messages::{ListOffsetsRequest, OffsetForLeaderEpochRequest};

super::table::declare! {
    ListOffsetsRequest,
    OffsetForLeaderEpochRequest,
}
