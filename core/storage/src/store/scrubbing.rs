//! Reading every log through now and then, one piece at a time and at a measured pace.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use super::{Job, Lane, Outcome, Store};
use crate::layout::Name;
use crate::scrub::{Check, Checked, Progress};
use crate::{Disk, LogId, LogState, StorageError};

/// A step counts as at least this much, so that many small logs are paced too.
const LEAST_STEP_BYTES: u64 = 64 << 10;
/// The first round waits this long at most, so that a start has the disk to itself.
const FIRST_ROUND: Duration = Duration::from_secs(60);
/// Due logs are looked for this many times in an interval.
const ROUNDS: u32 = 4;
/// The work that a restart may repeat.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

/// How one core scrubs.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub bytes_per_second: NonZeroU64,
    /// From the end of a log's pass to the start of its next.
    pub interval: Duration,
}

#[derive(Debug)]
pub(super) struct Scrubber {
    pace: Pace,
    /// One moment by both clocks.
    origin: (Instant, i64),
    /// The logs that this round has yet to finish.
    due: VecDeque<LogId>,
    reading: Option<(LogId, Name)>,
    /// When the running step began, or else when the next may.
    step_at: Instant,
    saved_at: Instant,
}

impl Scrubber {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.reading.is_none().then_some(self.step_at)
    }

    pub(super) fn is_reading(&self, segment: &(LogId, Name)) -> bool {
        self.reading.as_ref() == Some(segment)
    }

    fn timestamp(&self, now: Instant) -> i64 {
        self.origin.1 + now.saturating_duration_since(self.origin.0).as_millis() as i64
    }
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// `timestamp` is `now` in milliseconds since 1970.
    pub fn start_scrubbing(&mut self, pace: Pace, now: Instant, timestamp: i64) {
        self.scrubber.get_or_insert(Scrubber {
            pace,
            origin: (now, timestamp),
            due: VecDeque::new(),
            reading: None,
            step_at: now + (pace.interval / ROUNDS).min(FIRST_ROUND),
            saved_at: now,
        });
    }

    pub(super) fn poll_scrub(&mut self, now: Instant) -> Option<Job<D, S>> {
        self.scrubber.take_if(|scrubber| self.closing && scrubber.reading.is_none());
        let mut scrubber = self.scrubber.take_if(|it| it.deadline().is_some_and(|at| at <= now))?;
        if scrubber.due.is_empty() {
            scrubber.due = self.due_logs(scrubber.timestamp(now), scrubber.pace.interval);
        }
        let mut job = None;
        while job.is_none()
            && let Some(&id) = scrubber.due.front()
        {
            match self.plan_check(id, scrubber.timestamp(now)) {
                Some(check) => {
                    scrubber.reading = Some((id, check.segment.name()));
                    job = Some(self.check(id, check));
                }
                None => drop(scrubber.due.pop_front()),
            }
        }
        scrubber.step_at = if job.is_some() { now } else { now + scrubber.pace.interval / ROUNDS };
        self.scrubber = Some(scrubber);
        // The end of a pass is to be saved.
        job.or_else(|| self.poll_background(now))
    }

    /// An interrupted pass comes first, then the log that has waited longest.
    fn due_logs(&self, timestamp: i64, interval: Duration) -> VecDeque<LogId> {
        let mut due = Vec::new();
        for (id, entry) in &self.logs {
            let Progress { finished, cursor } = entry.log.contents.scrub;
            // A time in the future is from a clock that was wrong.
            let is_old = |at: i64| u128::from(timestamp.abs_diff(at)) >= interval.as_millis();
            if cursor.is_some() || finished.is_none_or(is_old) {
                due.push((cursor.is_none(), finished, *id));
            }
        }
        due.sort_unstable();
        due.into_iter().map(|(.., id)| id).collect()
    }

    /// The next step of a log's pass, unless that is over or cannot go on.
    fn plan_check(&mut self, id: LogId, timestamp: i64) -> Option<Check> {
        let log = self.log(id)?;
        let progress = log.contents.scrub;
        let (cursor, segment) = progress.resume(&log.contents);
        let size = log.checkpointed_bytes(segment);
        if cursor.next < cursor.until && cursor.byte < size {
            let aborts = log.contents.aborts.files_from(cursor.next).iter().copied();
            return Some(Check {
                directory: self.layout.log(id),
                segment,
                size,
                has_index: segment.next <= log.settled_end()
                    && size == segment.size
                    && log.index_in_memory(segment).is_none(),
                checks_checkpoints: progress.cursor.is_none(),
                cursor,
                epochs: log.state().epoch_starts(cursor.next..segment.next),
                aborts: aborts.take_while(|file| file.last < segment.next).collect(),
            });
        }
        if progress.cursor.is_some() {
            let log = &mut self.logs.get_mut(&id)?.log;
            log.contents.scrub = Progress { finished: Some(timestamp), cursor: None };
            log.ask_to_save();
            self.attend(id);
        }
        None
    }

    fn check(&mut self, id: LogId, check: Check) -> Job<D, S> {
        self.logs.get_mut(&id).expect("the caller found the log").loads += 1;
        let disk = self.disk.clone();
        Job::new(
            Lane::Scrub,
            async move { Ok(Outcome::Scrubbed(Box::new(check.run(&disk).await))) },
        )
    }

    pub(super) fn handle_scrubbed(&mut self, result: Result<Checked, StorageError>) {
        let scrubber = self.scrubber.as_mut().expect("it stays while a step runs");
        let (id, name) = scrubber.reading.take().expect("and knows what that reads");
        let bytes = result.as_ref().map_or(0, |checked| checked.bytes).max(LEAST_STEP_BYTES);
        let seconds = bytes as f64 / scrubber.pace.bytes_per_second.get() as f64;
        scrubber.step_at += Duration::from_secs_f64(seconds);

        let entry = self.logs.get_mut(&id).expect("a log stays while its files are in use");
        let is_current = entry.phase == super::Phase::Ready && entry.log.contents.holds(name);
        match result {
            _ if !is_current => {}
            Ok(Checked { cursor, lacks_checkpoint, .. }) => {
                entry.log.contents.scrub.cursor = Some(cursor);
                if lacks_checkpoint || scrubber.step_at >= scrubber.saved_at + SAVE_INTERVAL {
                    scrubber.saved_at = scrubber.step_at;
                    entry.log.ask_to_save();
                }
            }
            Err(error) if error.is_damage() => self.condemn(id, error),
            Err(error) => {
                tracing::warn!("cannot scrub {}: {error}", self.layout.log(id).path.display());
                scrubber.due.pop_front();
                // The log is still due, so a new round would begin with it at once.
                if scrubber.due.is_empty() {
                    scrubber.step_at += scrubber.pace.interval / ROUNDS;
                }
            }
        }
        self.release_files(id);
    }
}
