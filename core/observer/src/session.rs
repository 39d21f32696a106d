//! The observer's side of one broker's connection.
//!
//! When a command's outcome is unknown the connection closes, which tells the broker just that.

use std::sync::Arc;

use millrace_metadata::message::{FromObserver, Request, Service, ToObserver};
use millrace_metadata::{
    Change, ClusterId, Command, Outcome, RegisterError, Registered, Registration,
};
use millrace_protocol::TopicId;
use tokio::net::TcpStream;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::sync::{broadcast, mpsc};

use crate::feed::Feed;
use crate::proposer::{Pending, Proposer};
use crate::random_id;
use crate::wire::{self, GREETING_DEADLINE, Reader, WireError, Writer, within};

/// Unanswered requests from one broker. At the limit, reading pauses.
const IN_FLIGHT: usize = 64;

pub(crate) async fn converse(
    stream: TcpStream,
    proposer: Proposer,
    feed: Feed,
) -> Result<(), WireError> {
    let (mut reader, mut writer) = wire::answer(stream, Service::Observer).await?;
    let ToObserver::Register(registration) = within(GREETING_DEADLINE, reader.receive()).await?
    else {
        return Err(WireError::OutOfTurn);
    };
    let registered = match register(registration, &proposer).await? {
        Ok(registered) => registered,
        Err(refusal) => return writer.send(FromObserver::Refused(refusal)).await,
    };
    let (cluster, changes) = feed.subscribe();
    writer.send(FromObserver::Welcome(registered, cluster.snapshot())).await?;
    drop(cluster);

    let (submitted, unanswered) = mpsc::channel(IN_FLIGHT);
    tokio::select! {
        ended = take_requests(reader, &proposer, submitted) => ended,
        ended = send_news(writer, changes, unanswered) => ended,
    }
}

/// A cluster is founded only for a broker that has no data. So an observer whose directory was
/// lost stays empty, and can still be restored.
async fn register(
    registration: Registration,
    proposer: &Proposer,
) -> Result<Result<Registered, RegisterError>, WireError> {
    if registration.cluster_id.is_none() {
        let founding = proposer.submit(Command::Found(ClusterId(random_id()))).await;
        founding.await.map_err(|_| WireError::Closed)?;
    }
    match proposer.submit(Command::Register(registration)).await.await {
        Ok((_, Outcome::Registered(result))) => Ok(result),
        _ => Err(WireError::Closed),
    }
}

async fn take_requests(
    mut reader: Reader,
    proposer: &Proposer,
    submitted: mpsc::Sender<Pending>,
) -> Result<(), WireError> {
    while let Ok(slot) = submitted.reserve().await {
        let ToObserver::Request(request) = reader.receive().await? else {
            return Err(WireError::OutOfTurn);
        };
        let command = match request {
            Request::CreateTopics { topics, validate_only } => {
                let topics =
                    topics.into_iter().map(|topic| (TopicId(random_id()), topic)).collect();
                Command::CreateTopics { topics, validate_only }
            }
            Request::DeleteTopics(topics) => Command::DeleteTopics(topics),
            Request::AllocateProducerIds => Command::AllocateProducerIds,
        };
        slot.send(proposer.submit(command).await);
    }
    Ok(())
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
