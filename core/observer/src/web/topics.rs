//! The tables of topics and of partitions, with what is in trouble first.

use millrace_balancer::Load;
use millrace_metadata::{Cluster, Partition, Replica, Topic};
use serde_json::{Value, json};

use super::census::{Census, State};
use super::query::Query;
use crate::console::Usage;

pub(super) fn list(cluster: &Cluster, usage: &Usage, query: &Query) -> Value {
    let wanted = cluster.topics_unsorted().filter(|topic| query.matches(&topic.name));
    let mut topics = Vec::from_iter(wanted.map(|topic| (rank(topic), topic)));
    topics.sort_unstable_by_key(|&(rank, topic)| (rank, topic.is_internal(), &topic.name));
    query.slice(&topics, |(_, topic)| {
        let mut census = Census::default();
        topic.partitions().iter().for_each(|partition| census.add(topic, partition));
        let loads = topic.partitions().iter().map(|partition| load(usage, partition));
        let load = loads.reduce(|sum, load| Some(sum? + load?)).flatten();
        json!({
            "name": topic.name,
            "replication": topic.replication(),
            "census": census,
            "bytes_in": load.map(|load| load.bytes_in.round()),
            "disk_bytes": load.map(|load| load.disk_bytes),
        })
    })
}

/// A topic that does not exist has none.
pub(super) fn partitions(cluster: &Cluster, usage: &Usage, query: &Query) -> Value {
    let topic = cluster.topic(&query.subject).into_iter();
    let mut all = Vec::from_iter(topic.flat_map(|topic| {
        topic.partitions().iter().map(|partition| (State::of(topic, partition), partition))
    }));
    all.sort_by_key(|&(state, _)| state);
    query.slice(&all, |&(state, partition)| {
        let load = load(usage, partition);
        let replica = |it: &Replica| {
            json!({"broker": it.broker, "core": it.core, "role": role(partition, it)})
        };
        json!({
            "index": partition.index,
            "state": state,
            "pinned": partition.is_pinned,
            "replicas": Value::from_iter(partition.replicas.iter().map(replica)),
            "bytes_in": load.map(|load| load.bytes_in.round()),
            "disk_bytes": load.map(|load| load.disk_bytes),
        })
    })
}

/// A move is no trouble, and a topic should not change its place in the list for one.
fn rank(topic: &Topic) -> State {
    topic.partitions().iter().map(|it| State::of(topic, it)).fold(State::Moving, Ord::min)
}

/// The leader's, if its broker has reported.
fn load(usage: &Usage, partition: &Partition) -> Option<Load> {
    let leader = partition.leader.filter(|leader| usage.free_bytes.contains_key(leader))?;
    Some(usage.of(partition.replica_on(leader)?.id))
}

fn role(partition: &Partition, replica: &Replica) -> &'static str {
    match replica.broker {
        broker if partition.leader == Some(broker) => "leader",
        broker if partition.isr.contains(&broker) => "in-sync",
        broker if partition.is_adding(broker) => "joining",
        _ => "out-of-sync",
    }
}
