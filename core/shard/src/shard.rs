//! The state machine's inputs and outputs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use millrace_metadata::{BrokerEpoch, BrokerId, Cluster, CoreId, ReplicaId, Topic};
use millrace_protocol::TopicId;
use millrace_storage::{Disk, Done, Event, Job, LogId, StorageError, Store};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::census::Census;
use crate::cleaning::Rota;
use crate::fetch::Watcher;
use crate::groups::Survey;
use crate::handover::Handovers;
use crate::hosting::Coordinators;
use crate::offsets::PendingSearch;
use crate::partition::{Partition, log_id};
use crate::produce::{Produces, Queued};
use crate::remains::Remains;
use crate::replication::{Inbound, Outbound, Source, Supervision, Throttle};
use crate::transactions::Transactions;
use crate::{CatchUp, Command, LinkId, Now, Peer, Signal, State, Totals, WatcherId};

/// One core's partitions. Its queues are bounded by the memory that connections reserve for each
/// request before they read it.
pub struct Shard<D: Disk> {
    pub(crate) broker: BrokerId,
    pub(crate) broker_epoch: BrokerEpoch,
    pub(crate) core: CoreId,
    pub(crate) cluster: Cluster,
    pub(crate) store: Store<D, State>,
    /// Logs that had a directory at start-up, and that this core has not opened.
    pub(crate) stored: BTreeSet<LogId>,
    /// The topics as last reconciled.
    pub(crate) topics: FxHashMap<TopicId, Arc<Topic>>,
    pub(crate) partitions: FxHashMap<ReplicaId, Partition>,
    pub(crate) opening: FxHashSet<ReplicaId>,
    pub(crate) remains: Vec<Remains>,
    pub(crate) handovers: Handovers<D::File>,
    pub(crate) totals: Totals,

    pub(crate) produces: Produces,
    pub(crate) census: Census,
    /// Produce commands that wait for room in the store.
    pub(crate) queued: VecDeque<Queued>,
    pub(crate) watchers: FxHashMap<WatcherId, Watcher<D::File>>,
    /// Watchers with a waiting fetch and news.
    pub(crate) woken: Vec<WatcherId>,
    pub(crate) searches: Vec<PendingSearch<D::File>>,
    pub(crate) rota: Rota,
    pub(crate) coordinators: Coordinators<D::File>,
    pub(crate) group_surveys: Vec<Survey>,
    pub(crate) transactions: Transactions,

    pub(crate) outbound: FxHashMap<Peer, Outbound>,
    pub(crate) inbound: BTreeMap<LinkId, Inbound>,
    /// Leaders whose probe came before this core was ready for it.
    pub(crate) early_probes: FxHashMap<ReplicaId, Source>,
    pub(crate) sessions: u64,
    pub(crate) throttle: Throttle,
    pub(crate) catch_ups: VecDeque<CatchUp<D::File>>,
    pub(crate) supervision: Supervision,
    pub(crate) signals: VecDeque<Signal>,
    /// A follower cuts its log at its watermark, as Kafka once did, and not by leader epoch.
    #[cfg(test)]
    pub(crate) truncates_to_watermark: bool,
}

impl<D: Disk> Shard<D> {
    /// `stored` names the logs that have a directory, whichever core they belong to.
    pub fn new(
        broker: BrokerId,
        broker_epoch: BrokerEpoch,
        core: CoreId,
        store: Store<D, State>,
        stored: &[LogId],
        coordinators: millrace_coordinator::Config,
    ) -> Self {
        Self {
            broker,
            broker_epoch,
            core,
            cluster: Cluster::default(),
            store,
            stored: stored.iter().copied().collect(),
            topics: FxHashMap::default(),
            partitions: FxHashMap::default(),
            opening: FxHashSet::default(),
            remains: Vec::new(),
            handovers: Handovers::default(),
            totals: Totals::default(),
            produces: Produces::new(core),
            census: Census::default(),
            queued: VecDeque::new(),
            watchers: FxHashMap::default(),
            woken: Vec::new(),
            searches: Vec::new(),
            rota: Rota::default(),
            coordinators: Coordinators::new(coordinators),
            group_surveys: Vec::new(),
            transactions: Transactions::default(),
            outbound: FxHashMap::default(),
            inbound: BTreeMap::new(),
            early_probes: FxHashMap::default(),
            sessions: 0,
            throttle: Throttle::default(),
            catch_ups: VecDeque::new(),
            supervision: Supervision::default(),
            signals: VecDeque::new(),
            #[cfg(test)]
            truncates_to_watermark: false,
        }
    }

    pub fn handle(&mut self, command: Command<D::File>, now: Now) {
        match command {
            _ if self.handovers.must_hold(&command) => self.handovers.held.push(command),
            Command::Handover(handover) => self.handle_handover(handover, now),
            Command::Damage(damage) => self.store.report(*damage),
            Command::Produce(produce) => self.handle_produce(produce, now),
            Command::Fetch(fetch) => self.handle_fetch(fetch),
            Command::Unwatch(watcher) => self.handle_unwatch(watcher),
            Command::Locate(locate) => self.handle_locate(locate),
            Command::Search(search) => self.handle_search(search),
            Command::Delete(deletions) => self.handle_deletions(deletions, now.instant),
            Command::Producers(replicas, reply) => drop(reply.send(self.producers(&replicas))),
            Command::Survey(reply) => drop(reply.send(self.survey())),
            Command::Group(command) => self.handle_group(command, now),
            Command::Transaction(command) => self.handle_transaction(command, now),
            Command::LogEnd(replica, reply) => drop(reply.send(self.log_end(replica))),
        }
    }

    /// The next piece of disk work. Call it until it gives `None`, after every other call.
    pub fn poll_job(&mut self, now: Now) -> Option<Job<D, State>> {
        self.tick(now.instant);
        self.tend_due(now);
        self.drive_coordinators(now);
        self.begin_packing();
        let job = self.store.poll_job(now.instant);
        self.finish_packing();
        job
    }

    pub fn poll_signal(&mut self) -> Option<Signal> {
        self.signals.pop_front()
    }

    /// After an error the process must stop.
    pub fn handle_done(&mut self, done: Done<D, State>, now: Now) -> Result<(), StorageError> {
        self.store.handle_done(done)?;
        while let Some(event) = self.store.poll_event() {
            match event {
                Event::Opened(LogId(id)) => self.handle_opened(ReplicaId(id), now.instant),
                Event::Durable(LogId(id)) => self.advance(ReplicaId(id), now.instant),
                Event::Cleaned(LogId(id)) => self.handle_cleaned(ReplicaId(id), now.instant),
                Event::Failed(LogId(id), error) => {
                    self.take_offline(ReplicaId(id), &error, now.instant)
                }
                Event::Spared(log) => {
                    self.remains.push(Remains { log, partition: None });
                    self.clear_remains();
                }
                Event::Loaded(LogId(id)) => {
                    self.handle_loaded(ReplicaId(id));
                    self.queue_pushes(ReplicaId(id), now.instant, false);
                }
            }
        }
        // Other brokers' acknowledgements wait for these, so they get room first.
        self.resume_pushes(now.instant);
        self.write_markers(now);
        self.append_queued(now);
        self.answer_readers();
        Ok(())
    }

    /// When [`Shard::poll_job`] should be called even if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        [
            self.store.deadline(),
            self.supervision.next_tick,
            self.coordinators.deadline(),
            self.transactions.deadline(),
            self.rota.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether some assigned log is still being opened.
    pub fn is_opening(&self) -> bool {
        !self.opening.is_empty()
    }

    /// For closing, once no more commands come.
    pub fn store(&mut self) -> &mut Store<D, State> {
        &mut self.store
    }

    fn handle_opened(&mut self, id: ReplicaId, now: Instant) {
        if !self.partitions.contains_key(&id) {
            return self.close_remains(log_id(id));
        }
        if self.opening.remove(&id) {
            self.check_epochs(id);
            self.screen_salvaged(id, now);
        }
        if let (Some(partition), Some(log)) =
            (self.partitions.get_mut(&id), self.store.log(log_id(id)))
        {
            partition.replica.learn_watermark(log.state().watermark.max(log.start()));
            partition.replica.handle_truncation(log.end());
        }
        self.advance(id, now);
        self.notify_watchers(id);
        self.announce_ready(id);
    }

    /// Draws the consequences of any change to a log, a role or a follower.
    pub(crate) fn advance(&mut self, id: ReplicaId, now: Instant) {
        self.count_producers(id);
        let (Some(partition), Some(log)) =
            (self.partitions.get_mut(&id), self.store.log(log_id(id)))
        else {
            return;
        };
        self.coordinators.touch(partition);
        self.rota.stir(partition, now);
        if partition.replica.leader().is_none() {
            self.follow_marks(id);
            return self.report(id);
        }
        let (before, durable) = (partition.replica.high_watermark(), log.durable());
        partition.replica.leader_mut().into_iter().for_each(|it| it.inherit_start(log.start()));
        partition.replica.advance(durable, log.end());
        if partition.replica.high_watermark() > before {
            partition.save_watermark(&mut self.store);
            self.notify_watchers(id);
        }
        self.acknowledge(id, durable);
        self.answer_marks(id);
        self.answer_deletions(id);
        self.queue_pushes(id, now, false);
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
