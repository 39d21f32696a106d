//! Requests that describe or change the cluster's metadata. Any broker takes them.

mod alter_configs;
mod broker_settings;
mod create_partitions;
mod create_topics;
pub(super) mod decision;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_topic_partitions;
mod list_config_resources;
mod resources;

use millrace_protocol::messages::{
    AlterConfigsRequest, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
    DescribeClusterRequest, DescribeConfigsRequest, DescribeTopicPartitionsRequest,
    IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};

super::table::declare! {
    CreateTopicsRequest,
    DeleteTopicsRequest,
    CreatePartitionsRequest,
    DescribeClusterRequest,
    DescribeTopicPartitionsRequest,
    DescribeConfigsRequest,
    AlterConfigsRequest,
    IncrementalAlterConfigsRequest,
    ListConfigResourcesRequest,
}
