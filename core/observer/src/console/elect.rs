//! The election of last resort, when no replica with every committed record is left.

use futures_util::future::join_all;
use millrace_metadata::{Command, OperatorError, Partition};

use super::answer::Cell;
use super::execute::{explain, find_partition, operate};
use super::{Answer, Host};

/// Without `force` it only says what it would do.
pub(super) async fn elect(
    host: &impl Host,
    name: &str,
    index: i32,
    force: bool,
) -> Result<Answer, String> {
    let cluster = host.cluster();
    let (topic, partition) = find_partition(&cluster, name, index)?;
    if let Some(leader) = partition.leader {
        return Err(explain(&cluster, &OperatorError::HasLeader(leader)));
    }

    let mut calls = Vec::new();
    for replica in &partition.replicas {
        let alive = cluster.is_alive(replica.broker);
        calls.push(async move {
            if alive {
                host.log_end(replica.broker, replica.id).await
            } else {
                Err("its broker is down".into())
            }
        });
    }
    let ends = join_all(calls).await;
    let logs = partition.replicas.iter().zip(&ends);
    let rows = logs.clone().map(|(replica, end)| {
        let broker = Cell::Number(replica.broker.0.into());
        match end {
            Ok((epoch, end)) => {
                [broker, Cell::Number(epoch.0.into()), Cell::Number(end.0), Cell::Empty]
            }
            Err(problem) => [broker, Cell::Empty, Cell::Empty, Cell::text(problem)],
        }
    });
    let answer =
        Answer::default().table("replicas", ["broker", "last_epoch", "log_end", "problem"], rows);
    // The epoch comes first: a longer log of an earlier epoch ends in records that were replaced.
    let best = logs
        .filter_map(|(replica, end)| Some((*end.as_ref().ok()?, *replica)))
        .max_by_key(|(end, _)| *end);
    let Some(((_, end), chosen)) = best else {
        return Ok(answer.failing(format!(
            "no replica of {name}/{index} answers: start a broker that holds one"
        )));
    };

    let broker = chosen.broker;
    let answer = answer.note(format!(
        "Broker {broker} has the best log. Records that it lacks are lost even if they were \
         acknowledged, and offsets from {end} on are given to new records."
    ));
    if !force {
        let answer = safe_way(partition).into_iter().fold(answer, Answer::note);
        return Ok(answer.failing(format!(
            "nothing was changed: to accept the loss, use ELECT {name} {index} FORCE"
        )));
    }
    operate(host, Command::ForceElection { topic: name.into(), index, replica: chosen.id }).await?;
    let answer = answer.note(format!("Broker {broker} now leads {name}/{index}."));
    Ok(match topic.min_isr(partition) {
        1 => answer,
        min => answer.note(format!("Nothing more is committed until {min} replicas are in sync.")),
    })
}

fn safe_way(partition: &Partition) -> Option<String> {
    let brokers = Vec::from_iter(partition.electable.iter().map(ToString::to_string)).join(" or ");
    (!brokers.is_empty()).then(|| format!("Starting broker {brokers} instead would lose nothing."))
}
