//! DescribeTopicPartitions 0: Metadata in pages, in order of name, with the electable replicas.
//! It never creates a topic.

use std::ops::Range;

use millrace_metadata::{Cluster, Operation, Topic};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_topic_partitions::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionRow,
    DescribeTopicPartitionsResponseTopic as TopicRow,
};
use millrace_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
};

use crate::handlers::metadata::{self, PARTITION_BYTES, find_topic};
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};
use crate::limits::PAGE_PARTITIONS;

/// A topic's name, and its share of a page.
type Part<'a> = (&'a str, Result<(&'a Topic, Range<i32>), ErrorCode>);

/// The page that was asked for, and where the next one starts.
fn page<'a>(
    cluster: &'a Cluster,
    rights: &Rights<'_>,
    request: &'a DescribeTopicPartitionsRequest,
) -> (Vec<Part<'a>>, Option<Cursor>) {
    let is_listed = |name: &&str| rights.allow(Operation::Describe, Target::Topic(name));
    let mut names: Vec<&str> = match request.topics.as_slice() {
        [] => cluster.topics_unsorted().map(|topic| &*topic.name).filter(is_listed).collect(),
        asked => asked.iter().map(|topic| topic.name.as_str()).collect(),
    };
    names.sort_unstable();
    names.dedup();
    let (first_name, first_index) = match &request.cursor {
        None => ("", 0),
        Some(Cursor { topic_name, partition_index }) => {
            let is_asked_for = request.topics.is_empty() || names.contains(&topic_name.as_str());
            if *partition_index < 0 || !is_asked_for {
                // With no topic named, the cursor's own carries the error.
                if request.topics.is_empty() {
                    names = vec![topic_name];
                }
                let refuse = |name| (name, Err(ErrorCode::INVALID_REQUEST));
                return (names.into_iter().map(refuse).collect(), None);
            }
            (topic_name.as_str(), *partition_index)
        }
    };

    let mut room = request.response_partition_limit.clamp(1, PAGE_PARTITIONS);
    let mut parts = Vec::new();
    for name in names.into_iter().filter(|name| *name >= first_name) {
        let from = |partition_index| Some(Cursor { topic_name: name.into(), partition_index });
        if room == 0 {
            return (parts, from(0));
        }
        let checked =
            rights.check(Operation::Describe, Target::Topic(name)).map_err(ErrorCode::from);
        match checked.and_then(|()| find_topic(cluster, name)) {
            Err(code) => parts.push((name, Err(code))),
            Ok(topic) => {
                let start = if name == first_name { first_index.min(topic.width()) } else { 0 };
                let end = topic.width().min(start + room);
                parts.push((name, Ok((&**topic, start..end))));
                if end < topic.width() {
                    return (parts, from(end));
                }
                room -= end - start;
            }
        }
    }
    (parts, None)
}

fn describe_partition(call: &Call, cluster: &Cluster, topic: &Topic, index: i32) -> PartitionRow {
    let row = metadata::describe_partition(call, cluster, topic, index);
    let electable = topic.partition(index).into_iter().flat_map(|partition| &partition.electable);
    PartitionRow {
        // Here a leader of -1 says it all.
        error_code: ErrorCode::NONE,
        partition_index: index,
        leader_id: row.leader_id,
        leader_epoch: row.leader_epoch,
        replica_nodes: row.replica_nodes,
        isr_nodes: row.isr_nodes,
        eligible_leader_replicas: Some(electable.map(|broker| broker.0).collect()),
        last_known_elr: Some(Vec::new()),
        offline_replicas: row.offline_replicas,
    }
}

fn describe(call: &Call, cluster: &Cluster, (name, part): Part<'_>) -> TopicRow {
    let are_shown = part.as_ref().err().is_none_or(|code| metadata::shows_operations(*code));
    let topic_authorized_operations = call.rights().operations(are_shown, Target::Topic(name));
    let name = Some(name.to_owned());
    match part {
        Err(error_code) => {
            TopicRow { error_code, name, topic_authorized_operations, ..Default::default() }
        }
        Ok((topic, indexes)) => TopicRow {
            error_code: ErrorCode::NONE,
            name,
            topic_id: topic.id,
            is_internal: topic.is_internal(),
            partitions: indexes.map(|at| describe_partition(call, cluster, topic, at)).collect(),
            topic_authorized_operations,
        },
    }
}

impl Handler for DescribeTopicPartitionsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeTopicPartitionsResponse>> + 'static {
        async move {
            let cluster = call.core().cluster();
            let (parts, next_cursor) = page(&cluster, &call.rights(), &self);
            let rows = parts.iter().map(|(_, part)| 2 + part.as_ref().map_or(0, |it| it.1.len()));
            let memory = call.reserve_response(rows.sum::<usize>() * PARTITION_BYTES).await;
            let topics = parts.into_iter().map(|part| describe(&call, &cluster, part)).collect();
            let response =
                DescribeTopicPartitionsResponse { topics, next_cursor, throttle_time_ms: 0 };
            Reply::Send(response, memory)
        }
    }
}
