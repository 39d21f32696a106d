//! Requests about the logs that this broker holds.

mod delete_records;
mod describe_log_dirs;
mod describe_producers;
mod list_offsets;
mod offset_for_leader_epoch;

use millrace_protocol::messages::{
    DeleteRecordsRequest, DescribeLogDirsRequest, DescribeProducersRequest, ListOffsetsRequest,
    OffsetForLeaderEpochRequest,
};

super::table::declare! {
    ListOffsetsRequest,
    DeleteRecordsRequest,
    OffsetForLeaderEpochRequest,
    DescribeLogDirsRequest,
    DescribeProducersRequest,
}
