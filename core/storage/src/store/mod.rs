//! One core's logs, journal and cache.

mod aborted;
mod cleaning;
mod commit;
mod damage;
mod job;
mod lifecycle;
mod pacing;
mod parcel;
mod read;
mod salvaged;
mod scrubbing;
mod space;
mod upkeep;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::num::NonZeroUsize;
use std::time::Instant;

use lru::LruCache;
use millrace_protocol::batch::Stamp;
use millrace_space::{Account, Amount};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use self::aborted::Aborts;
use self::aborted::Windows;
use self::cleaning::Cleaner;
use self::damage::Failure;
pub use self::job::{Done, Job, Written};
use self::job::{Lane, Outcome};
use self::lifecycle::Cut;
use self::pacing::Pacing;
pub use self::parcel::Parcel;
use self::read::OpenSegment;
pub use self::read::{Lookup, Read, ReadLimit};
pub use self::scrubbing::Pace;
use self::scrubbing::Scrubber;
use self::upkeep::Pin;
use crate::compaction::Goal;
use crate::journal::{self, Journal};
use crate::layout::Name;
use crate::recovery::Recovered;
use crate::{Config, Disk, Incoming, JournalPlan, Layout, Log, LogId, LogState, StorageError};

/// Something that the store's owner may have been waiting for.
#[derive(Debug)]
pub enum Event {
    /// The log is ready, after [`Store::open`], [`Store::truncate`] or [`Store::restart`].
    Opened(LogId),
    /// The log could not be opened or is damaged, and stays closed. Nothing is cut or removed.
    Failed(LogId, StorageError),
    /// [`Store::remove_if_sound`] has left a damaged log alone.
    Spared(LogId),
    /// [`Log::durable`] has moved.
    Durable(LogId),
    /// A read that was [`Read::Loading`] or [`Aborts::Loading`] can be tried again, if the log is still ready.
    Loaded(LogId),
    /// A deletion or a roll has become durable, or compaction has changed the log.
    Cleaned(LogId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Opening,
    Ready,
    Truncating,
    Removing,
    Leaving,
    Failing,
}

/// A log with its place in the store's queues.
#[derive(Debug)]
struct Entry<S> {
    log: Log<S>,
    phase: Phase,
    /// One job at a time writes a log's files.
    busy: bool,
    /// Other jobs that open or remove its files.
    loads: u32,
    cut: Option<Box<Cut<S>>>,
    failure: Option<Box<Failure>>,
    /// What a compaction that waits for its turn is to do.
    goal: Option<Goal>,
    /// Its segments stay as they are, but for what the compaction replaces.
    is_compacting: bool,
    /// A compaction failed, and the next waits until this time.
    compact_after: Option<Instant>,
    /// Set from its first append until a checkpoint begins.
    pin: Option<u64>,
    /// What the store's account holds for it.
    debt: Amount,
    in_urgent: bool,
    in_behind: bool,
    in_unsaved: bool,
}

/// A synchronous state machine: calls change it, [`Store::poll_job`] gives the disk work to run,
/// [`Store::handle_done`] takes the results, and [`Store::poll_event`] tells what came of them.
pub struct Store<D: Disk, S> {
    disk: D,
    layout: Layout,
    config: Config,
    logs: FxHashMap<LogId, Entry<S>>,
    events: VecDeque<Event>,

    account: Account,
    /// What the account holds for the journal file that is being made, and for a commit that
    /// makes the current one grow.
    preparation_debt: Amount,
    commit_debt: Amount,

    journal: Journal<D::File>,
    /// Logs with appends that are in no commit yet.
    unrouted: VecDeque<LogId>,
    /// Logs whose bypass became durable. The next commit records that.
    bypassed: Vec<LogId>,
    /// The number of the last finished commit.
    committed: u64,

    /// Logs with work that someone waits for.
    urgent: VecDeque<LogId>,
    /// Logs to read from their directories, and what a replay has already found out about some.
    unopened: VecDeque<LogId>,
    expected: FxHashMap<LogId, Recovered<S>>,
    /// Logs with enough journalled bytes for a write of their own.
    behind: VecDeque<LogId>,
    /// Logs that need a checkpoint because they were cleaned.
    unsaved: VecDeque<LogId>,
    /// Logs that are being removed, and that no job uses any more.
    condemned: VecDeque<LogId>,
    doomed: VecDeque<LogId>,
    orphans: VecDeque<LogId>,
    parcels: VecDeque<(LogId, Parcel<S>)>,
    cleaner: Cleaner,
    scrubber: Option<Scrubber>,
    /// Appends that no finished checkpoint covers, oldest first.
    pins: BTreeMap<u64, Pin>,
    next_pin: u64,
    bytes_past_checkpoints: u64,
    pacing: Pacing,
    running: [usize; Lane::COUNT],
    closing: bool,
    /// The last append found the cache full of bytes that are not written yet.
    starved: bool,

    cached_bytes: usize,
    /// One entry for each cached chunk, oldest first.
    chunks: VecDeque<LogId>,
    stale_chunks: usize,
    segments: LruCache<(LogId, Name), OpenSegment<D::File>, FxBuildHasher>,
    loads: VecDeque<(LogId, Name)>,
    /// Loads queued or running. Kept apart from `segments`, which forgets, so none is queued twice.
    loading: FxHashSet<(LogId, Name)>,
    windows: Windows,
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// Opens a new journal file. `seed` must be unpredictable outside simulations.
    pub async fn start(
        disk: D,
        layout: Layout,
        config: Config,
        plan: JournalPlan,
        seed: u64,
    ) -> Result<Self, StorageError> {
        let open_files = NonZeroUsize::new(config.open_files).unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            journal: Journal::start(&disk, &layout, &config, plan, seed).await?,
            account: Account::new(config.space.clone()),
            preparation_debt: Amount::NONE,
            commit_debt: Amount::NONE,
            disk,
            layout,
            config,
            logs: FxHashMap::default(),
            events: VecDeque::new(),
            unrouted: VecDeque::new(),
            bypassed: Vec::new(),
            committed: 0,
            urgent: VecDeque::new(),
            unopened: VecDeque::new(),
            expected: FxHashMap::default(),
            behind: VecDeque::new(),
            unsaved: VecDeque::new(),
            condemned: VecDeque::new(),
            doomed: VecDeque::new(),
            orphans: VecDeque::new(),
            parcels: VecDeque::new(),
            cleaner: Cleaner::new(seed),
            scrubber: None,
            pins: BTreeMap::new(),
            next_pin: 0,
            bytes_past_checkpoints: 0,
            pacing: Pacing::default(),
            running: [0; Lane::COUNT],
            closing: false,
            starved: false,
            cached_bytes: 0,
            chunks: VecDeque::new(),
            stale_chunks: 0,
            segments: LruCache::with_hasher(open_files, FxBuildHasher),
            loads: VecDeque::new(),
            loading: FxHashSet::default(),
            windows: Windows::new(),
        })
    }

    /// The log, if it is ready.
    pub fn log(&self, id: LogId) -> Option<&Log<S>> {
        self.logs.get(&id).filter(|entry| entry.phase == Phase::Ready).map(|entry| &entry.log)
    }

    /// For what the next checkpoint may save, but a crash may lose.
    pub fn state_mut(&mut self, id: LogId) -> Option<&mut S> {
        self.logs.get_mut(&id).map(|entry| entry.log.state_mut())
    }

    /// Whether an append of this size is welcome now. If not, a finished job will make room.
    pub fn make_room(&mut self, bytes: usize) -> bool {
        !self.must_wait() && self.evict_for(bytes)
    }

    /// Adds a valid batch at the end of a ready log. Without a stamp it must carry the right offset.
    pub fn append(
        &mut self,
        id: LogId,
        incoming: Incoming,
        stamp: Option<&Stamp>,
        segment_bytes: u64,
        now: Instant,
    ) {
        let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Ready);
        let entry = entry.expect("appends go to ready logs");
        let log = &mut entry.log;
        if !log.has_unrouted() {
            self.unrouted.push_back(id);
        }
        if entry.pin.is_none() {
            entry.pin = Some(self.next_pin);
            let pin = Pin { log: id, journal: self.journal.current.number, since: now };
            self.pins.insert(self.next_pin, pin);
            self.next_pin += 1;
        }
        self.bytes_past_checkpoints += incoming.batch.len() as u64;

        let (used, chunks) = (log.cache.used_bytes(), log.cache.chunk_count());
        log.append(incoming, stamp, segment_bytes);
        self.cached_bytes += log.cache.used_bytes() - used;
        if log.cache.chunk_count() > chunks {
            self.chunks.push_back(id);
        }
        let debt = entry.reckon(&self.config);
        self.account.revise(&mut entry.debt, debt);
    }

    /// The next piece of disk work. Call it until it gives `None`, after every other call.
    pub fn poll_job(&mut self, now: Instant) -> Option<Job<D, S>> {
        let job = self
            .poll_commit()
            .or_else(|| self.poll_urgent(now))
            .or_else(|| self.poll_open())
            .or_else(|| self.poll_load())
            .or_else(|| self.poll_window())
            .or_else(|| self.poll_journal_upkeep())
            .or_else(|| self.poll_removal())
            .or_else(|| self.poll_unhurried(now))
            .or_else(|| self.poll_scrub(now))?;
        self.running[job.lane as usize] += 1;
        self.pacing.writing_bytes += job.weight;
        Some(job)
    }

    fn poll_unhurried(&mut self, now: Instant) -> Option<Job<D, S>> {
        (self.poll_discard())
            .or_else(|| self.poll_background(now))
            .or_else(|| self.poll_compaction(now))
    }

    /// An error means that a write or sync failed. What the disk holds is then unknown, so the
    /// process must stop and recover.
    pub fn handle_done(&mut self, done: Done<D, S>) -> Result<(), StorageError> {
        self.running[done.lane as usize] -= 1;
        self.pacing.writing_bytes -= done.weight;
        match done.outcome? {
            Outcome::Committed(logs) => self.handle_committed(&logs),
            Outcome::Flushed(id, pin, flushed) => self.handle_flushed(id, pin, flushed),
            Outcome::Spoiled(id, pin, error) => self.handle_spoiled(id, pin, error),
            Outcome::Scrubbed(result) => self.handle_scrubbed(*result),
            Outcome::Examined(id, is_damaged) => self.handle_examined(id, is_damaged),
            Outcome::Abandoned(id, pin) => self.handle_abandoned(id, pin),
            Outcome::Opened(id, result) => self.handle_opened(id, *result),
            Outcome::Loaded(id, name, segment) => self.handle_loaded(id, name, segment),
            Outcome::Gathered(id, name, window) => self.handle_gathered(id, name, window),
            Outcome::Stepped(id, step) => self.handle_stepped(id, *step),
            Outcome::Discarded(id) => self.release_files(id),
            Outcome::Prepared(file) => {
                self.account.revise(&mut self.preparation_debt, Amount::NONE);
                self.journal.handle_prepared(file);
            }
            Outcome::Retired(number) => self.journal.handle_retired(number),
            Outcome::Removed => {}
        }
        Ok(())
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Starts checkpointing every log, so that the next start has nothing to replay.
    pub fn begin_close(&mut self) {
        self.closing = true;
    }

    /// Whether no job is running. After [`Store::poll_job`] gave `None`, none is due either.
    pub fn is_idle(&self) -> bool {
        self.running.iter().all(|&count| count == 0)
    }

    /// Retires the journal of a store that became idle after [`Store::begin_close`].
    pub fn finish_close(&self) -> impl Future<Output = Result<(), StorageError>> + use<D, S> {
        assert!(self.is_idle() && self.pins.is_empty(), "the journal is still needed");
        let (disk, layout, numbers) =
            (self.disk.clone(), self.layout.clone(), self.journal.live_numbers());
        async move { journal::retire(&disk, &layout, &numbers).await }
    }

    /// The memory that the cache holds.
    pub fn cached_bytes(&self) -> usize {
        self.cached_bytes
    }
}

impl<D: Disk, S> fmt::Debug for Store<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("logs", &self.logs.len()).finish_non_exhaustive()
    }
}
