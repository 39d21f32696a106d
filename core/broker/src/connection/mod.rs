//! A client's connection. It keeps reading and dispatching while earlier requests wait, which is
//! what fills a group commit, and it answers in order.

mod inbound;
mod outbound;
mod socket;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::net::TcpStream;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};

use millrace_protocol::DecodeError;

pub(crate) use self::inbound::Frame;
use self::inbound::Inbound;
use self::outbound::Outbound;
pub(crate) use self::outbound::{Pending, Respond};
pub(crate) use self::socket::Socket;
use crate::executor::Core;
use crate::handlers::{self, Client};
use crate::limits::{PIPELINE_DEPTH, STALL_TIMEOUT};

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

/// What the reading and the writing half of a connection's task share.
#[derive(Default)]
struct Pipeline {
    pending: RefCell<VecDeque<Pending>>,
    /// The reader waits for room, and the writer has to tell it.
    is_full: Cell<bool>,
    /// A request has begun to arrive, and has its memory.
    is_receiving: Cell<bool>,
    /// The reader waits for the client, not for the broker.
    is_listening: Cell<bool>,
    /// A request is being acted on, so the reader must not be cut short.
    is_dispatching: Cell<bool>,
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
        if pipeline.pending.borrow().len() >= PIPELINE_DEPTH {
            inbound.release_buffer();
            pipeline.is_full.set(true);
            std::future::poll_fn(|_| {
                if pipeline.is_full.get() { Poll::Pending } else { Poll::Ready(()) }
            })
            .await;
        }
        glommio::yield_if_needed().await;
        let frame = inbound.next().await?;
        pipeline.is_dispatching.set(true);
        let pending = handlers::dispatch(client, frame).await;
        pipeline.is_dispatching.set(false);
        pipeline.pending.borrow_mut().push_back(pending?);
    }
    Ok(())
}

async fn serve(client: Rc<Client>, slot: usize, socket: &Socket) -> Close {
    let (core, pipeline) = (&client.core, Pipeline::default());
    let mut reader = pin!(Some(read(&client, socket, &pipeline)));
    let mut outbound = Outbound::default();
    let mut timer = core.timers.timer();
    let mut close = None;
    let mut is_registered = false;

    // Even when the client is gone, requests in flight are seen to their end: they hold memory
    // until then.
    std::future::poll_fn(|context| {
        if !std::mem::replace(&mut is_registered, true) {
            core.connections.borrow_mut()[slot] = context.waker().clone();
        }
        core.timers.note_activity();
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
            }
            if let Err(reason) = outbound.poll(&pipeline.pending, socket, context) {
                close = Some(reason);
                continue;
            }
            let waiting = pipeline.pending.borrow().len();
            if waiting < PIPELINE_DEPTH && pipeline.is_full.replace(false) {
                continue;
            }
            if reader.is_none() && waiting == 0 && !outbound.is_blocked() {
                return Poll::Ready(());
            }

            let is_receiving = close.is_none() && pipeline.is_receiving.get();
            let timeout = if is_receiving || outbound.is_blocked() {
                Some((STALL_TIMEOUT.min(core.shared.settings.idle_timeout), Close::Stalled))
            } else {
                (waiting == 0 && close.is_none() && pipeline.is_listening.get())
                    .then_some((core.shared.settings.idle_timeout, Close::Idle))
            };
            let Some((timeout, reason)) = timeout else { return Poll::Pending };
            let deadline = socket.last_active() + timeout;
            if timer
                .poll_until(drain_deadline.map_or(deadline, |at| at.min(deadline)), context)
                .is_pending()
            {
                return Poll::Pending;
            }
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
