//! A link to a follower's core: dial it, push, and take its answers.

use std::convert::Infallible;
use std::io;
use std::rc::Rc;

use millrace_shard::Peer;

use super::wire::{self, Kind, Pieces};
use super::{dial, exchange};
use crate::executor::Core;

/// After a failure the shard asks for the link again, if it still needs it.
pub(super) async fn run(core: Rc<Core>, peer: Peer) {
    let Err(error) = push(&core, peer).await;
    tracing::debug!("the link to core {} of broker {} ended: {error}", peer.core, peer.broker);
    core.with_shard(|shard| shard.handle_link(peer, false, Core::now()));
    dial::pause(&core).await;
    core.links.leading.borrow_mut().remove(&peer);
    core.with_shard(|shard| shard.handle_link(peer, false, Core::now()));
}

async fn push(core: &Core, peer: Peer) -> io::Result<Infallible> {
    let socket = dial::dial(core, peer, Kind::Replication).await?;
    let task = exchange::waker().await;
    core.links.leading.borrow_mut().insert(peer, task);
    core.with_shard(|shard| shard.handle_link(peer, true, Core::now()));

    let take = |frame| {
        let answers = wire::decode_answers(frame)?;
        core.with_shard(|shard| shard.handle_answers(peer, answers, Core::now()));
        Ok(())
    };
    let give = |output: &mut Pieces, is_due, now| {
        let pushes = core.with_shard(|shard| shard.poll_pushes(peer, now));
        if !pushes.is_empty() || is_due {
            output.push_pushes(pushes);
        }
        Ok(())
    };
    exchange::run(core, &socket, Kind::Replication, take, give).await
}
