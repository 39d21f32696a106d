//! What the tasks of one core share.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Instant, SystemTime};

use bytes::BytesMut;
use futures_channel::oneshot;
use glommio::TaskQueueHandle;
use millrace_metadata::{Cluster, CoreId, ReplicaId, Version};
use millrace_shard::transactions::{Letter, TransactionCommand};
use millrace_shard::{Command, Now, Shard};
use rustc_hash::FxHashSet;
use slab::Slab;

use super::cold::ColdReads;
use super::missed::Missed;
use super::timers::Timers;
use super::{Budget, CoreHandle, Message, Poller, Pool, Shared};
use crate::connection::Warnings;
use crate::disk::{File, LocalDisk};
use crate::limits::{UNSIZED_ANSWERS, WAITING_LETTER_BYTES};
use crate::metrics::Meter;
use crate::peers::Links;

#[derive(Debug)]
pub(crate) struct Core {
    pub id: CoreId,
    pub shared: Arc<Shared>,
    pub timers: Timers,
    pub poller: Poller,
    pub meter: Meter,
    /// For work that no producer waits for.
    pub background: TaskQueueHandle,

    pub requests: Pool,
    pub handling: Pool,
    pub responses: Pool,
    /// Turns, not bytes.
    pub unsized_answers: Budget,
    pub sessions: Budget,
    pub replication: Budget,
    /// All connections read into this, so an idle one holds no buffer.
    pub receive_buffer: RefCell<BytesMut>,
    pub producer_ids: RefCell<Range<i64>>,

    /// Wakers of the open connections.
    pub connections: RefCell<Slab<Waker>>,
    pub stranger_warnings: Warnings,
    /// Set once the broker is stopping: the time by which connections must have closed.
    pub drain_deadline: Cell<Option<Instant>>,

    pub links: Links,
    /// Set once the shard is closing, after which no link may feed it.
    pub is_stopped: Cell<bool>,
    /// This broker's replicas that lead in name only.
    pub cut_off: RefCell<FxHashSet<ReplicaId>>,
    pub missed: RefCell<Missed>,

    pub(super) shard: RefCell<Shard<LocalDisk>>,
    cluster: RefCell<Arc<Cluster>>,
    /// For each core, the messages that its mailbox had no room for. Their requests hold memory,
    /// which bounds them.
    pub(super) unsent: RefCell<Vec<VecDeque<Message>>>,
    /// Batches that its connections have had appended by itself, and by other cores.
    pub(super) batches: [Cell<u64>; 2],
    pub(super) cold: ColdReads,
    inflating: Budget,
    next_id: Cell<u64>,
}

impl Core {
    pub(super) fn new(
        id: CoreId,
        shared: Arc<Shared>,
        mut shard: Shard<LocalDisk>,
        cluster: Arc<Cluster>,
        timers: Timers,
        poller: Poller,
        background: TaskQueueHandle,
    ) -> Self {
        let shares = shared.shares;
        shard.limit_producers(shares.state_bytes());
        let mut missed = Missed::default();
        missed.note(&cluster, Instant::now());
        Self {
            id,
            timers,
            poller,
            meter: Meter::default(),
            background,
            requests: Pool::new(shares.requests, shares.small),
            handling: Pool::new(shares.handling, shares.small),
            responses: Pool::new(shares.responses, shares.small),
            unsized_answers: Budget::new(UNSIZED_ANSWERS),
            sessions: Budget::new(shares.sessions),
            replication: Budget::new(shares.replication),
            links: Links::default(),
            is_stopped: Cell::new(false),
            cut_off: RefCell::default(),
            receive_buffer: RefCell::default(),
            producer_ids: RefCell::default(),
            connections: RefCell::default(),
            stranger_warnings: Warnings::default(),
            drain_deadline: Cell::new(None),
            shard: RefCell::new(shard),
            missed: RefCell::new(missed),
            cluster: RefCell::new(cluster),
            unsent: RefCell::new(shared.cores.iter().map(|_| VecDeque::new()).collect()),
            batches: Default::default(),
            cold: ColdReads::default(),
            inflating: Budget::new(1),
            next_id: Cell::new(u64::from(id.0) << 48),
            shared,
        }
    }

    pub(crate) fn now() -> Now {
        Now { instant: Instant::now(), timestamp: Self::timestamp() }
    }

    /// Milliseconds since 1970.
    pub(crate) fn timestamp() -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }

    pub(crate) fn handle(&self) -> &CoreHandle {
        &self.shared.cores[usize::from(self.id.0)]
    }

    /// Makes the driver look for disk work, once the tasks that are ready now have run.
    pub(crate) fn wake_driver(&self) {
        self.handle().mailbox.wake();
    }

    pub(crate) fn cluster(&self) -> Arc<Cluster> {
        self.cluster.borrow().clone()
    }

    pub(super) fn route_by(&self, cluster: Arc<Cluster>) {
        self.missed.borrow_mut().note(&cluster, Instant::now());
        self.cluster.replace(cluster);
    }

    /// Returns once every core knows of `version`, so that a client finds what it was told of.
    pub(crate) async fn catch_up(&self, version: Version) {
        let _ = self.shared.published.subscribe().wait_for(|published| *published >= version).await;
    }

    /// A number that is unique within the broker.
    pub(crate) fn new_id(&self) -> u64 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    pub(crate) fn shard(&self) -> RefMut<'_, Shard<LocalDisk>> {
        self.shard.borrow_mut()
    }

    /// Changes the shard, and has the driver look at what comes of it.
    pub(crate) fn with_shard<T>(&self, change: impl FnOnce(&mut Shard<LocalDisk>) -> T) -> T {
        self.wake_driver();
        change(&mut self.shard())
    }

    pub(super) fn spawn_in_background(&self, work: impl Future<Output = ()> + 'static) {
        glommio::spawn_local_into(work, self.background)
            .expect("task queues outlive their core")
            .detach();
    }

    /// Runs a long decompression on another thread. One at a time bounds the memory that they take.
    pub(crate) async fn inflate<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let _turn = self.inflating.reserve(1).await;
        glommio::executor().spawn_blocking(work).await
    }

    /// Commands for one core arrive in the order in which they were sent.
    pub(crate) fn send(&self, to: CoreId, command: Command<File>) {
        if let Command::Produce(produce) = &command {
            self.batches[usize::from(to != self.id)].update(|it| it + produce.appends.len() as u64);
        }
        if to == self.id {
            return self.with_shard(|shard| shard.handle(command, Self::now()));
        }
        self.post(usize::from(to.0), Message::Command(command));
    }

    /// False if it is dropped. No request's memory bounds letters, and those for a stuck core are
    /// repeated, so only so many may wait for its mailbox.
    pub(crate) fn try_send_letter(&self, to: CoreId, letter: Letter) -> bool {
        let waiting = self.unsent.borrow().get(usize::from(to.0)).map(VecDeque::len);
        let has_room = waiting.is_some_and(|count| count * letter.bytes() < WAITING_LETTER_BYTES);
        if has_room {
            self.send(to, Command::Transaction(TransactionCommand::Letter(letter)));
        }
        has_room
    }

    pub(crate) fn tell_every_core(&self, message: impl Fn() -> Message) {
        (0..self.shared.cores.len()).for_each(|to| self.post(to, message()));
    }

    fn post(&self, to: usize, message: Message) {
        let unsent = &mut self.unsent.borrow_mut()[to];
        let refused = if unsent.is_empty() {
            self.shared.cores[to].mailbox.offer(message)
        } else {
            Some(message)
        };
        if let Some(message) = refused {
            unsent.push_back(message);
            self.wake_driver();
        }
    }

    /// Sends a command that has a reply.
    pub(crate) fn ask<T>(
        &self,
        to: CoreId,
        command: impl FnOnce(oneshot::Sender<T>) -> Command<File>,
    ) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        self.send(to, command(reply));
        answer
    }
}
