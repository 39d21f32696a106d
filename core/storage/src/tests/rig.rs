//! Stores over a simulated disk, beside a model of what they must hold.

use std::collections::BTreeMap;
use std::path::Path;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use millrace_protocol::batch::{BatchBuilder, Compression, Stamp};
use millrace_protocol::{LeaderEpoch, Offset};

use super::model::{Ends, Model};
use crate::simulation::SimulatedDisk;
use crate::{
    BLOCK, Claim, Config, Done, Event, Incoming, Layout, LogId, Read, ReadLimit, Restart,
    StorageError, Store, distrust, replay,
};

type TestStore = Store<SimulatedDisk, Ends>;

pub(super) struct Rig {
    pub disk: SimulatedDisk,
    pub config: Config,
    pub segment_bytes: u64,
    pub random: fastrand::Rng,
    pub models: BTreeMap<LogId, Model>,
    pub stores: Vec<TestStore>,
    pub now: Instant,
    began: Instant,
    jobs: Vec<(usize, LocalBoxFuture<'static, Done<SimulatedDisk, Ends>>)>,
    next_id: u64,
}

pub(super) fn layout() -> Layout {
    Layout::new(Path::new("/"))
}

impl Rig {
    /// Limits are tiny, so that a short run rolls, recycles, evicts and checkpoints.
    pub(super) fn new(seed: u64) -> Self {
        let config = Config {
            cache_bytes: 192 << 10,
            bypass_bytes: 12 << 10,
            write_behind_bytes: 16 << 10,
            commit_bytes: 24 << 10,
            first_journal_bytes: 16 << 10,
            journal_file_bytes: 64 << 10,
            replay_bytes: 96 << 10,
            crowded_replay_bytes: 96 << 10,
            checkpoint_age: Duration::from_secs(30),
            open_files: 4,
            write_jobs: 3,
            key_table_bytes: 200,
            aborts_per_file: 3,
            space: Default::default(),
        };
        let began = Instant::now();
        Self {
            disk: SimulatedDisk::new(seed),
            config,
            segment_bytes: 100_000,
            random: fastrand::Rng::with_seed(!seed),
            models: BTreeMap::new(),
            stores: Vec::new(),
            now: began,
            began,
            jobs: Vec::new(),
            next_id: 0,
        }
    }

    pub(super) fn store(&mut self, id: LogId) -> &mut TestStore {
        let moves = self.models.get(&id).map_or(0, |model| model.moves);
        let core = (id.0 as usize + moves) % self.stores.len();
        &mut self.stores[core]
    }

    /// Abandons the running stores and starts anew. `Ok(false)` if the disk stopped meanwhile.
    pub(super) fn restart(&mut self, cores: usize) -> Result<bool, StorageError> {
        self.jobs.clear();
        self.stores.clear();
        self.models.values_mut().for_each(|model| model.awaits_load = false);
        let (disk, layout, memory) =
            (self.disk.clone(), layout(), self.random.usize(64 << 10..1 << 20));
        let replayed =
            disk.complete(replay::<_, Ends>(&disk, &layout, &self.config, cores, memory));
        let Some(mut replayed) = replayed.transpose()? else { return Ok(false) };
        if replayed.has_suspects {
            let mut absent = self.ids();
            absent.retain(|id| !replayed.logs.contains(id));
            let marked = disk.complete(distrust(&disk, &layout, &absent));
            let Some(marked) = marked.transpose()? else { return Ok(false) };
            replayed.logs.extend(marked);
        }
        for plan in replayed.journals {
            let (config, seed) = (self.config.clone(), self.random.u64(..));
            let store =
                disk.complete(Store::start(disk.clone(), layout.clone(), config, plan, seed));
            let Some(store) = store.transpose()? else { return Ok(false) };
            self.stores.push(store);
        }
        // A core may also open a log of which it was told nothing.
        for (id, recovered) in replayed.recovered.into_iter().filter(|(id, _)| id.0 % 4 > 0) {
            self.store(id).expect(id, recovered);
        }
        for id in self.ids() {
            match replayed.logs.contains(&id) {
                true => self.store(id).open(id),
                false => {
                    self.store(id).create(id);
                    self.handle_opened(id, false);
                }
            }
        }
        for &id in &replayed.logs {
            if !self.models.contains_key(&id) {
                self.store(id).remove(id);
            }
        }
        self.models.values_mut().for_each(|model| model.cutting = None);
        self.settle();
        Ok(!self.disk.is_stopped())
    }

    /// A store on the rig's disk that no model follows.
    pub(super) fn start_bare(&self) -> TestStore {
        let (disk, layout, config) = (self.disk.clone(), layout(), self.config.clone());
        let replayed = disk.complete(replay::<_, Ends>(&disk, &layout, &config, 1, 1 << 20));
        let plan = replayed.unwrap().unwrap().journals.remove(0);
        disk.complete(Store::start(disk.clone(), layout, config, plan, 1)).unwrap().unwrap()
    }

    pub(super) fn timestamp(&self) -> i64 {
        (self.now - self.began).as_millis() as i64
    }

    pub(super) fn ids(&self) -> Vec<LogId> {
        self.models.keys().copied().collect()
    }

    pub(super) fn create(&mut self) -> LogId {
        let id = LogId(self.next_id);
        self.next_id += 1;
        self.store(id).create(id);
        self.models.insert(id, Model::default());
        id
    }

    pub(super) fn remove(&mut self, id: LogId) {
        self.store(id).remove(id);
        self.models.remove(&id);
    }

    pub(super) fn truncate(&mut self, id: LogId, mut offset: Offset) {
        let mut end = self.boundary_before(id, offset);
        let contents = &self.store(id).log(id).unwrap().contents;
        if offset < contents.base() {
            offset = end;
        } else if let segment = contents.segment_of(offset)
            && segment.edition > 0
        {
            end = segment.base;
        }
        self.store(id).truncate(id, offset);
        self.expect_cut(id, end);
    }

    /// Empties a log, which goes on from the start of the batch that holds `offset`.
    pub(super) fn restart_log(&mut self, id: LogId, offset: Offset) {
        let base = self.boundary_before(id, offset);
        let state = self.models[&id].ends_before(base);
        self.store(id).restart(id, Restart { base, purged: Offset(0), state });
        self.expect_cut(id, base);
        let model = self.models.get_mut(&id).unwrap();
        model.start = model.start.max(base);
    }

    fn boundary_before(&self, id: LogId, offset: Offset) -> Offset {
        Offset(self.models[&id].ends_before(offset).0.pop().unwrap_or(0))
    }

    fn expect_cut(&mut self, id: LogId, end: Offset) {
        let model = self.models.get_mut(&id).unwrap();
        model.acknowledged = model.acknowledged.min(end);
        model.saved_start = model.saved_start.min(end);
        model.cutting = Some(end);
    }

    /// Appends a batch of about `bytes`, unless the store has no room.
    pub(super) fn append(&mut self, id: LogId, bytes: usize) -> bool {
        let (records, max_timestamp) = (self.random.usize(1..4), self.random.i64(0..1000));
        let (mut builder, is_keyed) = (BatchBuilder::new(), self.models[&id].compacts());
        if is_keyed && self.random.u8(..4) == 0 {
            builder = builder.compression(Compression::ALL[self.random.usize(1..5)]);
        }
        for _ in 0..records {
            let mut value = vec![0; bytes / records];
            self.random.fill(&mut value);
            let key = is_keyed.then(|| [self.random.u8(..30)]);
            let value = Some(&value[..]).filter(|_| !is_keyed || self.random.u8(..5) > 0);
            builder.push(max_timestamp, key.as_ref().map(|key| &key[..]), value, &[]);
        }
        self.append_batch(id, builder.finish(), max_timestamp)
    }

    /// Appends a batch that ends `beyond` bytes after a block boundary, unless it starts a segment.
    pub(super) fn append_to_boundary(&mut self, id: LogId, blocks: usize, beyond: usize) -> bool {
        let held = self.store(id).log(id).unwrap().contents.active.size as usize;
        let size = (blocks + 1) * BLOCK + beyond - held % BLOCK;
        let mut value = vec![0; size];
        self.random.fill(&mut value);
        let build = |length: usize| {
            let mut builder = BatchBuilder::new();
            builder.push(0, None, Some(&value[..length]), &[]);
            builder.finish()
        };
        let framing = build(size).len() - size;
        self.append_batch(id, build(size.saturating_sub(framing)), 0)
    }

    pub(super) fn append_batch(&mut self, id: LogId, batch: Bytes, max_timestamp: i64) -> bool {
        let store = self.store(id);
        if !store.has_space(batch.len(), Claim::Produce) || !store.make_room(batch.len()) {
            return false;
        }
        let model = self.models.get_mut(&id).unwrap();
        let (base_offset, leader_epoch) = (model.end(), LeaderEpoch(3));
        let stamp = Stamp { base_offset, leader_epoch, max_timestamp, log_append_time: false };
        let mut stored = batch.to_vec();
        stamp.apply(&mut stored);
        model.batches.push(stored.into());
        let (now, segment_bytes) = (self.now, self.segment_bytes);
        let incoming = Incoming { buffer_bytes: batch.len(), batch };
        self.store(id).append(id, incoming, Some(&stamp), segment_bytes, now);
        true
    }

    fn start_jobs(&mut self) {
        self.poll_stores();
        while let Some((id, parcel)) = self.stores.iter_mut().find_map(Store::poll_parcel) {
            self.models.get_mut(&id).unwrap().moves += 1;
            self.store(id).adopt(id, parcel);
            self.handle(Event::Durable(id));
            self.handle(Event::Cleaned(id));
            self.poll_stores();
        }
    }

    fn poll_stores(&mut self) {
        for (core, store) in self.stores.iter_mut().enumerate() {
            while let Some(job) = store.poll_job(self.now) {
                self.jobs.push((core, job.run().boxed_local()));
            }
        }
    }

    /// Finishes the jobs that are due now, and starts none of those that follow from them.
    pub(super) fn finish_due_jobs(&mut self) {
        self.start_jobs();
        while self.advance_job() {}
    }

    /// Advances one job, picked at random. False if there is none.
    pub(super) fn step(&mut self) -> bool {
        self.start_jobs();
        self.advance_job()
    }

    fn advance_job(&mut self) -> bool {
        if self.jobs.is_empty() || self.disk.is_stopped() {
            return false;
        }
        let pick = self.random.usize(..self.jobs.len());
        if let Poll::Ready(done) =
            self.jobs[pick].1.poll_unpin(&mut Context::from_waker(Waker::noop()))
        {
            let (core, _) = self.jobs.swap_remove(pick);
            self.stores[core].handle_done(done).unwrap();
            while let Some(event) = self.stores[core].poll_event() {
                self.handle(event);
            }
        }
        true
    }

    pub(super) fn settle(&mut self) {
        while self.step() {}
    }

    /// Checkpoints every log, as time does.
    pub(super) fn age(&mut self) {
        self.now += self.config.checkpoint_age;
        self.settle();
    }

    pub(super) fn close(&mut self) {
        self.stores.iter_mut().for_each(Store::begin_close);
        self.settle();
        for store in &self.stores {
            if !self.disk.is_stopped() {
                self.disk.complete(store.finish_close()).transpose().unwrap();
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Opened(id) => self.handle_opened(id, true),
            Event::Failed(id, error) => self.models.get_mut(&id).unwrap().failure = Some(error),
            Event::Spared(id) => panic!("log {id} was not to be spared"),
            Event::Durable(id) => {
                let durable = self.store(id).log(id).unwrap().durable();
                self.models.get_mut(&id).unwrap().acknowledged = durable;
            }
            Event::Cleaned(id) => {
                let start = self.store(id).log(id).unwrap().durable_start();
                self.models.get_mut(&id).unwrap().saved_start = start;
            }
            Event::Loaded(id) => {
                let model = self.models.get_mut(&id).unwrap();
                (model.awaits_load, model.loads) = (false, model.loads + 1);
            }
        }
    }

    /// Whatever an opened log holds may be shown to readers, so from now on it must stay.
    fn handle_opened(&mut self, id: LogId, from_disk: bool) {
        let (start, end) = self.store(id).log(id).map(|log| (log.start(), log.end())).unwrap();
        let model = self.models.get_mut(&id).unwrap();
        assert!(start >= model.saved_start, "log {id} got records back from {start}");
        assert!(start <= model.start, "log {id} lost {} to {start}", model.start);
        (model.start, model.saved_start) = (start, start);
        assert!(end >= model.acknowledged, "log {id} lost {end} to {}", model.acknowledged);
        assert!(end <= model.end(), "log {id} holds records that were cut or never appended");
        if let Some(cut) = model.cutting.take().filter(|_| from_disk) {
            assert_eq!(end, cut, "log {id} was truncated in the wrong place");
        }
        model.cut(end);
        assert_eq!(model.end(), end, "log {id} ends inside a batch");
        model.acknowledged = end;
        model.failure = None;
        let ends = model.ends_before(end);
        assert_eq!(self.store(id).log(id).unwrap().state(), &ends, "the state of log {id}");
    }

    /// Asks for a read without waiting for it, which may leave a load in flight.
    pub(super) fn begin_read(&mut self, id: LogId, from: Offset) {
        let limit = ReadLimit { until: self.models[&id].end(), bytes: 1, at_least_one: true };
        if let Read::Loading = self.store(id).read(id, from, limit).unwrap() {
            self.models.get_mut(&id).unwrap().awaits_load = true;
        }
    }

    /// Lets all work end. Then nobody may be left waiting, and after a while nothing may be held.
    pub(super) fn check_rest(&mut self) {
        self.settle();
        if self.disk.is_stopped() {
            return;
        }
        for (id, model) in &self.models {
            assert_eq!(model.cutting, None, "log {id} is stuck in a truncation");
            assert_eq!(model.acknowledged, model.end(), "log {id} is stuck in an append");
            assert!(!model.awaits_load, "a reader of log {id} was never woken");
        }
        self.age();
        for store in self.stores.iter_mut().filter(|_| !self.disk.is_stopped()) {
            assert!(store.make_room(self.config.cache_bytes), "an idle store has no room");
            assert_eq!((store.cached_bytes(), store.deadline()), (0, None));
        }
    }
}
