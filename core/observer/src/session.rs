//! The observer's side of a connection, and of a broker's session in particular.
//!
//! When a command's outcome is unknown the connection closes, which tells the broker just that.

use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::message::{FromObserver, Request, Service, ToObserver};
use millrace_metadata::{Change, Command, Outcome, RegisterError, Registered, Registration};
use millrace_protocol::TopicId;
use tokio::net::TcpStream;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::sync::{broadcast, mpsc};

use crate::node::Node;
use crate::proposer::{Pending, Proposer};
use crate::wire::{self, GREETING_DEADLINE, Reader, WireError, Writer, within};
use crate::{Pass, liveness, operator, quorum, random_id};

/// Unanswered requests from one broker. At the limit, reading pauses.
const IN_FLIGHT: usize = 64;

/// For a message that says what a connection is for. It has a few addresses at most.
const OPENING_BYTES: usize = 16 << 10;

/// Longer than a dead broker can go unfenced, unless it is its cluster's only one.
const RIVAL_DEADLINE: Duration = Duration::from_secs(4);

pub(crate) async fn converse(
    stream: TcpStream,
    pass: Pass,
    node: Arc<Node>,
) -> Result<(), WireError> {
    let caller = node.caller.trust.admit(stream, &pass).await?;
    let (mut reader, mut writer) = wire::answer(caller, Service::Observer).await?;
    let (mut told, mut listeners) = (None, Vec::new());
    loop {
        let opening = within(GREETING_DEADLINE, reader.receive_at_most(OPENING_BYTES));
        let opening = opening.await.map_err(WireError::quietly)?;
        pass.leave();
        match opening {
            ToObserver::Locate { cluster_id, observers } => {
                if cluster_id.is_none() || observers.len() < 2 {
                    node.leads.want_founding();
                } else if node.cluster_id().is_none() {
                    node.leads.follow(observers);
                }
                let quorum = node.quorum();
                told = Some(quorum.term);
                writer.send(FromObserver::Quorum(quorum)).await?;
            }
            ToObserver::Listeners(given) => listeners = given,
            ToObserver::Register(broker) => {
                let broker = Registration { listeners, ..broker };
                // The broker takes all that follows to be of the term that it was told.
                let term = node.led_term().filter(|term| told == Some(*term));
                let term = term.ok_or(WireError::Closed)?;
                return tokio::select! {
                    ended = serve_broker(&node, broker, reader, writer) => ended,
                    () = node.until_leading(|now| now != Some(term)) => Ok(()),
                };
            }
            ToObserver::Heartbeat(first) => {
                return liveness::converse(&node, first, reader, writer).await;
            }
            ToObserver::Peer => return quorum::converse(&node, reader, writer).await,
            ToObserver::Console => return operator::converse(&node, reader, writer).await,
            ToObserver::Request(_) => return Err(WireError::OutOfTurn),
        }
    }
}

async fn serve_broker(
    node: &Node,
    registration: Registration,
    reader: Reader,
    mut writer: Writer,
) -> Result<(), WireError> {
    let registered = match register(node, registration).await? {
        Ok(registered) => registered,
        Err(refusal) => return writer.send(FromObserver::Refused(refusal)).await,
    };
    let (cluster, changes) = node.feed.subscribe();
    writer.send(FromObserver::Welcome(registered, cluster.snapshot())).await?;
    drop(cluster);

    let (submitted, unanswered) = mpsc::channel(IN_FLIGHT);
    tokio::select! {
        ended = take_requests(reader, registered, &node.proposer, submitted) => ended,
        ended = send_news(writer, changes, unanswered) => ended,
    }
}

/// Metadata is begun only for a broker that has no data. So an observer whose directory was lost
/// stays empty, and can still be restored.
async fn register(
    node: &Node,
    registration: Registration,
) -> Result<Result<Registered, RegisterError>, WireError> {
    if registration.cluster_id.is_none() && node.feed.cluster().id().is_none() {
        let id = node.cluster_id().ok_or(WireError::Closed)?;
        node.proposer.decide(Command::Found(id)).await.ok_or(WireError::Closed)?;
    }
    let _ = tokio::time::timeout(RIVAL_DEADLINE, judge_rival(node, &registration)).await;
    match node.proposer.decide(Command::Register(registration)).await {
        Some(Outcome::Registered(result)) => Ok(result),
        _ => Err(WireError::Closed),
    }
}

/// A broker that returns at once with an empty disk may find its former self not yet fenced. This
/// waits until that one has either been fenced or shown that it is alive.
async fn judge_rival(node: &Node, new: &Registration) {
    let cluster = node.feed.cluster();
    if cluster.brokers().any(|broker| broker.directory == new.directory) {
        return;
    }
    let Some(rival) = cluster.brokers().filter(|old| old.is_alive()).find(|old| {
        new.broker_id.map_or(old.client_address == new.client_address, |id| id == old.id)
    }) else {
        return;
    };
    // One more heartbeat may have been on its way when the rival died.
    let proof = node.liveness.beats(rival.incarnation) + 2;
    while node.feed.cluster().broker(rival.id).is_some_and(|now| now.is_alive())
        && node.liveness.beats(rival.incarnation) < proof
    {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn take_requests(
    mut reader: Reader,
    sender: Registered,
    proposer: &Proposer,
    submitted: mpsc::Sender<Pending>,
) -> Result<(), WireError> {
    while let Ok(slot) = submitted.reserve().await {
        let ToObserver::Request(request) = reader.receive().await? else {
            return Err(WireError::OutOfTurn);
        };
        slot.send(proposer.submit(command_for(request, sender)).await);
    }
    Ok(())
}

/// What a registered broker asks of the cluster, with ids for the topics that it creates.
pub fn command_for(request: Request, sender: Registered) -> Command {
    match request {
        Request::CreateTopics { topics, validate_only } => {
            let topics = topics.into_iter().map(|topic| (TopicId(random_id()), topic)).collect();
            Command::CreateTopics { topics, validate_only }
        }
        Request::DeleteTopics(topics) => Command::DeleteTopics(topics),
        Request::CreateOffsetsTopic => Command::CreateOffsetsTopic(TopicId(random_id())),
        Request::CreateTransactionsTopic => Command::CreateTransactionsTopic(TopicId(random_id())),
        Request::CreatePartitions { growths, validate_only } => {
            Command::CreatePartitions { growths, validate_only }
        }
        Request::AlterSettings { alterations, validate_only } => {
            Command::AlterSettings { alterations, validate_only }
        }
        Request::AllocateProducerIds => Command::AllocateProducerIds,
        Request::ChangeIsr(changes) => Command::ChangeIsr(changes),
        Request::LoseReplicas(replicas) => Command::LoseReplicas(replicas),
        Request::Rearrange(steps) => Command::Rearrange(steps),
        Request::AlterAccess(change) => Command::AlterAccess(change),
        Request::DeleteAcls(filters) => Command::DeleteAcls(filters),
        Request::HandOver => Command::HandOver { broker: sender.broker_id, epoch: sender.epoch },
    }
}

async fn send_news(
    mut writer: Writer,
    mut changes: broadcast::Receiver<Arc<Change>>,
    mut unanswered: mpsc::Receiver<Pending>,
) -> Result<(), WireError> {
    loop {
        let mut next_answer = std::pin::pin!(async { unanswered.recv().await?.await.ok() });
        let (version, outcome) = loop {
            tokio::select! {
                change = changes.recv() => {
                    let change = change.map_err(|_| WireError::Behind)?;
                    writer.send(FromObserver::Change(change)).await?;
                }
                answer = &mut next_answer => break answer.ok_or(WireError::Closed)?,
            }
        };
        // A command's change enters the feed before its answer exists, and must arrive first.
        loop {
            match changes.try_recv() {
                Ok(change) => writer.send(FromObserver::Change(change)).await?,
                Err(TryRecvError::Empty) => break,
                Err(_) => return Err(WireError::Behind),
            }
        }
        writer.send(FromObserver::Reply { version, outcome }).await?;
    }
}
