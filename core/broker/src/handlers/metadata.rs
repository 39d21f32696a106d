//! Metadata 0-13. Unknown topics are created if the request allows it, as it always does below
//! version 4, and are then described in the same response. A gap in a topic's numbers shows as a
//! partition with no leader.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use millrace_metadata::{BrokerId, Cluster, NewTopic, OFFSETS_TOPIC, Topic, check_topic_name};
use millrace_observer::Versioned;
use millrace_protocol::messages::metadata::{
    MetadataRequestTopic, MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use millrace_protocol::messages::{MetadataRequest, MetadataResponse};
use millrace_protocol::{ErrorCode, TopicId};

use super::admin::decision::decide;
use super::{Call, Handler, Reply, directions, route};
use crate::executor::Core;

/// What describing one partition takes, built and encoded.
pub(super) const PARTITION_BYTES: usize = 192;
/// With no access control, every operation that applies is allowed. Each is a bit, by its number.
pub(super) const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub(super) const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

type Found<'a> = Result<&'a Arc<Topic>, MetadataResponseTopic>;

/// Tells a name that no topic has from one that none could have.
pub(super) fn find_topic<'a>(
    cluster: &'a Cluster,
    name: &str,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    match check_topic_name(name) {
        Err(_) if name != OFFSETS_TOPIC => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
        _ => route::by_name(cluster, name),
    }
}

/// Returns the error to report for each topic that could not be created.
async fn auto_create(core: &Core, asked: &[MetadataRequestTopic]) -> HashMap<String, ErrorCode> {
    let (cluster, admin) = (core.cluster(), &core.shared.admin);
    let names = asked.iter().filter_map(|topic| topic.name.as_deref());
    let (own, users): (Vec<_>, Vec<_>) = names
        .filter(|name| {
            matches!(find_topic(&cluster, name), Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
        })
        .map(|name| (name, Ok(NewTopic::new(name, core.shared.settings.partitions))))
        .partition(|(name, _)| *name == OFFSETS_TOPIC);
    let create_own = async |_| {
        let Versioned { version, value } = admin.create_offsets_topic().await?;
        Ok(Versioned { version, value: vec![value] })
    };
    let own = decide(core, own, create_own).await;
    let users = decide(core, users, |topics| admin.create_topics(topics, false)).await;
    let results = users.into_iter().map(|(name, result)| (name, result.map(drop))).chain(own);
    let failures = results.filter_map(|(name, result)| {
        let code = match result.err()?.0 {
            ErrorCode::REQUEST_TIMED_OUT | ErrorCode::TOPIC_ALREADY_EXISTS => {
                ErrorCode::LEADER_NOT_AVAILABLE
            }
            code => code,
        };
        Some((name.to_owned(), code))
    });
    failures.collect()
}

fn find<'a>(
    cluster: &'a Cluster,
    MetadataRequestTopic { topic_id, name }: MetadataRequestTopic,
    version: i16,
    failures: &HashMap<String, ErrorCode>,
) -> Found<'a> {
    let found = match &name {
        _ if topic_id != TopicId::default() && version >= 12 => route::by_id(cluster, topic_id),
        Some(name) if topic_id == TopicId::default() => {
            find_topic(cluster, name).map_err(|code| *failures.get(name).unwrap_or(&code))
        }
        _ => Err(ErrorCode::INVALID_REQUEST),
    };
    found.map_err(|error_code| {
        let name = name.filter(|_| error_code != ErrorCode::UNKNOWN_TOPIC_ID);
        MetadataResponseTopic { error_code, name, topic_id, ..Default::default() }
    })
}

pub(super) fn describe_partition(
    core: &Core,
    cluster: &Cluster,
    topic: &Topic,
    partition_index: i32,
) -> MetadataResponsePartition {
    let leaderless = MetadataResponsePartition {
        error_code: ErrorCode::LEADER_NOT_AVAILABLE,
        partition_index,
        leader_id: -1,
        ..Default::default()
    };
    let Some(partition) = topic.partition(partition_index) else { return leaderless };
    let replicas = partition.replicas.iter().map(|replica| replica.broker);
    let is_offline =
        |id: &BrokerId| !cluster.broker(*id).is_some_and(|it| directions::is_shown(core, it));
    let row = MetadataResponsePartition {
        leader_epoch: partition.leader_epoch.0,
        replica_nodes: replicas.clone().map(|broker| broker.0).collect(),
        isr_nodes: partition.isr.iter().map(|broker| broker.0).collect(),
        offline_replicas: replicas.filter(is_offline).map(|broker| broker.0).collect(),
        ..leaderless
    };
    match directions::leader(core, partition) {
        Some(id) => {
            MetadataResponsePartition { error_code: ErrorCode::NONE, leader_id: id.0, ..row }
        }
        None => row,
    }
}

pub(super) fn operations(is_wanted: bool, allowed: i32) -> i32 {
    if is_wanted { allowed } else { i32::MIN }
}

impl Handler for MetadataRequest {
    async fn handle(self, call: Call) -> impl Future<Output = Reply<MetadataResponse>> + 'static {
        let mut asked = self.topics.filter(|topics| call.version > 0 || !topics.is_empty());
        let mut failures = HashMap::new();
        if let Some(topics) = &mut asked {
            let has_id = |topic: &MetadataRequestTopic| topic.topic_id != TopicId::default();
            let (by_id, mut seen) = (topics.iter().any(has_id), HashSet::new());
            topics.retain(|topic| {
                has_id(topic) == by_id && seen.insert((topic.topic_id, topic.name.clone()))
            });
            let may_create = call.core().shared.settings.auto_create_topics;
            if self.allow_auto_topic_creation && may_create && !by_id {
                failures = Box::pin(auto_create(call.core(), topics)).await;
            }
        }

        async move {
            let (core, cluster) = (call.core(), call.core().cluster());
            let found: Option<Vec<Found<'_>>> = asked.map(|topics| {
                topics.into_iter().map(|it| find(&cluster, it, call.version, &failures)).collect()
            });
            let size = |topic: &Arc<Topic>| {
                (2 + topic.width() as usize) * PARTITION_BYTES + 2 * topic.name.len()
            };
            let bytes = match &found {
                Some(found) => found.iter().flatten().map(|topic| size(topic)).sum(),
                None => cluster.topics_unsorted().map(size).sum(),
            };
            let memory = call.reserve_response(bytes).await;
            let found = found.unwrap_or_else(|| cluster.topics().map(Ok).collect());

            let describe = |topic: &Arc<Topic>| MetadataResponseTopic {
                name: Some(topic.name.to_string()),
                topic_id: topic.id,
                is_internal: topic.is_internal(),
                partitions: (0..topic.width())
                    .map(|index| describe_partition(core, &cluster, topic, index))
                    .collect(),
                topic_authorized_operations: operations(
                    self.include_topic_authorized_operations,
                    TOPIC_OPERATIONS,
                ),
                ..Default::default()
            };
            let shown = cluster.brokers().filter(|broker| directions::is_shown(core, broker));
            let brokers = shown.map(|broker| MetadataResponseBroker {
                node_id: broker.id.0,
                host: broker.client_address.host.clone(),
                port: broker.client_address.port.into(),
                rack: broker.rack.clone(),
            });
            let response = MetadataResponse {
                brokers: brokers.collect(),
                cluster_id: cluster.id().map(|id| id.to_string()),
                // Any broker takes admin requests.
                controller_id: core.shared.broker.0,
                topics: found
                    .into_iter()
                    .map(|found| found.map_or_else(|row| row, describe))
                    .collect(),
                cluster_authorized_operations: operations(
                    self.include_cluster_authorized_operations,
                    CLUSTER_OPERATIONS,
                ),
                ..Default::default()
            };
            Reply::Send(response, memory)
        }
    }
}
