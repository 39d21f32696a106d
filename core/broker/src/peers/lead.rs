//! A link to a follower's core: dial it, push, and take its answers.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use millrace_metadata::Address;
use millrace_shard::Peer;
use socket2::{Domain, Type};

use super::wire::{self, Frames, Greeting, Pieces};
use super::{HEARTBEAT, SILENCE};
use crate::connection::Socket;
use crate::executor::Core;

/// The pause after a link has failed. The shard asks for it again if it still needs it.
const REDIAL: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn run(core: Rc<Core>, peer: Peer) {
    let Err(error) = push(&core, peer).await;
    tracing::debug!("the link to core {} of broker {} ended: {error}", peer.core, peer.broker);
    core.with_shard(|shard| shard.handle_link(peer, false, Core::now()));
    let (mut timer, retry_at) = (core.timers.timer(), Instant::now() + REDIAL);
    std::future::poll_fn(|context| timer.poll_until(retry_at, context)).await;
    core.links.leading.borrow_mut().remove(&peer);
    core.with_shard(|shard| shard.handle_link(peer, false, Core::now()));
}

async fn resolve(address: Address) -> io::Result<SocketAddr> {
    if let Ok(ip) = address.host.parse() {
        return Ok(SocketAddr::new(ip, address.port));
    }
    // Listeners take the lowest of their host's addresses, which is IPv4 if there is one.
    let lookup = move || (address.host.as_str(), address.port).to_socket_addrs().map(Iterator::min);
    glommio::executor().spawn_blocking(lookup).await?.ok_or(io::ErrorKind::NotFound.into())
}

/// Returns with the greeting sent.
async fn dial(core: &Core, peer: Peer) -> io::Result<Socket> {
    let known = core.cluster().broker(peer.broker).map(|broker| broker.internal_address.clone());
    let address = known.ok_or(io::ErrorKind::NotFound)?;
    let mut greeting = Greeting { cluster: core.shared.cluster_id, to: peer }.encode();
    if core.shared.dialer.is_needed() {
        let channel = core.shared.dialer.dial(peer.broker, address, greeting).await?;
        return Socket::new(channel.stream, channel.tls);
    }

    let address = resolve(address).await?;
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    let socket = match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => Socket::new(TcpStream::from(socket), None)?,
    };
    // The connection may still be under way, and the send waits for it.
    let (mut timer, deadline) = (core.timers.timer(), Instant::now() + CONNECT_TIMEOUT);
    std::future::poll_fn(|context| match socket.poll_send(&mut greeting, context) {
        Poll::Pending => {
            timer.poll_until(deadline, context).map(|()| Err(io::ErrorKind::TimedOut.into()))
        }
        sent => sent,
    })
    .await?;
    Ok(socket)
}

async fn push(core: &Core, peer: Peer) -> io::Result<std::convert::Infallible> {
    let socket = dial(core, peer).await?;
    let (mut output, mut timer) = (Pieces::default(), core.timers.timer());
    core.with_shard(|shard| shard.handle_link(peer, true, Core::now()));

    let heard = std::cell::Cell::new(Instant::now());
    let mut answers = pin!(async {
        let mut frames = Frames::new(core, &socket);
        loop {
            let answers = wire::decode_answers(frames.next(None).await?.0)?;
            heard.set(Instant::now());
            core.with_shard(|shard| shard.handle_answers(peer, answers, Core::now()));
        }
    });
    let (mut spoke, mut is_registered) = (Instant::now(), false);
    std::future::poll_fn(|context| {
        if !std::mem::replace(&mut is_registered, true) {
            core.links.leading.borrow_mut().insert(peer, context.waker().clone());
        }
        if let Poll::Ready(ended) = answers.as_mut().poll(context) {
            return Poll::Ready(ended);
        }
        loop {
            let now = Core::now();
            if now.instant >= heard.get() + SILENCE || core.is_stopped.get() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            // Under TLS that may be so with nothing left in `output`.
            let is_blocked = socket.poll_send(&mut output, context)?.is_pending();
            if !is_blocked {
                let pushes = core.with_shard(|shard| shard.poll_pushes(peer, now));
                if !pushes.is_empty() || now.instant >= spoke + HEARTBEAT {
                    spoke = now.instant;
                    output.push_pushes(pushes);
                    if glommio::executor().need_preempt() {
                        context.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                    continue;
                }
            }
            let next = if is_blocked { heard.get() + SILENCE } else { spoke + HEARTBEAT };
            ready!(timer.poll_until(next, context));
        }
    })
    .await
}
