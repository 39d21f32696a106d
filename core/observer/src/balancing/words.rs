//! The balancer's steps as people read them.

use millrace_balancer::describe;
use millrace_metadata::{Cluster, PartitionKey, Step};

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
    let change = cluster.partition(key).map(|partition| describe(partition, step));
    Decision {
        partition: format!("{topic}/{}", key.index),
        change: change.unwrap_or_default(),
        reason,
    }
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
