//! When the balancer runs, and proposing what it decides.

use std::convert::Infallible;
use std::time::Duration;

use millrace_metadata::{BrokerId, Cluster, Command, Outcome};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::steering::{Steering, Trigger};
use super::words;
use crate::console::{Decision, Host};
use crate::node::Node;

/// Changes within this time make one round.
const GATHERING: Duration = Duration::from_millis(200);
/// After a broker has come or gone, others are waited for, though not for ever.
const SETTLING: Duration = Duration::from_secs(1);
const LONGEST_SETTLING: Duration = Duration::from_secs(4);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);

pub(super) async fn run(
    node: &Node,
    steering: &Steering,
    mut triggers: mpsc::Receiver<Trigger>,
) -> Infallible {
    let (mut earliest, mut backoff) = (Instant::now(), FIRST_BACKOFF);
    let mut seen = node.feed.cluster();
    loop {
        let trigger = tokio::select! {
            Some(trigger) = triggers.recv() => Some(trigger),
            () = until_due(node, steering, &seen, earliest) => None,
        };
        seen = node.feed.cluster();
        let begun = round(node, steering, trigger.is_some()).await;
        steering.set_problem(begun.as_ref().err());
        (earliest, backoff) = match begun {
            Ok(_) => (Instant::now() + GATHERING, FIRST_BACKOFF),
            Err(_) => (Instant::now() + backoff, (backoff * 2).min(LONGEST_BACKOFF)),
        };
        if let Some(trigger) = trigger {
            let _ = trigger.send(begun);
        }
    }
}

/// Resolves a moment after the metadata has changed from `seen`, or else at the balancer's deadline.
async fn until_due(node: &Node, steering: &Steering, seen: &Cluster, earliest: Instant) {
    let due = tokio::select! {
        () = steering.until_deadline() => earliest,
        () = node.feed.until_past(seen.version()) => earliest.max(Instant::now() + GATHERING),
    };
    sleep_until(due).await;

    let (mut alive, latest) = (live_brokers(seen), Instant::now() + LONGEST_SETTLING);
    while let now = live_brokers(&node.feed.cluster())
        && now != alive
        && Instant::now() < latest
    {
        alive = now;
        tokio::time::sleep(SETTLING).await;
    }
}

fn live_brokers(cluster: &Cluster) -> Vec<BrokerId> {
    cluster.brokers().filter(|broker| broker.is_alive()).map(|broker| broker.id).collect()
}

/// Returns the moves that began.
async fn round(
    node: &Node,
    steering: &Steering,
    is_triggered: bool,
) -> Result<Vec<Decision>, String> {
    let (steps, decisions): (Vec<_>, Vec<_>) =
        steering.poll(node.feed.cluster(), is_triggered).await?.into_iter().unzip();
    if steps.is_empty() {
        return Ok(decisions);
    }
    let partitions = Vec::from_iter(steps.iter().map(|step| step.partition));
    let Ok(Outcome::Rearranged(results)) = node.propose(Command::Rearrange(steps)).await else {
        steering.handle_refused(&partitions).await;
        return Err("a majority of the observers did not confirm its moves".into());
    };

    let (mut begun, mut refused) = (Vec::new(), Vec::new());
    for ((result, decision), partition) in results.into_iter().zip(decisions).zip(partitions) {
        match result {
            Ok(()) => begun.push((partition, decision)),
            Err(cause) => {
                tracing::debug!("the move of {} was refused: {cause}", decision.partition);
                refused.push(partition);
            }
        }
    }
    steering.handle_refused(&refused).await;
    node.helm.past().add(&node.feed.cluster(), &begun);
    let begun = Vec::from_iter(begun.into_iter().map(|(_, decision)| decision));
    if !begun.is_empty() {
        tracing::info!("balancing: {}", words::summary(&begun));
    }
    Ok(begun)
}
