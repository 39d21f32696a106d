//! Asking the brokers for their load, and deciding whose disk is nearly full.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use millrace_metadata::message::{FromBroker, LoadReport, ToBroker};
use millrace_metadata::{Address, BrokerId, ClusterId, Command};
use tokio::time::{MissedTickBehavior, interval};

use super::Steering;
use crate::calls;
use crate::node::Node;
use crate::wire::{WireError, within};

const INTERVAL: Duration = Duration::from_secs(2);
/// A broker is asked again only once it has answered, or this has passed.
const DEADLINE: Duration = Duration::from_secs(5);

/// A disk is nearly full with less than this share of it free, and less than the most.
const RESERVED_SHARE: u64 = 20;
const MOST_RESERVED_BYTES: u64 = 5 << 30;

pub(super) async fn run(node: &Node, steering: &Steering) -> Infallible {
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut asked, mut calls) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Some(broker) = calls.next() => {
                asked.remove(&broker);
                continue;
            }
        }
        let cluster = node.feed.cluster();
        let Some(cluster_id) = cluster.id() else { continue };
        for broker in cluster.brokers().filter(|it| it.is_alive() && asked.insert(it.id)) {
            let (id, address) = (broker.id, broker.internal_address.clone());
            calls.push(async move {
                if let Err(cause) =
                    within(DEADLINE, survey(node, steering, cluster_id, id, &address)).await
                {
                    tracing::debug!("broker {id} did not report its load: {cause}");
                }
                id
            });
        }
    }
}

async fn survey(
    node: &Node,
    steering: &Steering,
    cluster_id: ClusterId,
    broker: BrokerId,
    address: &Address,
) -> Result<(), WireError> {
    let FromBroker::Load(report) = calls::ask(address, ToBroker::Load(cluster_id)).await? else {
        return Err(WireError::OutOfTurn);
    };
    let arrived = Instant::now();
    let was_full = node.feed.cluster().broker(broker).is_some_and(|it| it.is_nearly_full());
    let (is_full, free_mib) = (is_nearly_full(&report, was_full), report.free_bytes >> 20);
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
    Ok(())
}

/// It takes twice the reserve to stop being so, or a disk at the limit would flap.
pub(crate) fn is_nearly_full(report: &LoadReport, was: bool) -> bool {
    let reserved = (report.total_bytes / RESERVED_SHARE).min(MOST_RESERVED_BYTES);
    match report.total_bytes {
        // The broker could not measure its disk.
        0 => was,
        _ => report.free_bytes < if was { 2 * reserved } else { reserved },
    }
}
