//! The moves under way, which are in the metadata, and their reasons, which only the leader has.

use millrace_balancer::Reason;
use millrace_metadata::{Broker, Cluster, Partition};
use serde_json::{Value, json};

use super::census::Tally;
use crate::console::Usage;
use crate::node::Node;

pub(super) fn describe(node: &Node, cluster: &Cluster, tally: &Tally, usage: &Usage) -> Value {
    let (steering, past) = (node.helm.steering_now(), node.helm.past());
    let current = tally.moving.iter().filter_map(|&key| {
        let (topic, partition) = (cluster.topic_by_id(key.topic)?, cluster.partition(key)?);
        let brokers = partition.replicas.iter().map(|replica| replica.broker);
        let reason = past.reason(key, partition).map(String::from);
        Some(json!({
            "partition": format!("{}/{}", topic.name, key.index),
            "from": Vec::from_iter(brokers.filter(|broker| !partition.added().contains(broker))),
            "to": partition.target(),
            "reason": reason.or_else(|| evident_reason(cluster, partition)),
            "progress": usage.copied(partition),
        }))
    });
    let recent = past.recent().into_iter().rev().map(|(age, it)| {
        json!({
            "age": age.as_secs(),
            "partition": it.partition,
            "change": it.change,
            "reason": it.reason,
        })
    });
    json!({
        "policy": cluster.balancing().policy,
        "paused": cluster.balancing().is_paused,
        "problem": steering.as_ref().and_then(|it| it.problem()),
        "current": Value::from_iter(current),
        "recent": steering.is_some().then(|| Value::from_iter(recent)),
    })
}

/// For a move that this observer's balancer did not begin.
fn evident_reason(cluster: &Cluster, partition: &Partition) -> Option<String> {
    let mut going = cluster.brokers().filter(|broker| partition.is_removing(broker.id));
    if going.any(Broker::is_leaving) {
        Some(Reason::Leaving.to_string())
    } else {
        partition.is_pinned.then(|| "placed by hand".into())
    }
}
