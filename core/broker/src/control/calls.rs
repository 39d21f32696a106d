//! Answering observers: who this broker is, CONNECT's invitation, a replica's log end, groups and load.

use std::convert::Infallible;
use std::net::IpAddr;

use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use millrace_metadata::message::{FromBroker, Identity, Invitation, ToBroker};
use millrace_observer::{Lobby, Pass, Trust, WireError, answer_observer};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Duration, sleep, timeout};

use super::report;
use crate::executor::Shared;
use crate::{metrics, peers};

/// Beyond this, callers wait in the kernel's backlog.
const CONVERSATIONS: usize = 256;
/// For the first bytes on the internal listener, which say whose protocol follows.
const OPENING_DEADLINE: Duration = Duration::from_secs(5);

async fn converse<F: Future<Output = ()>>(
    callers: impl Stream<Item = TcpStream>,
    answer: impl Fn(TcpStream, Pass) -> F,
) -> Infallible {
    let (mut callers, mut open) = (std::pin::pin!(callers.fuse()), FuturesUnordered::new());
    let mut lobby = Lobby::default();
    // Kept out here, so that it outlasts a wait for the lobby that another branch cuts short.
    let mut next: Option<(IpAddr, TcpStream)> = None;
    loop {
        let waiting = next.as_ref().map(|(address, _)| *address);
        let verdict = async {
            match waiting {
                Some(address) => Some(lobby.admits(address).await),
                None => None,
            }
        };
        tokio::select! {
            Some(stream) = callers.next(), if waiting.is_none() && open.len() < CONVERSATIONS => {
                // A caller with no address has hung up.
                next = stream.peer_addr().ok().map(|address| (address.ip(), stream));
            }
            Some(is_admitted) = verdict => {
                if let Some((address, stream)) = next.take().filter(|_| is_admitted) {
                    open.push(lobby.enter(address, stream, &answer));
                }
            }
            Some(_) = open.next() => {}
            else => std::future::pending().await,
        }
    }
}

/// Serves CONNECT on the client port, and returns the first invitation that was accepted and that
/// `is_news`. Anything else that connects is closed.
pub(super) async fn until_invited(
    callers: impl Stream<Item = TcpStream>,
    trust: &Trust,
    identity: impl Fn() -> Identity,
    is_news: impl Fn(&Invitation) -> bool,
) -> Invitation {
    let (accept, mut accepted) = mpsc::channel(1);
    let answer = async |stream, pass: Pass| {
        let Ok(caller) = trust.admit(stream, &pass).await else { return };
        let mut taken = None;
        let reply = |question| {
            pass.leave();
            std::future::ready(match question {
                ToBroker::Identify => Some(FromBroker::Identity(identity())),
                ToBroker::Invite(invitation) => Some(match objection(&identity(), &invitation) {
                    Some(reason) => FromBroker::Declined(reason),
                    None => {
                        taken = Some(invitation);
                        FromBroker::Accepted
                    }
                }),
                _ => None,
            })
        };
        if answer_observer(caller, reply).await.is_ok()
            && let Some(invitation) = taken.filter(&is_news)
        {
            let _ = accept.try_send(invitation);
        }
    };
    tokio::select! {
        never = converse(callers, &answer) => match never {},
        Some(invitation) = accepted.recv() => invitation,
    }
}

fn objection(identity: &Identity, invitation: &Invitation) -> Option<String> {
    match identity.cluster_id {
        _ if invitation.observers.is_empty() => Some("the invitation names no observer".into()),
        Some(ours) if ours != invitation.cluster_id && identity.holds_data => Some(format!(
            "the broker at {} holds data of cluster {ours}: start it with an empty data directory",
            identity.client_address
        )),
        _ => None,
    }
}

/// Until the executors serve, other brokers are turned away, and call again.
pub(super) async fn serve_internal(
    callers: impl Stream<Item = TcpStream>,
    trust: &Trust,
    identity: impl Fn() -> Identity,
    shared: Option<&Shared>,
) -> Infallible {
    let reply = async |question| match (question, shared) {
        (ToBroker::Identify, _) => Some(FromBroker::Identity(identity())),
        (ToBroker::LogEnd { cluster_id, core, replica }, Some(shared))
            if cluster_id == shared.cluster_id =>
        {
            let end = shared.log_end(core, replica).await;
            Some(FromBroker::LogEnd(end.map(|(epoch, offset)| (epoch.0, offset.0))))
        }
        (ToBroker::Report(cluster_id), Some(shared)) if cluster_id == shared.cluster_id => {
            Some(FromBroker::Report(report::gather(shared).await))
        }
        (ToBroker::Load(cluster_id), Some(shared)) if cluster_id == shared.cluster_id => {
            Some(FromBroker::Load(report::load(shared).await))
        }
        (ToBroker::Vitals(cluster_id), Some(shared)) if cluster_id == shared.cluster_id => {
            Some(FromBroker::Vitals(metrics::vitals(shared).await))
        }
        (ToBroker::Watermarks(cluster_id), Some(shared)) if cluster_id == shared.cluster_id => {
            Some(FromBroker::Watermarks(report::watermarks(shared).await))
        }
        _ => None,
    };
    let serve = async |stream: TcpStream, pass: Pass| {
        let is_bare_link = !trust.is_on()
            && timeout(OPENING_DEADLINE, is_peer(&stream)).await.or(Err(WireError::TimedOut))?;
        if is_bare_link {
            if let Some(shared) = shared {
                peers::admit(shared, stream).await;
            }
            return Ok(());
        }
        let caller = trust.admit(stream, &pass).await?;
        if caller.is_link() {
            if let Some(shared) = shared {
                peers::admit_proved(shared, caller).await;
            }
            return Ok(());
        }
        let reply = |question| {
            pass.leave();
            reply(question)
        };
        answer_observer(caller, reply).await
    };
    let answer = async |stream, pass| {
        if let Err(cause) = serve(stream, pass).await {
            tracing::debug!("closed an internal connection: {cause}");
        }
    };
    converse(callers, &answer).await
}

async fn is_peer(stream: &TcpStream) -> bool {
    let mut opening = [0; 8];
    loop {
        match stream.peek(&mut opening).await {
            Ok(length @ 1..) if opening[..length] == peers::MAGIC[..length] => {
                if length == opening.len() {
                    return true;
                }
                // Peeking again at once would find the same bytes, and spin.
                sleep(Duration::from_millis(5)).await;
            }
            _ => return false,
        }
    }
}
