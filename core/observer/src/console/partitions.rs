//! The tables about partitions, which several commands show.

use millrace_metadata::{BrokerId, CoreId, Partition, Topic};

use super::answer::Cell;
use super::{Answer, Usage};

pub(super) fn id(topic: &Topic, index: i32) -> String {
    format!("{}/{index}", topic.name)
}

pub(super) fn core_id(broker: BrokerId, core: CoreId) -> Cell {
    Cell::Text(format!("{broker}:{core}"))
}

pub(super) fn of(topic: &Topic) -> impl Iterator<Item = (&Topic, &Partition)> {
    topic.partitions().iter().map(move |partition| (topic, partition))
}

/// Every set is in the order of the replicas, so that the columns compare at a glance.
fn brokers(partition: &Partition, wanted: impl Fn(&BrokerId) -> bool) -> Cell {
    Cell::brokers(partition.replicas.iter().map(|each| each.broker).filter(wanted))
}

pub(super) fn table<'a>(
    answer: Answer,
    partitions: impl IntoIterator<Item = (&'a Topic, &'a Partition)>,
) -> Answer {
    let rows = partitions.into_iter().map(|(topic, partition)| {
        let state = match partition.isr.len() {
            _ if partition.leader.is_none() => "offline",
            isr if isr < topic.min_isr(partition) => "below-min-isr",
            _ if partition.is_moving() => "moving",
            isr if isr < partition.replicas.len() => "under-replicated",
            _ => "healthy",
        };
        [
            Cell::Text(id(topic, partition.index)),
            partition.leader.map_or(Cell::Empty, |id| Cell::Number(id.0.into())),
            Cell::Number(partition.leader_epoch.0.into()),
            brokers(partition, |_| true),
            Cell::Numbers(partition.replicas.iter().map(|each| each.core.0.into()).collect()),
            brokers(partition, |id| partition.isr.contains(id)),
            brokers(partition, |id| partition.electable.contains(id)),
            brokers(partition, |id| partition.unavailable.contains(id)),
            Cell::Flag(partition.is_pinned),
            Cell::text(state),
        ]
    });
    let columns = [
        "id",
        "leader",
        "epoch",
        "replicas",
        "cores",
        "isr",
        "electable",
        "unavailable",
        "pinned",
        "state",
    ];
    answer.table("partitions", columns, rows)
}

/// The table of partitions, and that of their moves if there are any.
pub(super) fn with_moves<'a>(
    answer: Answer,
    partitions: impl IntoIterator<Item = (&'a Topic, &'a Partition)>,
    usage: &Usage,
) -> Answer {
    let mut partitions = Vec::from_iter(partitions);
    let answer = table(answer, partitions.iter().copied());
    partitions.retain(|(_, partition)| partition.is_moving());
    if partitions.is_empty() {
        return answer;
    }
    let rows = partitions.into_iter().map(|(topic, partition)| {
        let [copied, total] = match usage.copied(partition) {
            Some(bytes) => bytes.map(Cell::Bytes),
            None => [Cell::Unknown, Cell::Unknown],
        };
        [
            Cell::Text(id(topic, partition.index)),
            brokers(partition, |id| !partition.added().contains(id)),
            Cell::brokers(partition.target()),
            copied,
            total,
        ]
    });
    answer.table("moves", ["id", "from", "to", "copied_bytes", "total_bytes"], rows)
}

pub(super) fn replicas(answer: Answer, partition: &Partition, usage: &Usage) -> Answer {
    let rows = partition.replicas.iter().map(|replica| {
        let role = match replica.broker {
            broker if partition.leader == Some(broker) => "leader",
            broker if partition.isr.contains(&broker) => "in-sync",
            broker if partition.electable.contains(&broker) => "electable",
            _ => "out-of-sync",
        };
        let replaces = partition.replacements().find(|&(_, to)| to == replica.broker);
        let [bytes_in, bytes_out, requests, disk_bytes] =
            usage.cells(replica.broker, usage.of(replica.id));
        [
            Cell::Number(replica.broker.0.into()),
            core_id(replica.broker, replica.core),
            Cell::text(role),
            replaces.map_or(Cell::Empty, |(from, _)| Cell::Number(from.0.into())),
            bytes_in,
            bytes_out,
            requests,
            disk_bytes,
        ]
    });
    let columns =
        ["broker", "core", "role", "replaces", "bytes_in", "bytes_out", "requests", "disk_bytes"];
    answer.table("replicas", columns, rows)
}
