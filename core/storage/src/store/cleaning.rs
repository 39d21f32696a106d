//! Deleting a log's start, and running compactions one at a time and at a measured pace.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use millrace_protocol::Offset;
use millrace_space::{Account, Claim};

use super::{Event, Job, Lane, Outcome, Phase, Store};
use crate::compaction::{Pass, Passed, Plan, Replacement, Step};
use crate::disk::remove_if_present;
use crate::layout::{INDEX, Name, PARTIAL, SEGMENT};
use crate::policy::Calendar;
use crate::segment::Segment;
use crate::{Bounds, Disk, LogId, LogState, Policy};

/// A compaction rests for as long as its last step took, up to this.
const LONGEST_REST: Duration = Duration::from_millis(100);
const SPACE_RETRY: Duration = Duration::from_secs(5);
const FAILURE_RETRY: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Running {
    id: LogId,
    /// Absent while a step runs.
    pass: Option<Pass>,
    step_began: Instant,
    /// Set at the first poll after a step.
    resume_at: Option<Instant>,
    table_bytes: usize,
    /// The names that it has yet to write, in order. It may have begun with any of them.
    outputs: Vec<Name>,
    is_called_off: bool,
}

#[derive(Debug)]
pub(super) struct Cleaner {
    secret: (u64, u64),
    waiting: VecDeque<LogId>,
    running: Option<Running>,
    /// Segments that no checkpoint lists any more.
    discards: VecDeque<(LogId, Name)>,
}

impl Cleaner {
    pub(super) fn new(seed: u64) -> Self {
        let (waiting, running, discards) = Default::default();
        Self { secret: (seed, !seed), waiting, running, discards }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.running.as_ref()?.resume_at
    }

    /// What the cache has to do without.
    pub(super) fn borrowed_bytes(&self) -> usize {
        self.running.as_ref().map_or(0, |running| running.table_bytes)
    }

    pub(super) fn discard(&mut self, id: LogId, names: Vec<Name>) {
        self.discards.extend(names.into_iter().map(|name| (id, name)));
    }

    /// All that has yet to be removed for a log, what an unfinished compaction wrote included.
    pub(super) fn take_discards(&mut self, id: LogId) -> Vec<Name> {
        let begun = self.running.take_if(|running| running.id == id).map(|it| it.outputs);
        let listed = self.discards.iter().filter(|(log, _)| *log == id).map(|(_, name)| *name);
        listed.chain(begun.into_iter().flatten()).collect()
    }

    /// What it leaves on disk goes with the log's directory, or when the log is next opened.
    pub(super) fn forget(&mut self, id: LogId) {
        self.running.take_if(|running| running.id == id);
        self.discards.retain(|(log, _)| *log != id);
    }
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// Deletes a ready log's durable records before `offset`. [`Event::Cleaned`] follows.
    pub fn delete_before(&mut self, id: LogId, offset: Offset) {
        let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Ready);
        entry.expect("deletions go to ready logs").log.delete_before(offset);
        self.attend(id);
    }

    /// Starts what `policy` makes due for a ready log at `timestamp`. Call it again soon after any
    /// change, and after the time that it returns.
    pub fn tend(
        &mut self,
        id: LogId,
        policy: &Policy,
        bounds: Bounds,
        timestamp: i64,
        now: Instant,
    ) -> Option<Duration> {
        let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Ready)?;
        let (log, mut calendar) = (&mut entry.log, Calendar::at(timestamp));
        let committed = bounds.committed.min(log.durable());
        // Dates that no checkpoint takes along would start again with each restart.
        if log.contents.note_time(timestamp) && entry.pin.is_none() {
            log.ask_to_save();
        }
        if policy.should_roll(&log.contents.active, &mut calendar) {
            log.roll();
        }
        log.delete_before(policy.start(&log.contents, committed, &mut calendar));

        let pause = entry.compact_after.and_then(|after| after.checked_duration_since(now));
        let lacks_space = policy.compaction.is_some() && self.config.space.refuses(Claim::Compact);
        let pause = pause.or(lacks_space.then_some(SPACE_RETRY));
        let compaction = policy.compaction.filter(|_| !entry.is_compacting && pause.is_none());
        let goal = compaction.and_then(|compaction| {
            let mut goal_before =
                |limit| compaction.goal(&log.contents, limit, bounds.replicated, &mut calendar);
            let decided = committed.min(bounds.stable);
            let goal = goal_before(decided)?;
            if goal.until <= log.settled_end() {
                return Some(goal);
            }
            // A busy log always has a newer segment, so the pass must not wait for the checkpoint.
            let settled = goal_before(decided.min(log.settled_end()));
            log.ask_to_save();
            settled
        });
        if std::mem::replace(&mut entry.goal, goal).is_none() && goal.is_some() {
            self.cleaner.waiting.push_back(id);
        }
        if let Some(running) = self.cleaner.running.as_mut().filter(|running| running.id == id) {
            running.is_called_off |= policy.compaction.is_none();
        }
        self.attend(id);
        calendar.until_next().into_iter().chain(pause).min()
    }

    /// Takes the segments that lie wholly before a log's start out of it, ahead of a checkpoint.
    pub(super) fn drop_deleted(&mut self, id: LogId) {
        let entry = &self.logs[&id];
        if entry.log.has_deleted_segment() && !entry.is_compacting && entry.phase == Phase::Ready {
            let end = entry.log.start().min(entry.log.settled_end());
            self.replace(id, Offset(0)..end, None);
        }
    }

    fn replace(&mut self, id: LogId, offsets: std::ops::Range<Offset>, with: Option<Segment>) {
        let log = &mut self.logs.get_mut(&id).expect("the caller found the log").log;
        for name in log.replace(offsets, with) {
            self.segments.pop(&(id, *name));
        }
    }

    /// Removes one segment's files. It is not synced: a file that comes back is removed again.
    pub(super) fn poll_discard(&mut self) -> Option<Job<D, S>> {
        if self.running[Lane::Removal as usize] > 0 {
            return None;
        }
        // A file must not go while it is being opened, and a log that is not ready takes its own along.
        let is_free = |key: &(LogId, Name)| {
            let is_scrubbed = self.scrubber.as_ref().is_some_and(|it| it.is_reading(key));
            self.log(key.0).is_some() && !self.loading.contains(key) && !is_scrubbed
        };
        let at = self.cleaner.discards.iter().position(is_free)?;
        let (id, name) = self.cleaner.discards.remove(at)?;
        self.logs.get_mut(&id)?.loads += 1;
        let (disk, directory) = (self.disk.clone(), self.layout.log(id));
        Some(Job::new(Lane::Removal, async move {
            for kind in [PARTIAL, INDEX, SEGMENT] {
                remove_if_present(&disk, &directory.file(name, kind)).await?;
            }
            Ok(Outcome::Discarded(id))
        }))
    }

    pub(super) fn poll_compaction(&mut self, now: Instant) -> Option<Job<D, S>> {
        if self.running[Lane::Compaction as usize] > 0 {
            return None;
        }
        if let Some(Running { id, is_called_off, .. }) = self.cleaner.running
            && (is_called_off || self.closing || self.logs[&id].phase != Phase::Ready)
        {
            self.end_compaction(None);
            // Ending a compaction can make other work due.
            return self.poll_unhurried(now);
        }
        if self.cleaner.running.is_none() && !self.closing {
            self.begin_compaction(now);
        }
        let running = self.cleaner.running.as_mut()?;
        let rest = now.saturating_duration_since(running.step_began).min(LONGEST_REST);
        if *running.resume_at.get_or_insert(now + rest) > now {
            return None;
        }
        let (id, pass) = (running.id, running.pass.take()?);
        (running.step_began, running.resume_at) = (now, None);
        self.logs.get_mut(&id).expect("a log stays while it is compacted").loads += 1;
        Some(Job::new(Lane::Compaction, async move {
            Ok(Outcome::Stepped(id, Box::new(pass.step().await)))
        }))
    }

    fn begin_compaction(&mut self, now: Instant) {
        while let Some(id) = self.cleaner.waiting.pop_front() {
            let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Ready);
            let Some(goal) = entry.and_then(|entry| entry.goal.take()) else { continue };
            // The pass does not read these, and a copy of the log must not get a batch from them
            // whose marker it has removed.
            self.drop_deleted(id);
            let aborts = self.abort_source(id);
            let entry = self.logs.get_mut(&id).expect("it was just found");
            entry.is_compacting = true;
            let needed = entry.log.state().needed_batches();
            let (directory, contents) = (self.layout.log(id), &mut entry.log.contents);
            let (table_bytes, secret) = (self.config.key_table_bytes, self.cleaner.secret);
            let mut plan = Plan::new(directory, contents, goal, needed, table_bytes, secret);
            plan.epochs = entry.log.state().epoch_starts(entry.log.base()..goal.until);
            plan.aborts = aborts;
            self.cleaner.running = Some(Running {
                id,
                step_began: now,
                resume_at: None,
                table_bytes: plan.table_bytes,
                outputs: plan.outputs(),
                is_called_off: false,
                pass: Some(Pass::new(
                    self.disk.clone(),
                    Account::new(self.config.space.clone()),
                    plan,
                )),
            });
            self.evict_for(0);
            return;
        }
    }

    pub(super) fn handle_stepped(&mut self, id: LogId, step: Step) {
        let running = self.cleaner.running.as_mut().expect("a pass stays while a step runs");
        let entry = self.logs.get_mut(&id).expect("and so does its log");
        match step {
            _ if entry.phase != Phase::Ready || running.is_called_off => self.end_compaction(None),
            Step::Paused(pass, replacement) => {
                running.pass = Some(pass);
                if let Some(Replacement { segment, purged }) = replacement {
                    running.outputs.retain(|name| name.base >= segment.next);
                    let history = &mut entry.log.contents.history;
                    history.purged = history.purged.max(purged);
                    self.replace(id, segment.base..segment.next, Some(segment));
                    self.events.push_back(Event::Cleaned(id));
                }
            }
            Step::Ended(Ok(passed)) => self.end_compaction(Some(passed)),
            // A batch that is intact but cannot be decoded is blamed on the directory, and every
            // replica has the same one.
            Step::Ended(Err(error))
                if error.is_damage() && !error.names(&self.layout.log(id).path) =>
            {
                self.condemn(id, error);
                self.end_compaction(None);
            }
            // Nothing depends on what it wrote, so the log is as sound as before.
            Step::Ended(Err(error)) => {
                tracing::error!("cannot compact {}: {error}", self.layout.log(id).path.display());
                entry.compact_after = Some(running.step_began + FAILURE_RETRY);
                self.end_compaction(None);
            }
        }
        self.release_files(id);
    }

    fn end_compaction(&mut self, passed: Option<Passed>) {
        let Some(Running { id, outputs, .. }) = self.cleaner.running.take() else { return };
        let entry = self.logs.get_mut(&id).expect("a log stays while it is compacted");
        entry.is_compacting = false;
        match passed {
            Some(passed) => {
                entry.log.contents.history.note_pass(passed);
                entry.log.ask_to_save();
            }
            None => self.cleaner.discard(id, outputs),
        }
        if entry.phase == Phase::Ready {
            self.events.push_back(Event::Cleaned(id));
        }
        self.attend(id);
    }
}
