//! Replication links between brokers: one from each leading core to each following core.
//!
//! The leader dials the follower's internal listener and sends a greeting, which the control thread
//! reads before it hands the connection to the core named there. From then on no message crosses cores.

mod follow;
mod lead;
mod wire;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use millrace_shard::{LinkId, Peer, Signal};
use tokio::io::AsyncReadExt;

pub(crate) use self::follow::serve;
use self::wire::Greeting;
pub(crate) use self::wire::MAGIC;
use crate::executor::{Core, Message, Shared};

/// A link with nothing to say sends an empty message this often.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A link that has been silent for this long is broken.
const SILENCE: Duration = Duration::from_secs(5);

/// The tasks of a core's links.
#[derive(Debug, Default)]
pub(crate) struct Links {
    leading: RefCell<HashMap<Peer, Waker>>,
    following: RefCell<HashMap<LinkId, Waker>>,
}

/// Acts on what the shard has to say about its links.
pub(crate) fn signal(core: &Rc<Core>, signal: Signal) {
    match signal {
        Signal::Pushes(peer) => {
            let known = core.links.leading.borrow().get(&peer).cloned();
            match known {
                Some(task) => task.wake(),
                None => {
                    core.links.leading.borrow_mut().insert(peer, Waker::noop().clone());
                    glommio::spawn_local(lead::run(core.clone(), peer)).detach();
                }
            }
        }
        Signal::Answers(link) => {
            core.links.following.borrow().get(&link).into_iter().for_each(Waker::wake_by_ref)
        }
        Signal::CutOff(replica, is_cut_off) => {
            core.tell_every_core(|| Message::CutOff(replica, is_cut_off))
        }
    }
}

/// On the control thread: takes a connection that opens with [`MAGIC`] to the core that it is for.
pub(crate) async fn admit(shared: &Shared, mut stream: tokio::net::TcpStream) {
    let mut bytes = [0; Greeting::BYTES];
    let Ok(Ok(_)) = tokio::time::timeout(SILENCE, stream.read_exact(&mut bytes)).await else {
        return;
    };
    let greeting = Greeting::decode(&bytes)
        .filter(|g| g.cluster == shared.cluster_id && g.to.broker == shared.broker);
    let core = greeting.and_then(|greeting| shared.cores.get(usize::from(greeting.to.core.0)));
    match (core, stream.into_std()) {
        (Some(core), Ok(stream)) => core.mailbox.deliver(Message::Link(stream)).await,
        _ => tracing::debug!(
            "refused a replication link meant for another cluster, broker, core or version"
        ),
    }
}
