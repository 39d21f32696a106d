//! Asking the brokers for their load, and deciding whose disk is nearly full.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use millrace_balancer::Disk;
use millrace_metadata::message::{FromBroker, LoadReport, ToBroker};
use millrace_metadata::{Address, BrokerId, ClusterId, Command, Version};
use tokio::time::{MissedTickBehavior, interval};

use super::Steering;
use crate::node::Node;
use crate::wire::{WireError, within};

const INTERVAL: Duration = Duration::from_secs(2);
/// A broker is asked again only once it has answered, or this has passed.
const DEADLINE: Duration = Duration::from_secs(5);

/// A broker whose reports and metadata have stayed the same for this many rounds is asked only once
/// in as many, since taking in reports is much of what an idle observer does.
const RESTING_ROUNDS: u32 = 3;

#[derive(Default)]
struct Rest {
    version: Version,
    requests: Option<u64>,
    rounds: u32,
}

impl Rest {
    fn is_due(&mut self, version: Version) -> bool {
        let is_same = std::mem::replace(&mut self.version, version) == version;
        self.rounds = if is_same { self.rounds.wrapping_add(1) } else { 0 };
        self.rounds < RESTING_ROUNDS || self.rounds.is_multiple_of(RESTING_ROUNDS)
    }

    /// Takes the sum of a report's requests, if there was a report.
    fn note(&mut self, requests: Option<u64>) {
        if std::mem::replace(&mut self.requests, requests) != requests || requests.is_none() {
            self.rounds = 0;
        }
    }
}

pub(super) async fn run(node: &Node, steering: &Steering) -> Infallible {
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut asked, mut calls) = (BTreeSet::new(), FuturesUnordered::new());
    let mut rests = BTreeMap::<BrokerId, Rest>::new();
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Some((broker, requests)) = calls.next() => {
                rests.entry(broker).or_default().note(requests);
                asked.remove(&broker);
                continue;
            }
        }
        let cluster = node.feed.cluster();
        let Some(cluster_id) = cluster.id() else { continue };
        for broker in cluster.brokers().filter(|broker| broker.is_alive()) {
            let (id, address) = (broker.id, broker.internal_address.clone());
            if rests.entry(id).or_default().is_due(cluster.version()) && asked.insert(id) {
                calls.push(async move {
                    let result = within(DEADLINE, survey(node, steering, cluster_id, id, &address));
                    let missed = |cause: &WireError| {
                        tracing::debug!("broker {id} did not report its load: {cause}");
                    };
                    (id, result.await.inspect_err(missed).ok())
                });
            }
        }
    }
}

/// Gives the sum of the report's requests.
async fn survey(
    node: &Node,
    steering: &Steering,
    cluster_id: ClusterId,
    broker: BrokerId,
    address: &Address,
) -> Result<u64, WireError> {
    let answer = node.ask(address, ToBroker::Load(cluster_id)).await?;
    let FromBroker::Load(report) = answer else { return Err(WireError::OutOfTurn) };
    let arrived = Instant::now();
    let was_full = node.feed.cluster().broker(broker).is_some_and(|it| it.is_nearly_full());
    let (is_full, free_mib) = (is_nearly_full(&report, was_full), report.free_bytes >> 20);
    let requests = report.replicas.iter().fold(0, |sum, it| it.requests.wrapping_add(sum));
    steering.take_report(broker, report, arrived).await;
    // If this fails, the next report tries again.
    if is_full != was_full
        && node.proposer.decide(Command::SetNearlyFull(broker, is_full)).await.is_some()
    {
        match is_full {
            true => tracing::warn!("broker {broker} gets no new replicas: {free_mib} MiB are free"),
            false => tracing::info!("broker {broker} has room for new replicas again"),
        }
    }
    Ok(requests)
}

/// It takes twice the reserve to stop being so, or a disk at the limit would flap.
pub(crate) fn is_nearly_full(report: &LoadReport, was: bool) -> bool {
    let &LoadReport { free_bytes, total_bytes, .. } = report;
    let reserved = Disk { free_bytes, total_bytes, departing_bytes: 0 }.reserve();
    match total_bytes {
        // The broker could not measure its disk.
        0 => was,
        _ => free_bytes < if was { 2 * reserved } else { reserved },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_broker_is_asked_less_often_until_anything_changes() {
        let mut rest = Rest::default();
        let mut round = |version, requests| {
            let is_due = rest.is_due(Version(version));
            if is_due {
                rest.note(Some(requests));
            }
            if is_due { 'x' } else { '.' }
        };
        let mut rounds = |count, version, requests| -> String {
            (0..count).map(|_| round(version, requests)).collect()
        };
        assert_eq!(rounds(8, 1, 5), "xxxx..x.");
        assert_eq!(rounds(6, 1, 6), ".xxxx.");
        assert_eq!(rounds(2, 2, 6), "xx");
    }
}
