//! A client's connection. It keeps reading and dispatching while earlier requests wait, which is
//! what fills a group commit, and it answers in order.

mod inbound;
mod outbound;
mod pace;
mod pipeline;
mod socket;

use std::io;
use std::net::TcpStream;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use millrace_protocol::DecodeError;

pub(crate) use self::inbound::Frame;
use self::inbound::Inbound;
use self::outbound::Outbound;
pub(crate) use self::outbound::{Pending, Respond};
pub(crate) use self::pipeline::Pipeline;
pub(crate) use self::socket::Socket;
use crate::executor::Core;
use crate::handlers::{self, Client};
use crate::limits::{PIPELINE_DEPTH, STALL_TIMEOUT};

/// How often a connection is asked whether it keeps memory from others: during a transfer, and
/// while its requests wait.
const TRANSFER_REVIEW: Duration = Duration::from_millis(100);
const WAIT_REVIEW: Duration = Duration::from_millis(500);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Close {
    #[error("the client left")]
    Left,
    #[error("the broker is stopping")]
    Stopping,
    #[error("it is an observer's, and went to the control thread")]
    HandedOver,
    #[error("it was idle")]
    Idle,
    #[error("the client stopped in the middle of a request or response")]
    Stalled,
    #[error("the client was too slow with a request or response, and others wait for its memory")]
    TooSlow,
    #[error("the client does not take its responses, and no memory is left to keep them")]
    Unread,
    #[error(
        "a request names too much: handling it would take over {} KiB; --memory raises the limit",
        .0 >> 10
    )]
    NamesTooMuch(usize),
    #[error("no memory is left to remember which of its batches were refused")]
    TooManyGaps,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] DecodeError),
    #[error("API key {0} is not served")]
    UnknownApi(i16),
    #[error("a write with acks=0 failed with {0}, and there is no other way to say so")]
    UnacknowledgedFailure(millrace_protocol::ErrorCode),
}

pub(crate) fn spawn(core: Rc<Core>, stream: TcpStream) {
    let slot = core.connections.borrow_mut().insert(Waker::noop().clone());
    let task = async move {
        let address = stream.peer_addr().ok();
        let peer = address.map_or("a client".into(), |address| address.to_string());
        let client = Rc::new(Client::new(core.clone(), address.map(|address| address.ip())));
        let close = match Socket::new(stream) {
            Ok(socket) => serve(client, slot, &socket).await,
            Err(error) => error.into(),
        };
        match close {
            Close::Left | Close::HandedOver | Close::Stopping | Close::Idle | Close::Io(_) => {
                tracing::debug!("closed the connection of {peer}: {close}");
            }
            _ => tracing::warn!("closed the connection of {peer}: {close}"),
        }
        core.connections.borrow_mut().remove(slot);
        core.handle().connections.fetch_sub(1, Ordering::Relaxed);
        core.wake_driver();
    };
    glommio::spawn_local(task).detach();
}

async fn read(client: &Rc<Client>, socket: &Socket, pipeline: &Pipeline) -> Result<(), Close> {
    let mut inbound = Inbound::new(&client.core, socket, pipeline);
    pipeline.is_listening.set(true);
    if std::future::poll_fn(|context| socket.poll_opens_with(b"MILL", context)).await {
        // An observer knows a new broker only by its client address.
        let _ = client.core.shared.calls.try_send(socket.duplicate()?);
        return Err(Close::HandedOver);
    }
    while !client.is_leaving.get() {
        if pipeline.depth() >= PIPELINE_DEPTH {
            inbound.release_buffer();
            pipeline.until_shallower_than(PIPELINE_DEPTH).await;
        }
        glommio::yield_if_needed().await;
        let frame = inbound.next().await?;
        pipeline.is_dispatching.set(true);
        let pending = handlers::dispatch(client, pipeline, frame).await;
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
        memory.is_overdue(pace.lag(socket.received_bytes(), now), now)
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
            client.is_leaving.set(close.is_some());
            if close.is_some() && !pipeline.is_dispatching.get() {
                reader.set(None);
                pipeline.arrival.take();
            }
            let answered = outbound.poll(&pipeline.pending, socket, &core.responses, context);
            client.is_hurried.set(false);
            if let Err(reason) = answered {
                close = Some(reason);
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
                let deadline = socket.last_active() + timeout;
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
                    socket.try_again();
                    continue;
                }
                None => Close::TooSlow,
            };
            outbound.abandon();
            close = Some(reason);
        }
    })
    .await;
    if !matches!(close, Some(Close::HandedOver)) {
        socket.close(&mut timer).await;
    }
    close.unwrap_or(Close::Left)
}
