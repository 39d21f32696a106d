//! Taking connections from the listeners.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, future, stream};
use tokio::net::{TcpListener, TcpStream};

use crate::Security;
use crate::connection::{Arrival, NoSeat, Seat, Strangers};
use crate::executor::{Message, Shared};
use crate::startup::doors::Door;

/// Says at most this often that connections are being refused.
const QUIET: Duration = Duration::from_secs(10);
/// How soon accepting is tried again when there is no room.
const RETRY: Duration = Duration::from_millis(10);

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
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    })
}

/// Each listener is served apart, so that strangers on one hold up no plaintext one.
pub(super) async fn clients(doors: &[Door], shared: &Shared, limit: usize) -> Infallible {
    let strangers = RefCell::new(Strangers::new(limit));
    let serve = |(listener, door)| Box::pin(admit(listener, door, &strangers, shared, limit));
    future::select_all(doors.iter().enumerate().map(serve)).await.0
}

/// Gives each connection to the core that has the fewest.
async fn admit(
    listener: usize,
    door: &Door,
    strangers: &RefCell<Strangers>,
    shared: &Shared,
    limit: usize,
) -> Infallible {
    let (about, refused) =
        (&shared.entrance.listeners[listener], &shared.entrance.counts.refused_connections);
    let mut callers = std::pin::pin!(callers(&door.sockets));
    let mut quiet_until = Instant::now();
    loop {
        let stream = callers.next().await.expect("listeners never end");
        let seat = match about.security {
            Security::Plaintext => None,
            _ => {
                // A caller with no address has hung up.
                let Ok(address) = stream.peer_addr().map(|it| it.ip()) else { continue };
                let Some(seat) = find_seat(strangers, address).await else {
                    refused.fetch_add(1, Ordering::Relaxed);
                    refuse(&mut quiet_until, format!("{address} opens many and never logs in"));
                    // A flood of them must leave the thread time for heartbeats.
                    tokio::task::yield_now().await;
                    continue;
                };
                Some(seat)
            }
        };
        let counts = || shared.cores.iter().map(|core| core.connections.load(Ordering::Relaxed));
        match stream.into_std() {
            Ok(stream) if counts().sum::<usize>() < limit => {
                let (core, _) =
                    counts().enumerate().min_by_key(|(_, count)| *count).unwrap_or_default();
                shared.cores[core].connections.fetch_add(1, Ordering::Relaxed);
                let arrival = Arrival { stream, listener, tls: door.tls(&about.name), seat };
                shared.cores[core].mailbox.deliver(Message::Connection(arrival)).await;
            }
            Ok(_) => {
                refused.fetch_add(1, Ordering::Relaxed);
                let problem = format_args!("{limit} are open; --max-connections raises the limit");
                refuse(&mut quiet_until, problem);
            }
            Err(error) => refuse(&mut quiet_until, error),
        }
    }
}

/// `None` if the caller is to be closed.
async fn find_seat(strangers: &RefCell<Strangers>, address: IpAddr) -> Option<Seat> {
    loop {
        let seat = strangers.borrow_mut().try_seat(address, Instant::now());
        match seat {
            Ok(seat) => return Some(seat),
            Err(NoSeat::TurnAway) => return None,
            Err(NoSeat::Wait) => tokio::time::sleep(RETRY).await,
        }
    }
}
