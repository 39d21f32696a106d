//! Requests that mean the same at every version. Each is about partition 0.

use millrace_protocol::TopicId;
use millrace_protocol::messages::*;
use millrace_security::Secret;
use millrace_security::scram::Hash;

use super::scene::PASSWORD;
use crate::client;

fn strings(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).into()).collect()
}

pub(super) fn produce(name: &str, id: TopicId) -> ProduceRequest {
    let mut request = client::produce(name, 0, client::batch_of(b"more"));
    request.topic_data[0].topic_id = id;
    request
}

pub(super) fn fetch(name: &str, id: TopicId) -> FetchRequest {
    let mut request = client::fetch(name, 0, 0, 0);
    request.topics[0].topic_id = id;
    request
}

/// It creates nothing, from version 4 on.
pub(super) fn metadata(names: &[&str]) -> MetadataRequest {
    let topic = |name| metadata::MetadataRequestTopic { name: Some(name), ..Default::default() };
    MetadataRequest {
        topics: Some(strings(names).into_iter().map(topic).collect()),
        allow_auto_topic_creation: false,
        include_cluster_authorized_operations: true,
        include_topic_authorized_operations: true,
    }
}

pub(super) fn topic_partitions(names: &[&str]) -> DescribeTopicPartitionsRequest {
    let topic = |name| describe_topic_partitions::TopicRequest { name };
    let topics = strings(names).into_iter().map(topic).collect();
    DescribeTopicPartitionsRequest { topics, ..Default::default() }
}

pub(crate) fn list_offsets(name: &str, timestamp: i64) -> ListOffsetsRequest {
    let partitions = vec![list_offsets::ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![list_offsets::ListOffsetsTopic { name: name.into(), partitions }];
    ListOffsetsRequest { replica_id: -1, topics, ..Default::default() }
}

pub(super) fn epoch_end(name: &str) -> OffsetForLeaderEpochRequest {
    let (topic, partitions) = (name.into(), vec![Default::default()]);
    let topics = vec![offset_for_leader_epoch::OffsetForLeaderTopic { topic, partitions }];
    OffsetForLeaderEpochRequest { replica_id: -1, topics }
}

pub(crate) fn producers(name: &str) -> DescribeProducersRequest {
    let topic = describe_producers::TopicRequest { name: name.into(), partition_indexes: vec![0] };
    DescribeProducersRequest { topics: vec![topic] }
}

pub(super) fn delete_records(name: &str) -> DeleteRecordsRequest {
    let partitions = vec![delete_records::DeleteRecordsPartition { partition_index: 0, offset: 1 }];
    let topics = vec![delete_records::DeleteRecordsTopic { name: name.into(), partitions }];
    DeleteRecordsRequest { topics, timeout_ms: 60_000 }
}

pub(super) fn create_topic(name: &str) -> CreateTopicsRequest {
    let topic = create_topics::CreatableTopic {
        name: name.into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    CreateTopicsRequest { topics: vec![topic], ..Default::default() }
}

pub(super) fn delete_topic(name: &str) -> DeleteTopicsRequest {
    let topic = delete_topics::DeleteTopicState { name: Some(name.into()), ..Default::default() };
    DeleteTopicsRequest { topics: vec![topic], topic_names: strings(&[name]), timeout_ms: 60_000 }
}

pub(super) fn grow(name: &str) -> CreatePartitionsRequest {
    let topic =
        create_partitions::CreatePartitionsTopic { name: name.into(), count: 2, assignments: None };
    CreatePartitionsRequest { topics: vec![topic], ..Default::default() }
}

pub(super) fn describe_configs(resource_type: i8, name: &str) -> DescribeConfigsRequest {
    let resource = describe_configs::DescribeConfigsResource {
        resource_type,
        resource_name: name.into(),
        configuration_keys: None,
    };
    DescribeConfigsRequest { resources: vec![resource], ..Default::default() }
}

pub(super) fn replace_configs(name: &str) -> AlterConfigsRequest {
    let setting =
        alter_configs::AlterableConfig { name: "retention.ms".into(), value: Some("-1".into()) };
    let resource = alter_configs::AlterConfigsResource {
        resource_type: 2,
        resource_name: name.into(),
        configs: vec![setting],
    };
    AlterConfigsRequest { resources: vec![resource], validate_only: false }
}

pub(super) fn set_config(
    resource_type: i8,
    name: &str,
    (key, value): (&str, &str),
) -> IncrementalAlterConfigsRequest {
    let setting = incremental_alter_configs::AlterableConfig {
        name: key.into(),
        config_operation: 0,
        value: Some(value.into()),
    };
    let resource = incremental_alter_configs::AlterConfigsResource {
        resource_type,
        resource_name: name.into(),
        configs: vec![setting],
    };
    IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false }
}

pub(super) fn cancel_move(name: &str) -> AlterPartitionReassignmentsRequest {
    let (name, partitions) = (name.into(), vec![Default::default()]);
    let topics = vec![alter_partition_reassignments::ReassignableTopic { name, partitions }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}

pub(super) fn elect(name: &str) -> ElectLeadersRequest {
    let topic = elect_leaders::TopicPartitions { topic: name.into(), partitions: vec![0] };
    ElectLeadersRequest { topic_partitions: Some(vec![topic]), ..Default::default() }
}

pub(crate) fn find_coordinator(key_type: i8, keys: &[&str]) -> FindCoordinatorRequest {
    FindCoordinatorRequest { key: keys[0].into(), key_type, coordinator_keys: strings(keys) }
}

pub(super) fn commit(group: &str, topics: &[&str], committed_offset: i64) -> OffsetCommitRequest {
    let row =
        offset_commit::OffsetCommitRequestPartition { committed_offset, ..Default::default() };
    let topic =
        |name| offset_commit::OffsetCommitRequestTopic { name, partitions: vec![row.clone()] };
    let topics = strings(topics).into_iter().map(topic).collect();
    OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }
}

/// With no topics, it asks for all.
pub(crate) fn offsets(group: &str, topics: &[&str]) -> OffsetFetchRequest {
    let names = || (!topics.is_empty()).then(|| strings(topics).into_iter());
    let old = |name| offset_fetch::OffsetFetchRequestTopic { name, partition_indexes: vec![0] };
    let new = |name| offset_fetch::OffsetFetchRequestTopics { name, partition_indexes: vec![0] };
    OffsetFetchRequest {
        group_id: group.into(),
        topics: names().map(|names| names.map(old).collect()),
        groups: vec![offset_fetch::OffsetFetchRequestGroup {
            group_id: group.into(),
            topics: names().map(|names| names.map(new).collect()),
            ..Default::default()
        }],
        require_stable: false,
    }
}

pub(super) fn delete_offsets(group: &str, topics: &[&str]) -> OffsetDeleteRequest {
    let topic = |name| offset_delete::OffsetDeleteRequestTopic {
        name,
        partitions: vec![Default::default()],
    };
    let topics = strings(topics).into_iter().map(topic).collect();
    OffsetDeleteRequest { group_id: group.into(), topics }
}

/// As a static member, which is taken at its first try.
pub(super) fn join(group: &str) -> JoinGroupRequest {
    let protocol =
        join_group::JoinGroupRequestProtocol { name: "any".into(), ..Default::default() };
    JoinGroupRequest {
        group_id: group.into(),
        session_timeout_ms: 600_000,
        rebalance_timeout_ms: 600_000,
        group_instance_id: Some("only".into()),
        protocol_type: "test".into(),
        protocols: vec![protocol],
        ..Default::default()
    }
}

/// Joins by the consumer protocol.
pub(super) fn enter(group: &str, topics: &[&str]) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: "member".into(),
        rebalance_timeout_ms: 600_000,
        subscribed_topic_names: Some(strings(topics)),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    }
}

pub(super) fn describe_classic(groups: &[&str]) -> DescribeGroupsRequest {
    DescribeGroupsRequest { groups: strings(groups), include_authorized_operations: true }
}

pub(super) fn describe_consumer(groups: &[&str]) -> ConsumerGroupDescribeRequest {
    ConsumerGroupDescribeRequest { group_ids: strings(groups), include_authorized_operations: true }
}

pub(super) fn set_user(name: &str) -> AlterUserScramCredentialsRequest {
    let salt = vec![7; 16];
    let salted = Hash::Sha256.stretch(&Secret::new(PASSWORD), &salt, 4096);
    let upsertion = alter_user_scram_credentials::ScramCredentialUpsertion {
        name: name.into(),
        mechanism: 1,
        iterations: 4096,
        salted_password: salted.expose().to_vec().into(),
        salt: salt.into(),
    };
    AlterUserScramCredentialsRequest { upsertions: vec![upsertion], deletions: Vec::new() }
}

pub(super) fn set_quota(user: &str) -> AlterClientQuotasRequest {
    use alter_client_quotas::{EntityData, EntryData, OpData};
    let entity = vec![EntityData { entity_type: "user".into(), entity_name: Some(user.into()) }];
    let value = millrace_protocol::wire::Float64(1e6);
    let ops = vec![OpData { key: "producer_byte_rate".into(), value, remove: false }];
    AlterClientQuotasRequest { entries: vec![EntryData { entity, ops }], validate_only: false }
}
