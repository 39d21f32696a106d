//! One compacted log with transactions, beside every batch that it was given.

use std::collections::{BTreeMap, BTreeSet};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use millrace_protocol::batch::{self, Aborted, BatchBuilder, BatchHeader, Marker, Stamp};
use millrace_protocol::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use crate::simulation::SimulatedDisk;
use crate::tests::model::{Owned, header, records};
use crate::tests::rig::{Rig, layout};
use crate::{
    Aborts, Bounds, Compaction, Done, Event, Incoming, Log, LogId, LogState, Policy, Read,
    ReadLimit, Store, replay,
};

const ID: LogId = LogId(1);
/// The last batch and the last marker of the producers from this one on are needed.
pub(super) const REMEMBERED: i64 = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Book {
    pub open: BTreeMap<i64, Offset>,
    /// By producer, and by whether it is a marker.
    last: BTreeMap<(i64, bool), Offset>,
}

impl LogState for Book {
    fn apply(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Aborted> {
        let (producer_id, at) = (header.producer_id(), header.base_offset());
        if producer_id >= REMEMBERED {
            self.last.insert((producer_id, marker.is_some()), at);
        }
        if marker.is_none() && header.is_transactional() {
            self.open.entry(producer_id).or_insert(at);
        }
        let commits = marker?.commits;
        let first = self.open.remove(&producer_id).filter(|_| !commits)?;
        Some(Aborted { producer_id, first, marker: at })
    }

    fn truncate(&mut self, _: Offset) {
        unreachable!("nothing is cut");
    }

    fn needed_batches(&self) -> Vec<Offset> {
        self.last.values().copied().collect()
    }

    fn encode(&self) -> Vec<u8> {
        bincode::serde::encode_to_vec(self, bincode::config::standard()).unwrap()
    }

    fn decode(data: &[u8]) -> Option<Self> {
        Some(bincode::serde::decode_from_slice(data, bincode::config::standard()).ok()?.0)
    }
}

pub(super) struct Bench {
    pub random: fastrand::Rng,
    pub compaction: Compaction,
    pub segment_bytes: u64,
    pub replicated: Option<Offset>,
    pub time: Duration,
    pub written: Vec<Bytes>,
    began: Instant,
    disk: SimulatedDisk,
    store: Store<SimulatedDisk, Book>,
    jobs: Vec<LocalBoxFuture<'static, Done<SimulatedDisk, Book>>>,
}

fn start(disk: &SimulatedDisk, seed: u64) -> Store<SimulatedDisk, Book> {
    let (layout, config) = (layout(), Rig::new(0).config);
    let replayed = disk.complete(replay::<_, Book>(disk, &layout, &config, 1, 1 << 20));
    let mut replayed = replayed.unwrap().unwrap();
    let start = Store::start(disk.clone(), layout, config, replayed.journals.remove(0), seed);
    let mut store = disk.complete(start).unwrap().unwrap();
    if replayed.logs.contains(&ID) {
        store.open(ID);
    } else {
        store.create(ID);
    }
    store
}

impl Bench {
    /// Every batch has a segment to itself, and none are joined, unless the sizes are raised.
    pub(super) fn new(seed: u64) -> Self {
        let disk = SimulatedDisk::new(seed);
        Self {
            random: fastrand::Rng::with_seed(seed),
            compaction: Compaction {
                segment_bytes: 1,
                min_dirty_ratio: 0.0,
                min_lag: Duration::ZERO,
                max_lag: Duration::MAX,
                tombstone_retention: Duration::from_secs(100),
            },
            segment_bytes: 1,
            replicated: None,
            time: Duration::ZERO,
            written: Vec::new(),
            began: Instant::now(),
            store: start(&disk, seed),
            disk,
            jobs: Vec::new(),
        }
    }

    pub(super) fn log(&self) -> &Log<Book> {
        self.store.log(ID).expect("it is open")
    }

    pub(super) fn stable(&self) -> Offset {
        self.log().state().open.values().copied().fold(self.log().end(), Offset::min)
    }

    /// A word is a batch, in the transaction of the producer whose digit begins it. Each letter is
    /// a record with that key, and a capital a tombstone. `+` commits, and `-` aborts.
    pub(super) fn write(&mut self, words: &str) -> &mut Self {
        for word in words.split(' ') {
            let letters = word.trim_start_matches(|it: char| it.is_ascii_digit());
            let producer_id = word[..word.len() - letters.len()].parse().unwrap_or(-1);
            if let "+" | "-" = letters {
                let (producer_epoch, coordinator_epoch, commits) = (0, 0, letters == "+");
                let marker = Marker { producer_id, producer_epoch, coordinator_epoch, commits };
                self.append(marker.encode(0));
                continue;
            }
            let mut builder = BatchBuilder::new();
            if producer_id >= 0 {
                builder = builder.producer(producer_id, 0, 0).transactional();
            }
            for letter in letters.bytes() {
                // These two have the keys of the markers.
                let key = match letter.to_ascii_lowercase() {
                    b'x' => &[0, 0, 0, 0][..],
                    b'y' => &[0, 0, 0, 1],
                    key => &[key],
                };
                builder.push(0, Some(key), letter.is_ascii_lowercase().then_some(b"value"), &[]);
            }
            self.append(builder.finish());
        }
        self
    }

    /// Returns once the batch is durable, which may leave a pass half done.
    pub(super) fn append(&mut self, batch: Bytes) {
        while !self.store.make_room(batch.len()) {
            assert!(self.step());
        }
        let (base_offset, leader_epoch) = (self.log().end(), LeaderEpoch(3));
        let stamp = Stamp { base_offset, leader_epoch, max_timestamp: 0, log_append_time: false };
        let mut stored = batch.to_vec();
        stamp.apply(&mut stored);
        self.written.push(stored.into());
        let incoming = Incoming { buffer_bytes: batch.len(), batch };
        self.store.append(ID, incoming, Some(&stamp), self.segment_bytes, self.began + self.time);
        while self.log().durable() < self.log().end() {
            assert!(self.step());
        }
    }

    pub(super) fn delete_before(&mut self, offset: i64) -> &mut Self {
        self.store.delete_before(ID, Offset(offset));
        self
    }

    pub(super) fn tend(&mut self) {
        let (committed, stable) = (self.log().end(), self.stable());
        let bounds = Bounds { committed, replicated: self.replicated.unwrap_or(committed), stable };
        let policy = Policy {
            segment_age: Duration::MAX,
            retention: None,
            retention_bytes: None,
            compaction: Some(self.compaction),
        };
        self.store.tend(ID, &policy, bounds, self.time.as_millis() as i64, self.began + self.time);
    }

    /// Advances one job, picked at random. False if there is none.
    pub(super) fn step(&mut self) -> bool {
        // A pass rests for as long as its last step took.
        if let Some(at) = self.store.deadline().filter(|_| self.jobs.is_empty())
            && at <= self.began + self.time + Duration::from_millis(100)
        {
            self.time = self.time.max(at - self.began);
        }
        while let Some(job) = self.store.poll_job(self.began + self.time) {
            self.jobs.push(job.run().boxed_local());
        }
        let Some(pick) = self.random.choice(0..self.jobs.len()) else { return false };
        let context = &mut Context::from_waker(Waker::noop());
        if let Poll::Ready(done) = self.jobs[pick].poll_unpin(context) {
            drop(self.jobs.swap_remove(pick));
            self.store.handle_done(done).unwrap();
            while let Some(event) = self.store.poll_event() {
                assert!(!matches!(event, Event::Failed(..)), "{event:?}");
            }
        }
        true
    }

    /// Lets cleaning come to rest, before and after some seconds pass.
    pub(super) fn wait(&mut self, seconds: u64) -> &mut Self {
        for round in 0..12 {
            self.time += Duration::from_secs(if round == 6 { seconds } else { 0 });
            self.tend();
            while self.step() {}
        }
        self
    }

    pub(super) fn cut_power(&mut self) {
        self.jobs.clear();
        self.disk.cut_power();
        self.store = start(&self.disk, self.random.u64(..));
        while self.step() {}
    }

    /// `None` while a segment is being opened.
    fn read(&mut self, from: Offset, until: Offset, bytes: usize) -> Option<Vec<u8>> {
        match self.store.read(ID, from, ReadLimit { until, bytes, at_least_one: true }).unwrap() {
            Read::Cached(slices) => Some(slices.pieces.concat()),
            Read::Cold(extent) => {
                Some(self.disk.complete(extent.read(&self.disk)).unwrap().unwrap().into())
            }
            Read::Loading => None,
        }
    }

    /// The batches as a follower would copy them. A pass may go on meanwhile.
    pub(super) fn copy(&mut self) -> Vec<Vec<u8>> {
        let (mut next, end, mut batches) = (Offset(0), self.log().end(), Vec::new());
        while next < end {
            let Some(read) = self.read(next.max(self.log().base()), end, 1 << 20) else {
                assert!(self.step());
                continue;
            };
            for (header, batch) in batch::split(&read) {
                batch::verify(batch).unwrap();
                next = header.next_offset();
                batches.push(batch.to_vec());
            }
        }
        batches
    }

    /// What one of Kafka's clients hands to its application. It forgets all between two fetches.
    pub(super) fn read_committed(&mut self) -> Vec<Owned> {
        let (mut next, stable, mut shown) = (self.log().start(), self.stable(), Vec::new());
        while next < stable {
            let (from, bytes) = (next, self.random.usize(1..1000));
            let fetched = match self.store.aborted(ID, from..stable).unwrap() {
                Aborts::Ready { list, until } => self.read(from, until, bytes).map(|it| (list, it)),
                Aborts::Loading => None,
            };
            let Some((list, read)) = fetched else {
                assert!(self.step());
                continue;
            };
            let (mut list, mut aborting) = (list.into_iter().peekable(), BTreeSet::new());
            for (header, batch) in batch::split(&read) {
                next = header.next_offset();
                while let Some(aborted) = list.next_if(|aborted| aborted.first < next) {
                    aborting.insert(aborted.producer_id);
                }
                if let Some(marker) = Marker::decode(batch) {
                    aborting.retain(|id| marker.commits || *id != marker.producer_id);
                } else if !(header.is_transactional() && aborting.contains(&header.producer_id())) {
                    shown.extend(records(batch).into_iter().filter(|it| it.offset >= from));
                }
            }
            assert!(next > from, "a reader is stuck at {from}");
        }
        shown
    }

    /// The marker that decides a batch, if it has been written.
    pub(super) fn marker_of(&self, of: &BatchHeader) -> Option<(Offset, Marker)> {
        let from = self.written.partition_point(|it| header(it).base_offset() < of.base_offset());
        let mut markers = self.written[from..]
            .iter()
            .filter_map(|it| Some((header(it).base_offset(), Marker::decode(it)?)));
        markers.find(|(_, marker)| marker.producer_id == of.producer_id())
    }
}
