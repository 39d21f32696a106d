//! All of the page but its long tables. Its size does not grow with the number of partitions.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use millrace_metadata::message::{FromBroker, ToBroker, Vitals};
use millrace_metadata::{Broker, ClusterId};
use serde_json::{Value, json};

use super::census::{Tally, broker_state, members};
use super::rates::{Activity, Rates};
use super::{apart, moves, quorum};
use crate::console::Usage;
use crate::node::Node;
use crate::wire::{WireError, within};

/// A frozen broker still accepts connections. One with a stuck core answers after a second.
const DEADLINE: Duration = Duration::from_secs(2);

/// `None` if the broker was not asked, being down.
type Answer = Option<Result<Vitals, WireError>>;

pub(super) async fn gather(node: &Node, usage: &Usage, rates: &mut Rates) -> Value {
    let cluster = node.feed.cluster();
    let asking = Vec::from_iter(members(&cluster).map(|broker| ask(node, cluster.id(), broker)));
    let counted = cluster.clone();
    let (answers, tally) = tokio::join!(join_all(asking), apart(move || Tally::of(&counted)));

    let answered = || members(&cluster).zip(&answers);
    let sample = HashMap::from_iter(answered().filter_map(|(broker, answer)| {
        Some((broker.incarnation, answer.as_ref()?.as_ref().ok()?.clone()))
    }));
    let now = Instant::now();
    let active = rates.take(sample, now);
    let brokers = answered()
        .map(|(broker, answer)| describe(broker, &tally, answer, active.get(&broker.incarnation)));
    json!({
        "cluster_id": cluster.id().map(|id| id.to_string()),
        "quorum": quorum::describe(node),
        "census": tally.census,
        "brokers": Value::from_iter(brokers),
        "history": rates.history(now),
        "moves": moves::describe(node, &cluster, &tally, usage),
    })
}

async fn ask(node: &Node, cluster_id: Option<ClusterId>, broker: &Broker) -> Answer {
    let question = ToBroker::Vitals(cluster_id.filter(|_| !broker.is_fenced())?);
    let call = node.ask(&broker.internal_address, question);
    Some(within(DEADLINE, call).await.and_then(|answer| match answer {
        FromBroker::Vitals(vitals) => Ok(vitals),
        _ => Err(WireError::OutOfTurn),
    }))
}

fn describe(broker: &Broker, tally: &Tally, answer: &Answer, activity: Option<&Activity>) -> Value {
    let vitals = answer.as_ref().and_then(|answer| answer.as_ref().ok());
    let cores = tally.cores(broker).enumerate().map(|(core, held)| {
        json!({
            "replicas": held.replicas,
            "leaders": held.leaders,
            "busy": activity.and_then(|it| *it.busy.get(core)?),
            "stuck": vitals.and_then(|it| it.cores.get(core)).is_some_and(|it| it.is_stuck),
        })
    });
    json!({
        "id": broker.id,
        "address": broker.client_address.to_string(),
        "rack": broker.rack,
        "state": broker_state(broker),
        "nearly_full": broker.is_nearly_full(),
        "problem": answer.as_ref().and_then(|it| it.as_ref().err()).map(ToString::to_string),
        "free_bytes": vitals.filter(|it| it.total_bytes > 0).map(|it| it.free_bytes),
        "bytes_in": activity.map(|it| it.flow.bytes_in.round()),
        "bytes_out": activity.map(|it| it.flow.bytes_out.round()),
        "cores": Value::from_iter(cores),
    })
}
