//! CONNECT and DISCONNECT, which both wait for brokers to do their part.

use std::time::Duration;

use millrace_metadata::{Address, Broker, BrokerId, Cluster, Command, Partition};
use tokio::time::{Instant, sleep};

use super::answer::Cell;
use super::execute::{counted, operate};
use super::{Answer, Host, Interim, Sink, Usage, partitions};

/// How long DISCONNECT waits for its moves, which go on regardless. Whoever forwards a command
/// must wait longer than this for its answer.
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// An invited broker registers at once, after restarting its cores if it was standalone.
const REGISTRATION_WAIT: Duration = Duration::from_secs(10);

const POLL: Duration = Duration::from_millis(50);
/// Between lines of progress.
const PROGRESS: Duration = Duration::from_secs(1);

async fn wait_for<T>(
    host: &impl Host,
    limit: Duration,
    found: impl Fn(&Cluster) -> Option<T>,
) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        let found = found(&host.cluster());
        if found.is_some() || Instant::now() >= deadline {
            return found;
        }
        sleep(POLL).await;
    }
}

pub(super) async fn connect(host: &impl Host, address: &Address) -> Result<Answer, String> {
    let called = host.call_broker(address).await?;
    let before = host.cluster();
    let ours = called.cluster_id == before.id();
    if let Some(theirs) = called.cluster_id.filter(|_| !ours && called.holds_data) {
        return Err(format!(
            "the broker at {address} holds data of another cluster, {theirs}: start it with an \
             empty data directory"
        ));
    }
    // An id from elsewhere means nothing here, and the broker may get another.
    let known = called.broker_id.filter(|_| ours || called.cluster_id.is_none());
    let is_it = |broker: &&Broker| match known {
        Some(id) => broker.id == id,
        None => broker.client_address == called.client_address,
    };
    match before.brokers().filter(is_it).max_by_key(|broker| (!broker.is_released(), broker.epoch))
    {
        Some(broker) if broker.is_alive() && !ours && known.is_some() => {
            return Err(format!(
                "the broker at {address} asks for id {}, which a running broker has",
                broker.id
            ));
        }
        Some(broker) if broker.is_leaving() || broker.is_released() => {
            operate(host, Command::Readmit(broker.id)).await?
        }
        Some(broker) if broker.is_alive() && ours => {
            return Ok(
                Answer::default().note(format!("Broker {} is already connected.", broker.id))
            );
        }
        _ => {}
    }

    let joined =
        |cluster: &Cluster| Some(cluster.brokers().filter(is_it).find(|each| each.is_alive())?.id);
    if !ours || joined(&host.cluster()).is_none() {
        host.invite_broker(address).await?;
    }
    match wait_for(host, REGISTRATION_WAIT, joined).await {
        Some(id) => Ok(Answer::default().note(format!("Connected broker {id} at {address}."))),
        None => Err(format!(
            "the broker at {address} was invited, but has not registered within {} s: its log \
             says why",
            REGISTRATION_WAIT.as_secs()
        )),
    }
}

pub(super) async fn disconnect(
    host: &impl Host,
    id: BrokerId,
    force: bool,
    sink: &Sink,
) -> Result<Answer, String> {
    let before = host.cluster();
    operate(host, Command::Disconnect { broker: id, force }).await?;
    let mut answer = Answer::default();
    let planned = host.cluster();
    let lowered = before.replicas_on(id).filter(|(topic, old, _)| {
        let new = planned.topic_by_id(topic.id).and_then(|topic| topic.partition(old.index));
        new.is_some_and(|new| new.replication() < old.replication())
    });
    if let count @ 1.. = lowered.count() {
        answer = answer
            .note(format!("Warning: lowered the replication of {}.", counted(count, "partition")));
    }

    let moving = |cluster: &Cluster| {
        let mut held = cluster.topics_unsorted().flat_map(|topic| topic.partitions());
        held.any(|partition| partition.replica_on(id).is_some() && can_move(cluster, partition, id))
    };
    let (deadline, mut said) = (Instant::now() + LONGEST_WAIT, String::new());
    while Instant::now() < deadline && moving(&host.cluster()) {
        let usage = host.usage().await;
        let news = progress(&host.cluster(), &usage, id);
        if news != said && sink.try_send(Interim::Progress(news.clone())).is_ok() {
            said = news;
        }
        wait_for(host, PROGRESS, |cluster| (!moving(cluster)).then_some(())).await;
    }

    let cluster = host.cluster();
    let broker = cluster.broker(id);
    if broker.is_some_and(Broker::is_released) {
        return Ok(answer.note(format!(
            "Broker {id} holds nothing and is released. It stays out until CONNECT."
        )));
    }
    if !broker.is_some_and(Broker::is_leaving) {
        return Err(format!("broker {id} was connected again before it was released"));
    }
    let left =
        Vec::from_iter(cluster.replicas_on(id).map(|(topic, partition, _)| (&**topic, partition)));
    let advice = match left.iter().find(|(_, partition)| !can_move(&cluster, partition, id)) {
        None => format!("The moves go on: watch with LIST {id}, or repeat DISCONNECT {id} to wait"),
        Some((topic, Partition { leader: None, index, .. })) => format!(
            "{0}/{index} has no leader to copy from: start a broker that holds it, or see ELECT {0} {index}",
            topic.name
        ),
        Some(_) => format!(
            "A replacement's broker is down: start it, or repeat DISCONNECT {id} to choose another"
        ),
    };
    let held = counted(left.len(), "replica");
    Ok(partitions::with_moves(answer, left, &host.usage().await)
        .failing(format!("broker {id} is not released yet, and still holds {held}. {advice}")))
}

fn progress(cluster: &Cluster, usage: &Usage, id: BrokerId) -> String {
    let left = Vec::from_iter(cluster.replicas_on(id).map(|(_, partition, _)| partition));
    let known = left.iter().filter_map(|partition| usage.copied(partition));
    let bytes = known.reduce(|sum, each| [sum[0] + each[0], sum[1] + each[1]]);
    let copied = match bytes.map(|bytes| bytes.map(Cell::Bytes)) {
        Some([copied, total]) => format!(", with {copied} of {total} copied"),
        None => String::new(),
    };
    format!("Broker {id} has {} left to move{copied}.", counted(left.len(), "replica"))
}

fn can_move(cluster: &Cluster, partition: &Partition, from: BrokerId) -> bool {
    partition.leader.is_some()
        && partition.is_removing(from)
        && partition.target().iter().all(|&to| !partition.is_adding(to) || cluster.is_alive(to))
}
