//! MOVE and MARK UNAVAILABLE: the operator's own word on one partition.

use millrace_metadata::{
    BrokerId, Command, CoreId, Mark, Outcome, Partition, PartitionKey, Rearrangement, Step,
};
use millrace_protocol::LeaderEpoch;

use super::execute::{find_partition, unexpected};
use super::{Answer, Host, partitions};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Order {
    To(Vec<BrokerId>),
    Replace { from: BrokerId, to: BrokerId },
    Leader(BrokerId),
    Core(BrokerId, CoreId),
    Cancel,
    Auto,
}

pub(super) async fn rearrange(
    host: &impl Host,
    name: &str,
    index: i32,
    order: Order,
) -> Result<Answer, String> {
    let cluster = host.cluster();
    let (topic, partition) = find_partition(&cluster, name, index)?;
    let on_any_cores =
        |brokers: Vec<_>| Step::Replicas(brokers.iter().map(|&it| (it, None)).collect());
    let step = match order {
        Order::To(brokers) => on_any_cores(brokers),
        Order::Replace { from, to } => on_any_cores(
            replaced(partition, from, to).map_err(|problem| format!("{name}/{index} {problem}"))?,
        ),
        Order::Leader(broker) => Step::Leader(broker),
        Order::Core(broker, core) => Step::Core { broker, core },
        Order::Cancel => Step::Cancel,
        Order::Auto => Step::Unpin,
    };
    let key = PartitionKey { topic: topic.id, index };
    let order = Rearrangement { partition: key, epoch: None, step, is_manual: true };
    match host.propose(Command::Rearrange(vec![order])).await? {
        Outcome::Rearranged(mut results) if results.len() == 1 => {
            results.remove(0).map_err(|error| format!("cannot move {name}/{index}: {error}"))?
        }
        other => return Err(unexpected(&other)),
    }

    let cluster = host.cluster();
    let (topic, partition) = find_partition(&cluster, name, index)?;
    let mut answer = partitions::table(Answer::default(), [(topic, partition)]);
    if partition.is_moving() {
        answer =
            answer.note(format!("The move has begun: LIST {name}/{index} shows its progress."));
    }
    Ok(answer.note(match partition.is_pinned {
        true => format!("The balancer leaves it as it is until MOVE {name} {index} AUTO."),
        false => "The balancer may move it.".into(),
    }))
}

fn replaced(partition: &Partition, from: BrokerId, to: BrokerId) -> Result<Vec<BrokerId>, String> {
    let mut brokers = partition.target();
    if brokers.contains(&to) {
        return Err(format!("already has a replica on broker {to}"));
    }
    match brokers.iter_mut().find(|broker| **broker == from) {
        Some(broker) => *broker = to,
        None if partition.replica_on(from).is_some() => {
            return Err(format!("is already leaving broker {from}"));
        }
        None => return Err(format!("has no replica on broker {from}")),
    }
    Ok(brokers)
}

pub(super) async fn mark(
    host: &impl Host,
    name: &str,
    index: i32,
    broker: Option<BrokerId>,
    epoch: Option<LeaderEpoch>,
) -> Result<Answer, String> {
    let cluster = host.cluster();
    let (topic, partition) = find_partition(&cluster, name, index)?;
    let broker = broker.or(partition.leader).ok_or_else(|| {
        format!("{name}/{index} has no leader: say which replica to mark with BROKER")
    })?;
    if partition.replica_on(broker).is_none() {
        return Err(format!("{name}/{index} has no replica on broker {broker}"));
    }
    let leader_epoch = epoch.unwrap_or(partition.leader_epoch);
    let mark = Mark { partition: PartitionKey { topic: topic.id, index }, broker, leader_epoch };
    let is_taken = match host.propose(Command::MarkUnavailable(vec![mark])).await? {
        Outcome::Marked(results) if results.len() == 1 => results[0],
        other => return Err(unexpected(&other)),
    };

    let cluster = host.cluster();
    let (topic, partition) = find_partition(&cluster, name, index)?;
    match partition.leader_epoch {
        _ if is_taken => Ok(partitions::table(Answer::default(), [(topic, partition)])
            .note(format!("Marked {name}/{index} unavailable on broker {broker}."))),
        now if now != leader_epoch => Err(format!(
            "the mark was ignored: it names epoch {}, and {name}/{index} is at epoch {}",
            leader_epoch.0, now.0
        )),
        _ => Err(format!("the mark was ignored: LIST {name}/{index} shows its replicas")),
    }
}
