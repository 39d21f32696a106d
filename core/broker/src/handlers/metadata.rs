//! Metadata 0-13. Unknown topics are created if the request allows it, as it always does below
//! version 4, and are then described in the same response. A gap in a topic's numbers shows as a
//! partition with no leader.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use millrace_metadata::{
    BrokerId, Cluster, NewTopic, Operation, TRANSACTIONS_TOPIC, Topic, check_topic_name,
    is_internal_name,
};
use millrace_protocol::messages::metadata::{
    MetadataRequestTopic, MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use millrace_protocol::messages::{MetadataRequest, MetadataResponse};
use millrace_protocol::{ErrorCode, TopicId};

use super::admin::decision::decide;
use super::consult::create_internal;
use super::{Call, Handler, Reply, Rights, Rule, Target, directions, route};

/// What describing one partition takes, built and encoded.
pub(super) const PARTITION_BYTES: usize = 192;
/// The first version that tells a leader without the caller's listener from no leader.
const LISTENER_ERROR_VERSION: i16 = 6;

type Found<'a> = Result<&'a Arc<Topic>, MetadataResponseTopic>;

/// Tells a name that no topic has from one that none could have.
pub(super) fn find_topic<'a>(
    cluster: &'a Cluster,
    name: &str,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    match check_topic_name(name) {
        Err(_) if !is_internal_name(name) => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
        _ => route::by_name(cluster, name),
    }
}

/// Returns the error to report for each topic that could not be created.
async fn auto_create(call: &Call, asked: &[MetadataRequestTopic]) -> HashMap<String, ErrorCode> {
    let (core, rights) = (call.core(), call.rights());
    let (cluster, admin) = (core.cluster(), &core.shared.admin);
    let names = asked.iter().filter_map(|topic| topic.name.as_deref());
    let (allowed, denied): (Vec<_>, Vec<_>) = names
        .filter(|name| cluster.topic(name).is_none())
        .filter(|name| rights.allow(Operation::Describe, Target::Topic(name)))
        .partition(|name| rights.check_creation(name).is_ok());
    let (own, users): (Vec<_>, Vec<_>) = (allowed.into_iter())
        .filter(|name| {
            matches!(find_topic(&cluster, name), Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
        })
        .partition(|name| is_internal_name(name));
    let own = own.into_iter().map(|name| (name, Ok(name)));
    let own = decide(core, own, |topics| create_internal(core, topics)).await;
    let partitions = core.shared.settings.partitions;
    let users = users.into_iter().map(|name| (name, Ok(NewTopic::new(name, partitions))));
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
    let denied =
        denied.into_iter().map(|name| (name.into(), ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    failures.chain(denied).collect()
}

fn find<'a>(
    cluster: &'a Cluster,
    rights: &Rights<'_>,
    MetadataRequestTopic { topic_id, name }: MetadataRequestTopic,
    version: i16,
    failures: &HashMap<String, ErrorCode>,
) -> Found<'a> {
    let is_by_id = topic_id != TopicId::default() && version >= 12;
    let by_name = |name: &str| {
        rights.check(Operation::Describe, Target::Topic(name))?;
        find_topic(cluster, name).map_err(|code| *failures.get(name).unwrap_or(&code))
    };
    let found = match &name {
        _ if is_by_id => route::allowed_by_id(cluster, rights, Operation::Describe, topic_id),
        Some(name) if topic_id == TopicId::default() => by_name(name),
        _ => Err(ErrorCode::INVALID_REQUEST),
    };
    found.map_err(|error_code| {
        let name = name.filter(|_| !is_by_id);
        MetadataResponseTopic { error_code, name, topic_id, ..Default::default() }
    })
}

/// A topic that does not exist yet can have ACLs too.
pub(super) fn shows_operations(code: ErrorCode) -> bool {
    !matches!(code, ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::INVALID_REQUEST)
}

pub(super) fn describe_partition(
    call: &Call,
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
    let is_reachable = |id| directions::address(&call.client, cluster, id).is_some();
    let is_shown = |id| cluster.broker(id).is_some_and(|it| directions::is_shown(call.core(), it));
    let is_offline = |id: &BrokerId| !is_shown(*id) || !is_reachable(*id);
    let row = MetadataResponsePartition {
        leader_epoch: partition.leader_epoch.0,
        replica_nodes: replicas.clone().map(|broker| broker.0).collect(),
        isr_nodes: partition.isr.iter().map(|broker| broker.0).collect(),
        offline_replicas: replicas.filter(is_offline).map(|broker| broker.0).collect(),
        ..leaderless
    };
    match directions::leader(call.core(), partition) {
        Some(id) if is_reachable(id) => {
            MetadataResponsePartition { error_code: ErrorCode::NONE, leader_id: id.0, ..row }
        }
        Some(_) if call.version >= LISTENER_ERROR_VERSION => {
            MetadataResponsePartition { error_code: ErrorCode::LISTENER_NOT_FOUND, ..row }
        }
        _ => row,
    }
}

fn describe(call: &Call, cluster: &Cluster, topic: &Topic) -> MetadataResponseTopic {
    let partitions = (0..topic.width()).map(|at| describe_partition(call, cluster, topic, at));
    MetadataResponseTopic {
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: topic.is_internal(),
        partitions: partitions.collect(),
        ..Default::default()
    }
}

/// Whether a transactional producer may be asking. If its group's coordinator leaves the list of
/// brokers before librdkafka has found the next, it stops looking, and never sends its offsets.
fn may_be_for_transactions(cluster: &Cluster, asked: Option<&[Found<'_>]>) -> bool {
    let mut topics = asked.into_iter().flatten().flatten();
    cluster.topic(TRANSACTIONS_TOPIC).is_some() && topics.any(|topic| !topic.is_internal())
}

fn brokers(call: &Call, cluster: &Cluster, with_late: bool) -> Vec<MetadataResponseBroker> {
    let (core, now) = (call.core(), Instant::now());
    let shown = cluster.brokers().filter(|broker| {
        directions::is_shown(core, broker)
            || with_late && core.missed.borrow().went_lately(broker.id, now)
    });
    let rows = shown.filter_map(|broker| {
        let address = directions::address(&call.client, cluster, broker.id)?;
        Some(MetadataResponseBroker {
            node_id: broker.id.0,
            host: address.host.clone(),
            port: address.port.into(),
            rack: broker.rack.clone(),
        })
    });
    rows.collect()
}

impl Handler for MetadataRequest {
    const RULE: Rule<Self> = Rule::EachItem;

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
                failures = Box::pin(auto_create(&call, topics)).await;
            }
        }

        async move {
            let (cluster, rights) = (call.core().cluster(), call.rights());
            let found: Option<Vec<Found<'_>>> = asked.map(|topics| {
                let find = |topic| find(&cluster, &rights, topic, call.version, &failures);
                topics.into_iter().map(find).collect()
            });
            let is_listed =
                |topic: &&Arc<Topic>| rights.allow(Operation::Describe, Target::Topic(&topic.name));
            let size = |topic: &Arc<Topic>| {
                (2 + topic.width() as usize) * PARTITION_BYTES + 2 * topic.name.len()
            };
            let bytes = match &found {
                Some(found) => found.iter().flatten().map(|topic| size(topic)).sum(),
                None => cluster.topics_unsorted().filter(is_listed).map(size).sum(),
            };
            let with_late = may_be_for_transactions(&cluster, found.as_deref());
            let memory = call.reserve_response(bytes).await;
            let found =
                found.unwrap_or_else(|| cluster.topics().filter(is_listed).map(Ok).collect());

            let topics = found.into_iter().map(|found| {
                let mut row = found.map_or_else(|row| row, |it| describe(&call, &cluster, it));
                if let Some(name) = row.name.as_ref().filter(|_| shows_operations(row.error_code)) {
                    let are_wanted = self.include_topic_authorized_operations;
                    row.topic_authorized_operations =
                        rights.operations(are_wanted, Target::Topic(name));
                }
                row
            });
            let response = MetadataResponse {
                brokers: brokers(&call, &cluster, with_late),
                cluster_id: cluster.id().map(|id| id.to_string()),
                // Any broker takes admin requests.
                controller_id: call.core().shared.broker.0,
                topics: topics.collect(),
                cluster_authorized_operations: rights
                    .operations(self.include_cluster_authorized_operations, Target::Cluster),
                ..Default::default()
            };
            Reply::Send(response, memory)
        }
    }
}
