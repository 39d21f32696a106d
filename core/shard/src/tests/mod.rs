//! A shard over a simulated disk, where a test decides when the disk gets to work.

mod cleaned;
mod damage;
mod handover;
mod new_leader;
mod pushes;
mod resigning;
mod throttle;
mod trio;

use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_channel::oneshot::{self, Receiver};
use millrace_metadata::{
    Address, BrokerId, Cluster, ClusterId, Command as Order, CoreId, DirectoryId, Incarnation,
    IsrChange, NewTopic, Registration, ReplicaId, TopicRef,
};
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::{ErrorCode, Offset, TopicId};
use millrace_storage::simulation::SimulatedDisk;
use millrace_storage::{Config, Incoming, Layout, Store, replay};

use crate::partition::log_id;
use crate::{
    Acks, Append, Appended, Command, Fetch, Isolation, Now, Produce, Refusal, Search, Searched,
    Shard, State, Wanted, WatcherId,
};

pub(crate) const FIRST: ReplicaId = ReplicaId(1);
const SECOND: ReplicaId = ReplicaId(2);

type Views = crate::Views<usize>;

pub(crate) struct Rig {
    pub disk: SimulatedDisk,
    pub cluster: Cluster,
    pub shard: Shard<SimulatedDisk>,
    pub now: Now,
}

fn cluster_of(brokers: u8, cores: u16) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.apply(&Order::Found(ClusterId([1; 16])));
    for broker in 0..brokers {
        cluster.apply(&Order::Register(Registration {
            cluster_id: None,
            broker_id: None,
            directory: DirectoryId([broker; 16]),
            incarnation: Incarnation([3; 16]),
            reconnecting: false,
            client_address: Address::new("localhost", 1),
            internal_address: Address::new("localhost", 2),
            rack: None,
            cores,
            was_cut: false,
            listeners: Vec::new(),
        }));
    }
    cluster
}

impl Rig {
    fn new() -> Self {
        Self::leading(1, NewTopic::new("t", 2), 1 << 20)
    }

    /// The shard is the first broker's.
    pub(crate) fn leading(brokers: u8, topic: NewTopic, cache_bytes: usize) -> Self {
        let mut cluster = cluster_of(brokers, 1);
        let topics = vec![(TopicId([4; 16]), topic)];
        cluster.apply(&Order::CreateTopics { topics, validate_only: false });

        Self::start(SimulatedDisk::new(1), cluster, cache_bytes)
    }

    pub(crate) fn start(disk: SimulatedDisk, cluster: Cluster, cache_bytes: usize) -> Self {
        Self::start_as(BrokerId(1), disk, cluster, cache_bytes)
    }

    fn start_as(
        broker: BrokerId,
        disk: SimulatedDisk,
        cluster: Cluster,
        cache_bytes: usize,
    ) -> Self {
        let [rig] = Self::start_cores(broker, disk, cluster, cache_bytes);
        rig
    }

    fn start_cores<const N: usize>(
        broker: BrokerId,
        disk: SimulatedDisk,
        cluster: Cluster,
        cache_bytes: usize,
    ) -> [Self; N] {
        let (layout, config) = (Layout::new(Path::new("/")), Config::new(cache_bytes));
        let replayed = disk.complete(replay::<_, State>(&disk, &layout, &config, N, 1 << 20));
        let mut replayed = replayed.unwrap().unwrap();
        let now = Now { instant: Instant::now(), timestamp: 0 };
        std::array::from_fn(|core| {
            let plan = replayed.journals.remove(0);
            let start = Store::start(disk.clone(), layout.clone(), config.clone(), plan, 1);
            let (store, core) = (disk.complete(start).unwrap().unwrap(), CoreId(core as u16));
            let (epoch, groups) = Default::default();
            let mut shard = Shard::new(broker, epoch, core, store, &replayed.logs, groups);
            shard.reconcile(&cluster, now);
            Self { disk: disk.clone(), cluster: cluster.clone(), shard, now }
        })
    }

    pub(crate) fn run_disk(&mut self) {
        while let Some(job) = self.shard.poll_job(self.now) {
            self.shard.handle_done(self.disk.complete(job.run()).unwrap(), self.now).unwrap();
        }
    }

    /// Lets enough time pass for any cleaning that is due at once.
    fn wait(&mut self) {
        for _ in 0..20 {
            self.run_disk();
            self.now.instant += Duration::from_millis(250);
            self.now.timestamp += 250;
        }
    }

    /// What it asks the observer for, while that much time passes.
    fn changes_within(&mut self, span: Duration) -> Vec<IsrChange> {
        let (end, mut changes) = (self.now.instant + span, Vec::new());
        while self.now.instant < end {
            self.now.instant += Duration::from_millis(100);
            self.run_disk();
            changes.extend(self.shard.poll_proposals().into_iter().flat_map(|it| it.changes));
        }
        changes
    }

    /// Stops cleanly, and starts with the logs yet to be opened.
    fn restart(mut self) -> Self {
        self.shard.store().begin_close();
        self.run_disk();
        self.disk.complete(self.shard.store().finish_close()).unwrap().unwrap();
        Self::start(self.disk, self.cluster, 1 << 20)
    }

    pub(crate) fn ask<T>(
        &mut self,
        command: impl FnOnce(oneshot::Sender<T>) -> Command<usize>,
    ) -> Receiver<T> {
        let (reply, answer) = oneshot::channel();
        self.shard.handle(command(reply), self.now);
        answer
    }

    pub(crate) fn produce(
        &mut self,
        replica: ReplicaId,
        sequence: i32,
        bytes: usize,
    ) -> Receiver<Vec<Result<Appended, Refusal>>> {
        let mut builder = BatchBuilder::new().producer(1, 0, sequence);
        builder.push(5, None, Some(&vec![0; bytes]), &[]);
        self.append(replica, builder.finish(), 5)
    }

    fn append(
        &mut self,
        replica: ReplicaId,
        batch: Bytes,
        max_timestamp: i64,
    ) -> Receiver<Vec<Result<Appended, Refusal>>> {
        let incoming = Incoming { buffer_bytes: batch.len(), batch };
        let appends = vec![Append { replica, incoming, max_timestamp, follows_gap: false }];
        let (acks, timeout, writer) = (Acks::All, Duration::ZERO, None);
        self.ask(|reply| Command::Produce(Produce { appends, acks, timeout, writer, reply }))
    }

    fn search(
        &mut self,
        timestamp: Option<i64>,
        resume: Option<Offset>,
    ) -> Receiver<Result<Option<Searched<usize>>, ErrorCode>> {
        let (replica, epoch, takes_deleted) = (FIRST, None, timestamp.is_none());
        let isolation = Isolation::Uncommitted;
        self.ask(|reply| {
            Command::Search(Search {
                replica,
                epoch,
                isolation,
                timestamp,
                takes_deleted,
                resume,
                reply,
            })
        })
    }

    fn fetch(&mut self, from: &[(ReplicaId, i64)], min_bytes: usize) -> Receiver<Views> {
        let (watcher, forget, max_bytes, max_memory_bytes) =
            (WatcherId(1), Vec::new(), 1 << 20, 1 << 20);
        let want = |&(replica, offset): &_| Wanted {
            replica,
            offset: Offset(offset),
            max_bytes,
            epoch: None,
            isolation: Isolation::Uncommitted,
        };
        let wanted = from.iter().map(want).collect();
        self.ask(|reply| {
            Command::Fetch(Fetch {
                watcher,
                wanted,
                forget,
                max_bytes,
                max_memory_bytes,
                min_bytes,
                reply,
            })
        })
    }
}

pub(crate) fn base(
    answer: &mut Receiver<Vec<Result<Appended, Refusal>>>,
) -> Option<Result<i64, ErrorCode>> {
    let result = answer.try_recv().unwrap()?.remove(0);
    Some(result.map(|appended| appended.base.0).map_err(|refusal| refusal.code))
}

/// Each partition in the reply, and whether it has records.
fn news(answer: &mut Receiver<Views>) -> Option<Vec<(ReplicaId, Result<bool, ErrorCode>)>> {
    let views = answer.try_recv().unwrap()?;
    Some(
        views
            .into_iter()
            .map(|(replica, view)| (replica, view.map(|view| view.data.is_some())))
            .collect(),
    )
}

#[test]
fn nothing_is_acknowledged_or_shown_before_it_is_synced() {
    let mut rig = Rig::new();
    let (mut original, mut retry) = (rig.produce(FIRST, 0, 10), rig.produce(FIRST, 0, 10));
    let mut fetch = rig.fetch(&[(FIRST, 0)], 1);
    let mut newest = rig.search(None, None);
    assert_eq!((base(&mut original), base(&mut retry), news(&mut fetch)), (None, None, None));
    assert!(newest.try_recv().unwrap().is_none());

    rig.run_disk();
    assert_eq!((base(&mut original), base(&mut retry)), (Some(Ok(0)), Some(Ok(0))));
    assert_eq!(news(&mut fetch), Some(vec![(FIRST, Ok(true))]));
    assert_eq!(newest.try_recv().unwrap().unwrap().unwrap().unwrap().timestamp, 5);
}

#[test]
fn a_full_store_holds_appends_back_in_order() {
    let mut rig = Rig::new();
    let mut answers: Vec<_> =
        (0..12).map(|n| rig.produce(FIRST, n, [400_000, 10][n as usize % 2])).collect();
    assert!(!rig.shard.queued.is_empty());
    rig.run_disk();
    assert!(answers.iter_mut().map(base).eq((0..12).map(|offset| Some(Ok(offset)))));
}

#[test]
fn a_watcher_hears_only_of_what_changed_even_if_it_missed_a_reply() {
    let mut rig = Rig::new();
    assert_eq!(news(&mut rig.fetch(&[(FIRST, 0), (SECOND, 0)], 0)).unwrap().len(), 2);
    let missed = rig.fetch(&[], 1);
    drop(rig.produce(SECOND, 0, 10));
    rig.run_disk();
    drop(missed);
    assert_eq!(news(&mut rig.fetch(&[], 1)), Some(vec![(SECOND, Ok(true))]));
    assert_eq!(news(&mut rig.fetch(&[(SECOND, 1)], 1)), None);
}

#[test]
fn deleting_a_topic_answers_everyone_who_waits_for_it() {
    let mut rig = Rig::new();
    let (mut produce, mut fetch) = (rig.produce(FIRST, 0, 10), rig.fetch(&[(FIRST, 0)], 1));
    rig.cluster.apply(&Order::DeleteTopics(vec![TopicRef::Name("t".into())]));
    rig.shard.reconcile(&rig.cluster, rig.now);
    assert_eq!(base(&mut produce), Some(Err(ErrorCode::REQUEST_TIMED_OUT)));
    assert_eq!(news(&mut fetch), Some(vec![(FIRST, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER))]));
    rig.run_disk();
    assert!(rig.shard.produces.is_empty() && rig.shard.store.cached_bytes() == 0);
}

#[test]
fn a_search_past_a_deleted_record_skips_older_segments_and_the_greatest_is_still_found() {
    let settings = vec![("segment.ms".into(), Some("1".into()))];
    let mut rig = Rig::leading(1, NewTopic { settings, ..NewTopic::new("t", 1) }, 1 << 20);
    for segment in [&[9, 1][..], &[2], &[8]] {
        for &timestamp in segment {
            let mut builder = BatchBuilder::new();
            builder.push(timestamp, None, None, &[]);
            drop(rig.append(FIRST, builder.finish(), timestamp));
        }
        rig.wait();
    }
    rig.shard.store.delete_before(log_id(FIRST), Offset(1));
    let mut from = |timestamp, resume| {
        let mut answer = rig.search(timestamp, resume);
        rig.run_disk();
        answer.try_recv().unwrap().unwrap().unwrap().map(|searched| searched.from.0)
    };
    assert_eq!([from(Some(8), None), from(Some(8), Some(Offset(2)))], [Some(1), Some(3)]);
    assert_eq!([from(Some(9), Some(Offset(2))), from(None, None)], [None, Some(0)]);
}
