//! A link from a leader's core: take its pushes, and answer them.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Instant;

use millrace_observer::Channel;
use millrace_shard::LinkId;

use super::wire::{self, Frames, Kind, Pieces};
use super::{HEARTBEAT, SILENCE};
use crate::connection::Socket;
use crate::executor::Core;

pub(super) fn serve(core: Rc<Core>, channel: Box<Channel>) {
    let task = async move {
        let link = LinkId(core.new_id());
        let Err(error) = follow(&core, link, channel).await;
        tracing::debug!("a link from a leader ended: {error}");
        core.links.following.borrow_mut().remove(&link);
        core.with_shard(|shard| shard.handle_link_closed(link));
    };
    glommio::spawn_local(task).detach();
}

async fn follow(core: &Core, link: LinkId, channel: Box<Channel>) -> io::Result<Infallible> {
    let socket = Socket::new(&core.poller, channel.stream, channel.tls)?;
    let heard = std::cell::Cell::new(Some(Instant::now()));
    // One message at a time, on memory that clients cannot take: a full store holds the leader
    // back through the socket, and waits only for this broker's own disk.
    let mut pushes = pin!(async {
        let mut frames = Frames::new(core, &socket, Kind::Replication);
        loop {
            let (frame, _memory) = frames.next(Some(&core.replication)).await?;
            let (buffer_bytes, pushes) = (frame.len(), wire::decode_pushes(frame)?);
            core.with_shard(|shard| shard.handle_pushes(link, pushes, buffer_bytes, Core::now()));
            heard.set(None);
            let is_ready = || core.shard().is_ready_for_pushes(link);
            std::future::poll_fn(|_| if is_ready() { Poll::Ready(()) } else { Poll::Pending })
                .await;
            heard.set(Some(Instant::now()));
        }
    });

    let (mut output, mut timer) = (Pieces::default(), core.timers.timer());
    let (mut spoke, mut is_registered) = (Instant::now(), false);
    std::future::poll_fn(|context| {
        if !std::mem::replace(&mut is_registered, true) {
            core.links.following.borrow_mut().insert(link, context.waker().clone());
        }
        if core.is_stopped.get() {
            return Poll::Ready(Err(io::ErrorKind::Interrupted.into()));
        }
        if let Poll::Ready(ended) = pushes.as_mut().poll(context) {
            return Poll::Ready(ended);
        }
        loop {
            let now = Instant::now();
            // Under TLS that may be so with nothing left in `output`.
            let is_blocked = socket.poll_send(&mut output, context)?.is_pending();
            let is_unheard = is_blocked && now >= spoke + SILENCE;
            if is_unheard || heard.get().is_some_and(|heard| now >= heard + 2 * SILENCE) {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            if !is_blocked {
                let answers = core.shard().poll_answers(link);
                if !answers.is_empty() || now >= spoke + HEARTBEAT {
                    spoke = now;
                    output.push_answers(&answers);
                    continue;
                }
            }
            let pause = if is_blocked { SILENCE } else { HEARTBEAT };
            ready!(timer.poll_until(spoke + pause, context));
        }
    })
    .await
}
