//! Links between brokers: one from each leading core to each following core, for replication, and one
//! from each core that has letters about transactions to each core that they are for.
//!
//! The caller dials the other's internal listener and sends a greeting, which the control thread
//! reads before it hands the connection to the core named there. From then on no message crosses cores.
//!
//! Under cluster trust a handshake comes first, and the caller's control thread does the dialling.

mod dial;
mod dialer;
mod exchange;
mod follow;
mod lead;
mod letters;
mod wire;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use millrace_observer::{Channel, Proved};
use millrace_shard::{LinkId, Peer, Signal};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

pub(crate) use self::dialer::Dialer;
use self::letters::Tray;
pub(crate) use self::letters::post;
use self::wire::Greeting;
pub(crate) use self::wire::{Kind, MAGIC};
use crate::executor::{Core, CoreHandle, Message, Shared};

/// A link with nothing to say sends an empty message this often.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A link that has been silent for this long is broken.
const SILENCE: Duration = Duration::from_secs(5);

/// The tasks of a core's links.
#[derive(Debug, Default)]
pub(crate) struct Links {
    leading: RefCell<HashMap<Peer, Waker>>,
    following: RefCell<HashMap<LinkId, Waker>>,
    trays: RefCell<HashMap<Peer, Tray>>,
}

/// Takes a link that another broker has dialled.
pub(crate) fn serve(core: Rc<Core>, kind: Kind, channel: Box<Channel>) {
    match kind {
        Kind::Replication => follow::serve(core, channel),
        Kind::Letters => letters::receive(core, channel),
    }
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

/// On the control thread, with no trust: takes a connection that opens with [`MAGIC`] to the core
/// that it is for.
pub(crate) async fn admit(shared: &Shared, mut stream: tokio::net::TcpStream) {
    let mut greeting = [0; Greeting::BYTES];
    if let Ok(Ok(_)) = timeout(SILENCE, stream.read_exact(&mut greeting)).await
        && let Some((core, kind)) = destination(shared, &greeting)
        && let Ok(stream) = stream.into_std()
    {
        core.mailbox.deliver(Message::Link(kind, Box::new(Channel { stream, tls: None }))).await;
    }
}

/// The same, after a handshake.
pub(crate) async fn admit_proved(shared: &Shared, mut caller: Proved) {
    let mut greeting = [0; Greeting::BYTES];
    if let Ok(Ok(())) = timeout(SILENCE, caller.receive_greeting(&mut greeting)).await
        && let Some((core, kind)) = destination(shared, &greeting)
        && let Ok(Ok(channel)) = timeout(SILENCE, caller.accept_link()).await
    {
        core.mailbox.deliver(Message::Link(kind, Box::new(channel))).await;
    }
}

fn destination<'a>(
    shared: &'a Shared,
    greeting: &[u8; Greeting::BYTES],
) -> Option<(&'a CoreHandle, Kind)> {
    let found = Greeting::decode(greeting)
        .filter(|it| it.cluster == shared.cluster_id && it.to.broker == shared.broker)
        .and_then(|it| Some((shared.cores.get(usize::from(it.to.core.0))?, it.kind)));
    if found.is_none() {
        tracing::debug!("refused a link meant for another cluster, broker, core or version");
    }
    found
}
