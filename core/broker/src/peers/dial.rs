//! Opening a link of either kind.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::task::Poll;
use std::time::{Duration, Instant};

use millrace_metadata::Address;
use millrace_shard::Peer;
use socket2::{Domain, Type};

use super::wire::{Greeting, Kind};
use crate::connection::Socket;
use crate::executor::Core;

/// The pause after a link has failed.
const REDIAL: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn pause(core: &Core) {
    let (mut timer, retry_at) = (core.timers.timer(), Instant::now() + REDIAL);
    std::future::poll_fn(|context| timer.poll_until(retry_at, context)).await;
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
pub(super) async fn dial(core: &Core, peer: Peer, kind: Kind) -> io::Result<Socket> {
    let known = core.cluster().broker(peer.broker).map(|broker| broker.internal_address.clone());
    let address = known.ok_or(io::ErrorKind::NotFound)?;
    let mut greeting = Greeting { kind, cluster: core.shared.cluster_id, to: peer }.encode();
    if core.shared.dialer.is_needed() {
        let channel = core.shared.dialer.dial(peer.broker, address, greeting).await?;
        return Socket::new(&core.poller, channel.stream, channel.tls);
    }

    let address = resolve(address).await?;
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    let socket = match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => Socket::new(&core.poller, TcpStream::from(socket), None)?,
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
