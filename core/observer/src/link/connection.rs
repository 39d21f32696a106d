//! The broker's side of one connection, from its registration to its end.

use std::sync::Arc;

use millrace_metadata::message::{FromObserver, MessageError, Term, ToObserver};
use millrace_metadata::{
    Address, Cluster, Outcome, RegisterError, Registered, Registration, ReplayError,
};
use tokio::sync::{mpsc, watch};

use super::admin::{AdminError, Call, Reply, Versioned};
use crate::wire::{DEADLINE, Reader, WireError, Writer, within};

/// Requests sent and not yet answered. At the limit, sending pauses.
const IN_FLIGHT: usize = 64;

pub(super) struct Connection {
    pub(super) address: Address,
    /// The term in which that observer leads. It ends the session with the term, so this and a
    /// change's version are that change's position.
    pub(super) term: Term,
    reader: Reader,
    writer: Writer,
}

impl Connection {
    pub(super) async fn open(
        (mut reader, mut writer): (Reader, Writer),
        address: Address,
        term: Term,
        registration: &Registration,
    ) -> Result<Result<(Self, Registered, Cluster), RegisterError>, WireError> {
        if !registration.listeners.is_empty() {
            writer.send(ToObserver::Listeners(registration.listeners.clone())).await?;
        }
        writer.send(ToObserver::Register(registration.clone())).await?;
        match within(DEADLINE, reader.receive()).await? {
            FromObserver::Welcome(registered, snapshot) => {
                let cluster = Cluster::restore(&snapshot).map_err(malformed)?;
                Ok(Ok((Self { address, term, reader, writer }, registered, cluster)))
            }
            FromObserver::Refused(refusal) => Ok(Err(refusal)),
            _ => Err(WireError::OutOfTurn),
        }
    }

    /// Returns why it ended. The replies still owed are dropped, which their callers read as an
    /// unknown outcome.
    pub(super) async fn run(
        self,
        queue: &mut mpsc::Receiver<Call>,
        publish: &watch::Sender<Arc<Cluster>>,
    ) -> WireError {
        let (sent, owed) = mpsc::channel(IN_FLIGHT);
        let (received, answers) = mpsc::channel(IN_FLIGHT);
        let version = self.reader.peer_version();
        let ended = tokio::select! {
            ended = send_calls(self.writer, version, queue, sent) => ended,
            ended = take_news(self.reader, publish, received) => ended,
            ended = deliver_answers(owed, answers) => ended,
        };
        ended.err().unwrap_or(WireError::Closed)
    }
}

async fn send_calls(
    mut writer: Writer,
    observer_version: u16,
    queue: &mut mpsc::Receiver<Call>,
    sent: mpsc::Sender<Reply>,
) -> Result<(), WireError> {
    while let Ok(slot) = sent.reserve().await
        && let Some(Call { frame, first_version, reply }) = queue.recv().await
    {
        if first_version > observer_version {
            // It would end the session, on which replication depends.
            let _ = reply.send(Err(AdminError::OldObserver));
        } else if !reply.is_closed() {
            slot.send(reply);
            writer.send_bytes(&frame).await?;
        }
    }
    Ok(())
}

async fn take_news(
    mut reader: Reader,
    publish: &watch::Sender<Arc<Cluster>>,
    received: mpsc::Sender<Versioned<Outcome>>,
) -> Result<(), WireError> {
    loop {
        match reader.receive().await? {
            FromObserver::Change(change) => {
                let mut cluster = Cluster::clone(&publish.borrow());
                cluster.replay(&change).map_err(malformed)?;
                publish.send_replace(Arc::new(cluster));
            }
            FromObserver::Reply { version, outcome } => {
                let answer = Versioned { version, value: outcome };
                received.send(answer).await.map_err(|_| WireError::Closed)?;
            }
            FromObserver::Welcome(..) | FromObserver::Refused(_) | FromObserver::Quorum(_) => {
                return Err(WireError::OutOfTurn);
            }
        }
    }
}

/// Apart from reading, so that a frozen observer is noticed without interrupting a frame.
async fn deliver_answers(
    mut owed: mpsc::Receiver<Reply>,
    mut answers: mpsc::Receiver<Versioned<Outcome>>,
) -> Result<(), WireError> {
    while let Some(reply) = owed.recv().await {
        let answer =
            within(DEADLINE, async { answers.recv().await.ok_or(WireError::Closed) }).await?;
        // The caller may have stopped waiting.
        let _ = reply.send(Ok(answer));
    }
    Ok(())
}

fn malformed(error: ReplayError) -> WireError {
    MessageError::Malformed(error.to_string()).into()
}
