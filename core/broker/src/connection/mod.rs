//! A client's connection. It keeps reading and dispatching while earlier requests wait, which is
//! what fills a group commit, and it answers in order.

mod close;
mod entrance;
mod gate;
mod inbound;
mod outbound;
mod pace;
mod pipeline;
mod quota;
mod sasl;
mod socket;
mod strangers;
mod stretch;
mod tcp;
mod tls;
mod warnings;

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use rustls::ServerConnection;

pub(crate) use self::close::Close;
pub(crate) use self::entrance::{Arrival, Entrance, Listener};
pub(crate) use self::gate::Gate;
pub(crate) use self::inbound::Frame;
use self::inbound::Inbound;
use self::outbound::Outbound;
pub(crate) use self::outbound::{Pending, Respond};
pub(crate) use self::pipeline::Pipeline;
use self::sasl::Content;
pub(crate) use self::sasl::{LoginError, Token};
pub(crate) use self::socket::Socket;
pub(crate) use self::strangers::{NoSeat, Seat, Strangers};
pub(crate) use self::warnings::Warnings;
use crate::executor::Core;
use crate::handlers::{self, Client};
use crate::limits::{PIPELINE_DEPTH, REFUSAL_LINGER, STALL_TIMEOUT};

/// How often a connection is asked whether it keeps memory from others: during a transfer, and
/// while its requests wait.
const TRANSFER_REVIEW: Duration = Duration::from_millis(100);
const WAIT_REVIEW: Duration = Duration::from_millis(500);

pub(crate) fn spawn(core: Rc<Core>, arrival: Arrival) {
    let slot = core.connections.borrow_mut().insert(Waker::noop().clone());
    let task = async move {
        let Arrival { stream, listener, tls, seat } = arrival;
        let address = stream.peer_addr().ok();
        let peer = address.map_or("a client".into(), |address| address.to_string());
        let gate = Gate::new(core.clone(), listener, seat);
        let client = Rc::new(Client::new(core.clone(), address.map(|address| address.ip()), gate));
        let socket = (tls.map(ServerConnection::new).transpose().map_err(io::Error::other))
            .and_then(|session| Socket::new(&core.poller, stream, session.map(Into::into)));
        let close = match socket {
            Ok(socket) => serve(client.clone(), slot, &socket).await,
            Err(error) => error.into(),
        };
        report(&client.gate, &peer, close);
        drop(client);
        core.connections.borrow_mut().remove(slot);
        core.handle().connections.fetch_sub(1, Ordering::Relaxed);
        core.wake_driver();
    };
    glommio::spawn_local(task).detach();
}

fn report(gate: &Gate, peer: &str, close: Close) {
    // A failed login stays one however the connection ends, or a guesser could hide by resetting
    // it. Only `Busy` may be the result of the end, and not its cause.
    let failure = gate.login_failure().filter(|error| !matches!(error, LoginError::Busy));
    let (core, close) = (&gate.core, failure.map_or(close, Close::Login));
    let may_warn = || gate.principal().is_some() || core.stranger_warnings.allow(Instant::now());
    match !close.is_ordinary() && may_warn() {
        true => tracing::warn!("closed the connection of {peer}: {close}"),
        false => tracing::debug!("closed the connection of {peer}: {close}"),
    }
    core.meter.count_close(close.label());
    let counts = &core.shared.entrance.counts;
    let failures = match close {
        Close::Login(_) | Close::Nameless => &counts.failed_logins,
        Close::Handshake(_) | Close::NotTls(_) => &counts.failed_handshakes,
        _ => return,
    };
    failures.fetch_add(1, Ordering::Relaxed);
}

/// All that comes before the first request.
async fn greet(client: &Client, socket: &Socket) -> Result<(), Close> {
    let listener = client.gate.listener();
    let opening = std::future::poll_fn(|context| socket.tcp.poll_opening(context)).await;
    let opening = opening.ok_or(Close::Left)?;
    if opening == *b"MILL" && listener.is_main() {
        // An observer knows a new broker only by its client address.
        let _ = client.core.shared.calls.try_send(socket.tcp.duplicate()?);
        return Err(Close::HandedOver);
    }
    // A handshake record. As the size of a frame, this would be far too large.
    let (is_tls, protocol) = (opening[0] == 0x16, listener.security.protocol());
    if is_tls && !listener.security.has_tls() {
        return Err(Close::UnexpectedTls(protocol));
    }
    // Plaintext goes to rustls too, whose alert tells the client what kind of port this is.
    let certificate = socket.handshake().await.map_err(|error| match is_tls {
        true => Close::Handshake(error),
        false => Close::NotTls(protocol),
    })?;
    client.gate.recognise(certificate.as_ref())
}

async fn read(client: &Rc<Client>, socket: &Socket, pipeline: &Pipeline) -> Result<(), Close> {
    let (gate, mut inbound) = (&client.gate, Inbound::new(&client.gate, socket, pipeline));
    pipeline.is_listening.set(true);
    greet(client, socket).await?;
    while !client.is_leaving.get() {
        // What a step of a login comes to decides what may follow it.
        let depth =
            if pipeline.is_barred.take() || gate.is_logging_in() { 1 } else { PIPELINE_DEPTH };
        if pipeline.depth() >= depth {
            inbound.release_buffer();
            pipeline.until_shallower_than(depth).await;
        }
        if let Some(error) = gate.login_failure() {
            if error.code().is_some() {
                let (mut timer, end) = (gate.core.timers.timer(), Instant::now() + REFUSAL_LINGER);
                std::future::poll_fn(|context| timer.poll_until(end, context)).await;
            }
            return Err(error.into());
        }
        glommio::yield_if_needed().await;
        let frame = inbound.next().await?;
        let content = gate.screen(&frame.bytes)?;
        pipeline.is_dispatching.set(true);
        let pending = match content {
            Content::Request => handlers::dispatch(client, pipeline, frame).await,
            Content::Token => Ok(handlers::login::take_bare_token(client.clone(), frame)),
        };
        pipeline.is_dispatching.set(false);
        pipeline.pending.borrow_mut().push_back(pending?);
        client.account_for_gaps()?;
    }
    Ok(())
}

/// Whether a client that lags in a transfer holds memory that others have waited for long enough.
fn is_too_slow(
    pipeline: &Pipeline,
    outbound: &mut Outbound,
    socket: &Socket,
    now: Instant,
) -> bool {
    let mut arrival = pipeline.arrival.borrow_mut();
    let sends_slowly = (arrival.as_mut()).is_some_and(|(pace, memory)| {
        memory.is_overdue(pace.lag(socket.tcp.received_bytes(), now), now)
    });
    let reads_slowly = outbound
        .lag(socket, now)
        .is_some_and(|lag| outbound.is_overdue(lag, now) || pipeline.is_overdue(lag, now));
    sends_slowly || reads_slowly
}

async fn serve(client: Rc<Client>, slot: usize, socket: &Socket) -> Close {
    let (core, pipeline) = (&client.core, Pipeline::default());
    let mut reader = pin!(Some(read(&client, socket, &pipeline)));
    let mut outbound = Outbound::default();
    let mut timer = core.timers.timer();
    let mut close = None;
    let (mut is_registered, mut reviewed) = (false, Instant::now());

    // Even when the client is gone, requests in flight are seen to their end: they hold memory
    // until then.
    std::future::poll_fn(|context| {
        if !std::mem::replace(&mut is_registered, true) {
            core.connections.borrow_mut()[slot] = context.waker().clone();
        }
        core.timers.note_activity();
        let mut is_suspect = false;
        loop {
            let drain_deadline = core.drain_deadline.get();
            // An answer may wait for an observer or a follower that cannot be reached.
            if drain_deadline.is_some_and(|at| timer.poll_until(at, context).is_ready()) {
                close.get_or_insert(Close::Stopping);
                return Poll::Ready(());
            }
            if let Some(Poll::Ready(ended)) = reader.as_mut().as_pin_mut().map(|r| r.poll(context))
            {
                close = close.take().or(ended.err());
            }
            if drain_deadline.is_some() {
                close.get_or_insert(Close::Stopping);
            }
            if let Poll::Ready(reason) = client.gate.poll_expelled(context) {
                close.get_or_insert(reason);
            }
            client.is_leaving.set(close.is_some());
            if close.is_some() && !pipeline.is_dispatching.get() {
                reader.set(None);
                pipeline.arrival.take();
            }
            let answered = outbound.poll(&pipeline.pending, socket, &core.responses, context);
            client.is_hurried.set(false);
            if let Err(reason) = answered {
                // A login that was cut short fails for that reason, not for its own.
                if close.is_none() || !matches!(reason, Close::Login(_)) {
                    close = Some(reason);
                }
                continue;
            }
            let waiting = pipeline.depth();
            if pipeline.has_freed_reader() {
                continue;
            }
            if reader.is_none() && waiting == 0 && !outbound.is_blocked() {
                return Poll::Ready(());
            }

            let is_transferring = outbound.is_blocked() || pipeline.arrival.borrow().is_some();
            let review_at = match is_transferring {
                true => Some(reviewed + TRANSFER_REVIEW),
                false => pipeline.holds_memory().then_some(reviewed + WAIT_REVIEW),
            };
            let is_receiving = close.is_none() && pipeline.is_receiving.get();
            let timeout = if is_receiving || outbound.is_blocked() {
                Some((STALL_TIMEOUT.min(core.shared.settings.idle_timeout), Close::Stalled))
            } else {
                (waiting == 0 && close.is_none() && pipeline.is_listening.get())
                    .then_some((core.shared.settings.idle_timeout, Close::Idle))
            };
            let end = timeout.map(|(timeout, reason)| {
                let deadline = socket.tcp.last_active() + timeout;
                (drain_deadline.map_or(deadline, |at| at.min(deadline)), reason)
            });
            let alarm = review_at.into_iter().chain(end.as_ref().map(|(at, _)| *at)).min();
            if alarm.is_none_or(|at| timer.poll_until(at, context).is_pending()) {
                return Poll::Pending;
            }

            let now = Instant::now();
            let reason = match end.filter(|(at, _)| *at <= now) {
                Some((_, reason)) => reason,
                None if !is_too_slow(&pipeline, &mut outbound, socket, now) => {
                    reviewed = now;
                    client.is_hurried.set(pipeline.is_overdue(Duration::MAX, now));
                    continue;
                }
                None if !std::mem::replace(&mut is_suspect, true) => {
                    socket.tcp.try_again();
                    continue;
                }
                None => Close::TooSlow,
            };
            outbound.abandon();
            close = Some(reason);
        }
    })
    .await;
    let close = close.unwrap_or(Close::Left);
    match close {
        // The seat of one that made way is another's already, so it may not linger.
        Close::HandedOver | Close::MadeWay => {}
        // With TLS 1.3 a client sends its first request before it hears of its certificate.
        _ => socket.close(&mut timer, matches!(close, Close::Handshake(_))).await,
    }
    close
}
