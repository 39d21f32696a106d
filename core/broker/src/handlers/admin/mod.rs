//! Requests that describe or change the cluster's metadata. Any broker takes them.

pub(super) mod create_topics;
mod delete_topics;
mod describe_cluster;

use millrace_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, DescribeClusterRequest,
};

super::table::declare! {
    CreateTopicsRequest,
    DeleteTopicsRequest,
    DescribeClusterRequest,
}
