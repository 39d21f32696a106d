//! The balancer's steps as people read them.

use millrace_metadata::{BrokerId, Cluster, Partition, PartitionKey, Step};

use crate::console::Decision;

/// Of a larger batch, the log has only the number.
const LOGGED: usize = 3;

pub(super) fn decision(
    cluster: &Cluster,
    key: PartitionKey,
    step: &Step,
    reason: String,
) -> Decision {
    let topic = cluster.topic_by_id(key.topic).map_or("?", |topic| &topic.name);
    let change = cluster.partition(key).map(|partition| change(partition, step));
    Decision {
        partition: format!("{topic}/{}", key.index),
        change: change.unwrap_or_default(),
        reason,
    }
}

fn change(partition: &Partition, step: &Step) -> String {
    match step {
        Step::Replicas(places) => {
            let to = list(places.iter().map(|&(broker, _)| broker));
            format!("replicas {} -> {to}", list(partition.target()))
        }
        Step::Core { broker, core } => {
            let from = partition.replica_on(*broker).map(|it| it.core).unwrap_or_default();
            format!("core {broker}:{from} -> {broker}:{core}")
        }
        Step::Leader(broker) => format!("leader {} -> {broker}", list(partition.leader)),
        Step::Renew(broker) => format!("copy afresh on {broker}"),
        Step::Cancel => "cancel".into(),
        Step::Unpin => "unpin".into(),
    }
}

fn list(brokers: impl IntoIterator<Item = BrokerId>) -> String {
    let ids = Vec::from_iter(brokers.into_iter().map(|broker| broker.to_string()));
    if ids.is_empty() { "none".into() } else { ids.join(",") }
}

pub(super) fn summary(decisions: &[Decision]) -> String {
    let shown = decisions.iter().take(LOGGED);
    let mut parts =
        Vec::from_iter(shown.map(|it| format!("{} {} ({})", it.partition, it.change, it.reason)));
    if decisions.len() > LOGGED {
        parts.push(format!("and {} more", decisions.len() - LOGGED));
    }
    parts.join("; ")
}
