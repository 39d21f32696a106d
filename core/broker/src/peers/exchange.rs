//! Both directions of a link whose frames are taken as soon as they arrive.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Poll, Waker, ready};
use std::time::Instant;

use bytes::{Buf, Bytes};
use millrace_shard::Now;

use super::wire::{Frames, Kind, Pieces};
use super::{HEARTBEAT, SILENCE};
use crate::connection::Socket;
use crate::executor::Core;

/// It makes [`run`] ask for more to send.
pub(super) async fn waker() -> Waker {
    poll_fn(|context| Poll::Ready(context.waker().clone())).await
}

/// `give` is called whenever all that it gave has been sent, and is told whether a heartbeat is due.
/// An error from either function ends the link, and so do a silent peer and a stopping core.
pub(super) async fn run(
    core: &Core,
    socket: &Socket,
    kind: Kind,
    mut take: impl FnMut(Bytes) -> io::Result<()>,
    mut give: impl FnMut(&mut Pieces, bool, Now) -> io::Result<()>,
) -> io::Result<Infallible> {
    let (mut output, mut timer) = (Pieces::default(), core.timers.timer());
    let (heard, mut spoke) = (Cell::new(Instant::now()), Instant::now());
    let mut taking = pin!(async {
        let mut frames = Frames::new(core, socket, kind);
        loop {
            take(frames.next(None).await?.0)?;
            heard.set(Instant::now());
        }
    });
    poll_fn(|context| {
        if core.is_stopped.get() {
            return Poll::Ready(Err(io::ErrorKind::Interrupted.into()));
        }
        if let Poll::Ready(ended) = taking.as_mut().poll(context) {
            return Poll::Ready(ended);
        }
        loop {
            let now = Core::now();
            if now.instant >= heard.get() + SILENCE {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            // Under TLS that may be so with nothing left in `output`.
            let is_blocked = socket.poll_send(&mut output, context)?.is_pending();
            if !is_blocked {
                give(&mut output, now.instant >= spoke + HEARTBEAT, now)?;
                if output.has_remaining() {
                    spoke = now.instant;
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
