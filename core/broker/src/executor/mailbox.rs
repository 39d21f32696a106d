//! The way into a core.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use futures_channel::oneshot::Sender;
use futures_util::task::AtomicWaker;
use millrace_metadata::{Cluster, ReplicaId};
use millrace_observer::Channel;
use millrace_shard::Command;

use crate::connection::Arrival;
use crate::disk::File;
use crate::limits::MAILBOX_MESSAGES;
use crate::metrics::Reading;
use crate::peers::Kind;

/// How long a sender waits before it tries a full mailbox again.
pub(super) const RETRY: Duration = Duration::from_micros(200);

/// The senders in these are used once the core has acted.
#[derive(Debug)]
pub(crate) enum Message {
    Command(Command<File>),
    Connection(Arrival),
    /// Another broker's link, after its greeting.
    Link(Kind, Box<Channel>),
    /// Whether to stop naming this broker as a replica's leader.
    CutOff(ReplicaId, bool),
    /// Make the core's own partitions match, and tell whether any are to leave or arrive.
    Assign(Arc<Cluster>, Sender<bool>),
    /// Answer and route requests by this.
    Route(Arc<Cluster>, Sender<()>),
    /// The same, and then finish the hand-overs that it calls for.
    Reroute(Arc<Cluster>, Sender<()>),
    /// Follows the last command that its sender routed by the old metadata.
    Rerouted,
    /// Copy the core's counters.
    Read(Sender<Reading>),
    /// Answer what is in flight, and close the connections.
    Drain(Sender<()>),
    /// Checkpoint, and end the executor.
    Stop(Sender<()>),
}

/// A bounded queue. One wake-up serves every message that arrives before the core runs.
#[derive(Debug)]
pub(crate) struct Mailbox {
    queue: ArrayQueue<Message>,
    waker: AtomicWaker,
}

impl Default for Mailbox {
    fn default() -> Self {
        Self { queue: ArrayQueue::new(MAILBOX_MESSAGES), waker: AtomicWaker::new() }
    }
}

impl Mailbox {
    /// Gives the message back if there is no room.
    pub(crate) fn offer(&self, message: Message) -> Option<Message> {
        let refused = self.queue.push(message).err();
        self.waker.wake();
        refused
    }

    /// From the control thread.
    pub(crate) async fn deliver(&self, mut message: Message) {
        while let Some(refused) = self.offer(message) {
            message = refused;
            tokio::time::sleep(RETRY).await;
        }
    }

    pub(super) fn register(&self, waker: &Waker) {
        self.waker.register(waker);
    }

    /// Makes the core look at its queues.
    pub(super) fn wake(&self) {
        self.waker.wake();
    }

    pub(super) fn take(&self) -> Option<Message> {
        self.queue.pop()
    }
}
