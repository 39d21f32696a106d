//! Taking connections from the listeners.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, future, stream};
use tokio::net::{TcpListener, TcpStream};

use crate::executor::{Message, Shared};

/// Says at most this often that connections are being refused.
const QUIET: Duration = Duration::from_secs(10);

fn refuse(quiet_until: &mut Instant, problem: impl std::fmt::Display) {
    if Instant::now() >= *quiet_until {
        *quiet_until = Instant::now() + QUIET;
        tracing::warn!("refusing connections: {problem}");
    }
}

/// Never ends. A connection that nobody asks for stays in the kernel's backlog.
pub(super) fn callers(listeners: &[TcpListener]) -> impl Stream<Item = TcpStream> {
    stream::unfold((Instant::now(), 0), move |(mut quiet_until, turn): (_, usize)| async move {
        loop {
            // Each listener is first in turn, so that a flood on one cannot starve another.
            let accepted = future::poll_fn(|context| {
                let in_turn = listeners.iter().cycle().skip(turn).take(listeners.len());
                let mut polls = in_turn.map(|listener| listener.poll_accept(context));
                polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            match accepted.await {
                Ok((stream, _)) => {
                    return Some((stream, (quiet_until, (turn + 1) % listeners.len())));
                }
                Err(error) => {
                    refuse(&mut quiet_until, error);
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            }
        }
    })
}

/// Gives each connection to the core that has the fewest.
pub(super) async fn clients(
    listeners: &[TcpListener],
    shared: &Shared,
    limit: usize,
) -> Infallible {
    let mut callers = std::pin::pin!(callers(listeners));
    let mut quiet_until = Instant::now();
    loop {
        let counts = || shared.cores.iter().map(|core| core.connections.load(Ordering::Relaxed));
        match callers.next().await.expect("listeners never end").into_std() {
            Ok(stream) if counts().sum::<usize>() < limit => {
                let (core, _) =
                    counts().enumerate().min_by_key(|(_, count)| *count).unwrap_or_default();
                shared.cores[core].connections.fetch_add(1, Ordering::Relaxed);
                shared.cores[core].mailbox.deliver(Message::Connection(stream)).await;
            }
            Ok(_) => refuse(
                &mut quiet_until,
                format_args!("{limit} are open; --max-connections raises the limit"),
            ),
            Err(error) => refuse(&mut quiet_until, error),
        }
    }
}
