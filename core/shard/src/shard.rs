//! The state machine's inputs and outputs.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use millrace_metadata::{BrokerId, CoreId, ReplicaId, Topic};
use millrace_protocol::TopicId;
use millrace_storage::{Disk, Done, Event, Job, LogId, StorageError, Store};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use crate::fetch::Watcher;
use crate::offsets::PendingSearch;
use crate::partition::{Partition, log_id};
use crate::produce::{PendingProduce, Queued};
use crate::{Command, Now, State, WatcherId};

/// One core's partitions. Its queues are bounded by the memory that connections reserve for each
/// request before they read it.
pub struct Shard<D: Disk> {
    pub(crate) broker: BrokerId,
    pub(crate) core: CoreId,
    pub(crate) store: Store<D, State>,
    /// Logs that had a directory at start-up, and that this core has not opened.
    pub(crate) stored: BTreeSet<LogId>,
    /// The topics as last reconciled.
    pub(crate) topics: FxHashMap<TopicId, Arc<Topic>>,
    pub(crate) partitions: FxHashMap<ReplicaId, Partition>,
    pub(crate) opening: FxHashSet<ReplicaId>,

    pub(crate) produces: Slab<PendingProduce>,
    /// Produce commands that wait for room in the store.
    pub(crate) queued: VecDeque<Queued>,
    pub(crate) watchers: FxHashMap<WatcherId, Watcher<D::File>>,
    /// Watchers with a waiting fetch and news.
    pub(crate) woken: Vec<WatcherId>,
    pub(crate) searches: Vec<PendingSearch<D::File>>,
}

impl<D: Disk> Shard<D> {
    /// `stored` names the logs that have a directory, whichever core they belong to.
    pub fn new(broker: BrokerId, core: CoreId, store: Store<D, State>, stored: &[LogId]) -> Self {
        Self {
            broker,
            core,
            store,
            stored: stored.iter().copied().collect(),
            topics: FxHashMap::default(),
            partitions: FxHashMap::default(),
            opening: FxHashSet::default(),
            produces: Slab::new(),
            queued: VecDeque::new(),
            watchers: FxHashMap::default(),
            woken: Vec::new(),
            searches: Vec::new(),
        }
    }

    pub fn handle(&mut self, command: Command<D::File>, now: Now) {
        match command {
            Command::Produce(produce) => self.handle_produce(produce, now),
            Command::Fetch(fetch) => self.handle_fetch(fetch),
            Command::Unwatch(watcher) => self.handle_unwatch(watcher),
            Command::Locate(locate) => self.handle_locate(locate),
            Command::Search(search) => self.handle_search(search),
        }
    }

    /// The next piece of disk work. Call it until it gives `None`, after every other call.
    pub fn poll_job(&mut self, now: Now) -> Option<Job<D, State>> {
        self.store.poll_job(now.instant)
    }

    /// After an error the process must stop.
    pub fn handle_done(&mut self, done: Done<D, State>, now: Now) -> Result<(), StorageError> {
        self.store.handle_done(done)?;
        while let Some(event) = self.store.poll_event() {
            match event {
                Event::Opened(LogId(id)) | Event::Durable(LogId(id)) => self.advance(ReplicaId(id)),
                Event::Failed(LogId(id), error) => self.take_offline(ReplicaId(id), &error),
                Event::Loaded(LogId(id)) => self.handle_loaded(ReplicaId(id)),
            }
        }
        self.append_queued(now);
        self.answer_readers();
        Ok(())
    }

    /// When [`Shard::poll_job`] should be called even if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.store.deadline()
    }

    /// Whether some assigned log is still being opened.
    pub fn is_opening(&self) -> bool {
        !self.opening.is_empty()
    }

    /// For closing, once no more commands come.
    pub fn store(&mut self) -> &mut Store<D, State> {
        &mut self.store
    }

    /// Takes note of a log's durable end.
    pub(crate) fn advance(&mut self, id: ReplicaId) {
        self.opening.remove(&id);
        let (Some(partition), Some(log)) =
            (self.partitions.get_mut(&id), self.store.log(log_id(id)))
        else {
            return;
        };
        partition.replica.handle_durable(log.durable());
        self.acknowledge(id);
        self.notify_watchers(id);
    }

    fn take_offline(&mut self, id: ReplicaId, error: &StorageError) {
        self.opening.remove(&id);
        if let Some(partition) = self.partitions.get_mut(&id) {
            tracing::error!("partition {partition} is offline: {error}");
            partition.offline = true;
            self.notify_watchers(id);
        }
    }

    pub(crate) fn answer_readers(&mut self) {
        for watcher in std::mem::take(&mut self.woken) {
            self.answer_fetch(watcher);
        }
        for search in std::mem::take(&mut self.searches) {
            self.answer_search(search);
        }
    }
}

impl<D: Disk> fmt::Debug for Shard<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard").field("core", &self.core).finish_non_exhaustive()
    }
}
