//! Keeping the journal and the cache within bounds: write-behind, checkpoints and eviction.

use std::time::Instant;

use millrace_space::Amount;

use super::read::OpenSegment;
use super::{Entry, Event, Job, Lane, Outcome, Phase, Store};
use crate::checkpoint::Checkpoint;
use crate::flush::Flushed;
use crate::log::Depth;
use crate::{Config, Disk, LogId, LogState, journal};

/// How many chunks that are still needed one eviction looks past.
const EVICTION_SKIPS: usize = 64;

/// Keeps journal files from being retired until a log's next checkpoint.
#[derive(Debug)]
pub(super) struct Pin {
    pub log: LogId,
    /// The oldest journal file that may hold the log's records.
    pub journal: u64,
    pub since: Instant,
}

impl<S: LogState> Entry<S> {
    pub(super) fn can_flush(&self) -> bool {
        !self.busy && self.phase == Phase::Ready
    }

    fn wants_checkpoint(&self) -> bool {
        self.log.must_save() || (self.log.has_deleted_segment() && !self.is_compacting)
    }

    pub(super) fn is_unsaved(&self) -> bool {
        self.can_flush() && self.wants_checkpoint()
    }

    pub(super) fn is_behind(&self, config: &Config) -> bool {
        self.can_flush() && self.log.unwritten_bytes() >= config.write_behind_bytes
    }
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// When [`Store::poll_job`] should be called even if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        // A running job's end is a reason to poll anyway.
        let oldest = self.pins.first_key_value().filter(|_| self.is_idle());
        let checkpoint = oldest.map(|(_, pin)| pin.since + self.config.checkpoint_age);
        let scrub = self.scrubber.as_ref().and_then(|scrubber| scrubber.deadline());
        checkpoint.into_iter().chain(self.cleaner.deadline()).chain(scrub).min()
    }

    /// A log that goes from one bypass to the next is never free for a background checkpoint, so
    /// when its turn comes a bypass takes the checkpoint along.
    pub(super) fn bypass_depth(&self, id: LogId, now: Instant) -> Depth {
        let has_turn = |(_, oldest): (_, &Pin)| oldest.log == id && self.is_due(oldest, now);
        let is_wanted = self.is_far_behind() || self.logs[&id].wants_checkpoint();
        if is_wanted || self.pins.first_key_value().is_some_and(has_turn) {
            Depth::Checkpoint
        } else {
            Depth::Blocks
        }
    }

    pub(super) fn poll_background(&mut self, now: Instant) -> Option<Job<D, S>> {
        let hurried = self.closing || self.starved;
        let is_crowded = self.is_crowded(hurried);
        // A deletion makes space, so it does not queue behind writes that wait for some.
        let may_delete = self.config.space.is_stalled()
            && self.running[Lane::Background as usize] < 2 * self.config.write_jobs;
        if is_crowded && !may_delete {
            return None;
        }

        while let Some(id) = self.unsaved.pop_front() {
            let Some(entry) = self.logs.get_mut(&id) else { continue };
            entry.in_unsaved = false;
            if entry.is_unsaved() {
                return Some(self.flush(id, Depth::Checkpoint, Lane::Background));
            }
        }
        if is_crowded {
            return None;
        }
        let oldest = self.pins.values().find(|pin| self.logs[&pin.log].can_flush());
        if let Some(pin) = oldest.filter(|pin| hurried || self.is_due(pin, now)) {
            return Some(self.flush(pin.log, Depth::Checkpoint, Lane::Background));
        }
        loop {
            let id = self.behind.pop_front()?;
            let Some(entry) = self.logs.get_mut(&id) else { continue };
            entry.in_behind = false;
            if entry.is_behind(&self.config) {
                return Some(self.flush(id, Depth::Blocks, Lane::Background));
            }
        }
    }

    pub(super) fn flush(&mut self, id: LogId, depth: Depth, lane: Lane) -> Job<D, S> {
        let mut passed = Vec::new();
        if depth == Depth::Checkpoint {
            self.drop_deleted(id);
            passed = self.drop_passed_aborts(id);
            self.note_checkpoint();
        }
        let weight = if lane == Lane::Background { self.weight_of(id) } else { 0 };
        let entry = self.logs.get_mut(&id).expect("the caller found the log");
        entry.busy = true;
        let pin = entry.pin.take_if(|_| depth == Depth::Checkpoint);
        let used = entry.log.cache.used_bytes();
        let mut flush = entry.log.plan_flush(depth, self.layout.log(id), |base| {
            self.segments.get(&(id, base.into())).and_then(OpenSegment::file).cloned()
        });
        if let Some(Checkpoint { contents, .. }) = &mut flush.checkpoint {
            flush.spills = contents.aborts.spill(self.config.aborts_per_file, contents.generation);
            flush.passed = passed;
        }
        self.cached_bytes += entry.log.cache.used_bytes() - used;
        let disk = self.disk.clone();
        Job::new(lane, async move {
            match flush.run(&disk).await {
                Err(error) if error.is_damage() => Ok(Outcome::Spoiled(id, pin, error)),
                Err(error) if error.is_abandoned() => Ok(Outcome::Abandoned(id, pin)),
                result => Ok(Outcome::Flushed(id, pin, result?)),
            }
        })
        .weighing(weight)
    }

    pub(super) fn handle_flushed(
        &mut self,
        id: LogId,
        pin: Option<u64>,
        flushed: Flushed<D::File>,
    ) {
        let entry = self.logs.get_mut(&id).expect("a busy log stays");
        entry.busy = false;
        self.bytes_past_checkpoints -= entry.log.bytes_past_checkpoint();
        let edges = |log: &crate::Log<S>| (log.durable_start(), log.settled_end());
        let before = edges(&entry.log);
        entry.log.handle_flushed(&flushed);
        let debt = entry.reckon(&self.config);
        self.account.revise(&mut entry.debt, debt);
        if edges(&entry.log) != before && entry.phase == Phase::Ready {
            self.events.push_back(Event::Cleaned(id));
        }
        self.bytes_past_checkpoints += entry.log.bytes_past_checkpoint();
        if let Some(pin) = pin {
            self.pins.remove(&pin);
        }
        let (base, file) = flushed.active;
        self.cleaner.discard(id, flushed.obsolete);
        self.segments.get_or_insert((id, base.into()), || OpenSegment::Ready { file, index: None });
        self.settle(id);
    }

    pub(super) fn oldest_journal_needed(&self) -> Option<u64> {
        self.pins.first_key_value().map(|(_, pin)| pin.journal)
    }

    pub(super) fn poll_journal_upkeep(&mut self) -> Option<Job<D, S>> {
        if self.running[Lane::Journal as usize] > 0 {
            return None;
        }
        if let Some(number) = self.journal.release(self.oldest_journal_needed()) {
            let (disk, layout) = (self.disk.clone(), self.layout.clone());
            return Some(Job::new(Lane::Journal, async move {
                journal::retire(&disk, &layout, &[number]).await?;
                Ok(Outcome::Retired(number))
            }));
        }
        if self.closing {
            return None;
        }
        let preparation = self.journal.plan_next(&self.config)?;
        let debt = Amount {
            bytes: preparation.growth(),
            files: 1 + u64::from(preparation.spare.is_none()),
        };
        self.account.revise(&mut self.preparation_debt, debt);
        let (disk, layout) = (self.disk.clone(), self.layout.clone());
        Some(Job::new(Lane::Journal, async move {
            Ok(Outcome::Prepared(preparation.run(&disk, &layout).await?))
        }))
    }

    /// Evicts the oldest chunks until `bytes` more fit. An empty cache takes a batch of any size.
    pub(super) fn evict_for(&mut self, bytes: usize) -> bool {
        let limit = self.config.cache_bytes - self.cleaner.borrowed_bytes();
        let mut skipped = 0;
        while self.cached_bytes + bytes > limit
            && skipped < self.chunks.len()
            && (skipped < EVICTION_SKIPS || self.pins.is_empty())
        {
            let id = self.chunks.pop_front().expect("there are more chunks than were skipped");
            let Some(log) = self.logs.get_mut(&id).map(|entry| &mut entry.log) else { continue };
            let used = log.cache.used_bytes();
            if log.evict() {
                self.cached_bytes -= used - log.cache.used_bytes();
            } else {
                self.chunks.push_back(id);
                skipped += 1;
            }
        }
        self.starved = self.cached_bytes > 0 && self.cached_bytes + bytes > limit;
        !self.starved
    }
}
