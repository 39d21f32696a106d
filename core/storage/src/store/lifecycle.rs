//! Opening, truncating and removing logs, and the other work that someone waits for.

use std::time::Instant;

use millrace_protocol::Offset;

use super::{Entry, Event, Job, Lane, Outcome, Phase, Store};
use crate::log::Depth;
use crate::recovery::{self, Overlay, Recovered, Restart};
use crate::{Disk, Log, LogId, LogState, StorageError, roster};

#[derive(Debug)]
pub(super) enum Cut<S> {
    At(Offset),
    All(Restart<S>),
}

enum Step {
    Bypass,
    Checkpoint,
    Cut,
    Discard,
    Pack,
    Note,
}

impl<S: LogState> Entry<S> {
    pub(super) fn new(phase: Phase) -> Self {
        Self {
            log: Log::empty(),
            phase,
            busy: false,
            loads: 0,
            cut: None,
            failure: None,
            goal: None,
            is_compacting: false,
            compact_after: None,
            pin: None,
            debt: Default::default(),
            in_urgent: false,
            in_behind: false,
            in_unsaved: false,
        }
    }

    fn urgent_step(&self) -> Option<Step> {
        let log = &self.log;
        match self.phase {
            _ if self.busy => None,
            Phase::Opening => None,
            Phase::Removing => (self.loads == 0).then_some(Step::Discard),
            Phase::Failing if self.failure.as_ref().is_some_and(|it| it.is_unwritable) => {
                (self.loads == 0).then_some(Step::Note)
            }
            Phase::Truncating | Phase::Leaving | Phase::Failing
                if self.pin.is_some() || log.must_save() =>
            {
                Some(Step::Checkpoint)
            }
            _ if log.needs_sync() => Some(Step::Bypass),
            _ if log.durable() < log.end() || self.loads > 0 => None,
            Phase::Truncating => Some(Step::Cut),
            Phase::Leaving => Some(Step::Pack),
            Phase::Failing => Some(Step::Note),
            Phase::Ready => None,
        }
    }
}

/// Damage fails only the log, and anything else the store.
fn opening<D: Disk, S>(
    lane: Lane,
    id: LogId,
    work: impl Future<Output = Result<Recovered<S>, StorageError>> + 'static,
) -> Job<D, S> {
    Job::new(lane, async move {
        match work.await {
            Err(error @ StorageError::Io(_)) if !error.is_damage() && !error.is_abandoned() => {
                Err(error)
            }
            result => Ok(Outcome::Opened(id, Box::new(result))),
        }
    })
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// Opens a log that has no directory. It is ready at once, and costs no I/O until it is written.
    pub fn create(&mut self, id: LogId) {
        assert!(self.logs.insert(id, Entry::new(Phase::Ready)).is_none(), "log {id} is open");
    }

    /// Opens a log from its directory. [`Event::Opened`] or [`Event::Failed`] follows.
    pub fn open(&mut self, id: LogId) {
        assert!(self.logs.insert(id, Entry::new(Phase::Opening)).is_none(), "log {id} is open");
        self.unopened.push_back(id);
    }

    /// Spares the next [`Store::open`] of a log from reading what the replay has just written.
    pub fn expect(&mut self, id: LogId, recovered: Recovered<S>) {
        self.expected.insert(id, recovered);
    }

    /// Removes the batch that holds `offset` and all later ones from a ready log, which is not
    /// ready again until [`Event::Opened`]. A compacted segment goes whole.
    pub fn truncate(&mut self, id: LogId, offset: Offset) {
        self.cut(id, Cut::At(offset));
    }

    /// Empties a ready log, which is not ready again until [`Event::Opened`].
    pub fn restart(&mut self, id: LogId, restart: Restart<S>) {
        self.cut(id, Cut::All(restart));
    }

    fn cut(&mut self, id: LogId, cut: Cut<S>) {
        let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Ready);
        let entry = entry.expect("only ready logs are cut");
        (entry.phase, entry.cut) = (Phase::Truncating, Some(Box::new(cut)));
        self.attend(id);
    }

    /// Deletes a log and its directory, whether or not it is open.
    pub fn remove(&mut self, id: LogId) {
        self.expected.remove(&id);
        match self.logs.get_mut(&id) {
            Some(entry) => entry.phase = Phase::Removing,
            None => self.doomed.push_back(id),
        }
        self.abandon_writes(id);
        self.attend(id);
    }

    /// Queues whatever work the log's state calls for.
    pub(super) fn attend(&mut self, id: LogId) {
        let Some(entry) = self.logs.get_mut(&id) else { return };
        if entry.can_flush() && entry.has_aborts_to_file(&self.config) {
            entry.log.ask_to_save();
        }
        if let Some(Step::Discard) = entry.urgent_step() {
            // It needs no job, and so does not queue behind any that wait for space.
            self.condemned.push_back(id);
        } else if entry.urgent_step().is_some() {
            if !std::mem::replace(&mut entry.in_urgent, true) {
                self.urgent.push_back(id);
            }
        } else if entry.is_unsaved() {
            if !std::mem::replace(&mut entry.in_unsaved, true) {
                self.unsaved.push_back(id);
            }
        } else if entry.is_behind(&self.config) && !std::mem::replace(&mut entry.in_behind, true) {
            self.behind.push_back(id);
        }
    }

    pub(super) fn poll_urgent(&mut self, now: Instant) -> Option<Job<D, S>> {
        while let Some(id) = self.condemned.pop_front() {
            if let Some(Step::Discard) = self.logs.get(&id).and_then(Entry::urgent_step) {
                self.forget(id);
                self.doomed.push_back(id);
            }
        }
        while self.running[Lane::Urgent as usize] < self.config.write_jobs {
            let id = self.urgent.pop_front()?;
            let Some(entry) = self.logs.get_mut(&id) else { continue };
            entry.in_urgent = false;
            let cut = match entry.urgent_step() {
                None | Some(Step::Discard) => continue,
                Some(Step::Bypass) => {
                    return Some(self.flush(id, self.bypass_depth(id, now), Lane::Urgent));
                }
                Some(Step::Checkpoint) => {
                    return Some(self.flush(id, Depth::Checkpoint, Lane::Urgent));
                }
                Some(Step::Pack) => {
                    self.pack(id);
                    continue;
                }
                Some(Step::Note) => return Some(self.note_failure(id)),
                Some(Step::Cut) => *entry.cut.take().expect("a truncation has its cut"),
            };
            entry.busy = true;
            let (disk, directory) = (self.disk.clone(), self.layout.log(id));
            return Some(opening(Lane::Urgent, id, async move {
                match cut {
                    Cut::At(offset) => recovery::truncate(&disk, &directory, offset).await,
                    Cut::All(restart) => recovery::restart(&disk, &directory, restart).await,
                }
            }));
        }
        None
    }

    pub(super) fn poll_open(&mut self) -> Option<Job<D, S>> {
        while self.running[Lane::Open as usize] < self.config.open_jobs() {
            let id = self.unopened.pop_front()?;
            let entry = self.logs.get_mut(&id).filter(|entry| entry.phase == Phase::Opening);
            let Some(entry) = entry else { continue };
            entry.busy = true;
            let (disk, directory) = (self.disk.clone(), self.layout.log(id));
            let expected = self.expected.remove(&id);
            return Some(opening(Lane::Open, id, async move {
                match expected {
                    Some(recovered) => Ok(recovered),
                    None => recovery::recover(&disk, &directory, Overlay::default()).await,
                }
            }));
        }
        None
    }

    pub(super) fn handle_opened(&mut self, id: LogId, result: Result<Recovered<S>, StorageError>) {
        let phase = self.forget(id).expect("a busy log stays").phase;
        match result {
            _ if phase == Phase::Removing => self.doomed.push_back(id),
            Ok(recovered) => {
                let log = Log::recovered(recovered);
                self.logs.insert(id, Entry { log, ..Entry::new(Phase::Ready) });
                self.events.push_back(Event::Opened(id));
                self.attend(id);
            }
            Err(error) => self.events.push_back(Event::Failed(id, error)),
        }
    }

    /// Drops all that the store holds for a log.
    pub(super) fn forget(&mut self, id: LogId) -> Option<Entry<S>> {
        let mut entry = self.logs.remove(&id)?;
        self.write_off(id, &mut entry);
        if let Some(pin) = entry.pin {
            self.pins.remove(&pin);
        }
        self.bytes_past_checkpoints -= entry.log.bytes_past_checkpoint();
        self.cached_bytes -= entry.log.cache.used_bytes();
        for segment in entry.log.contents.segments() {
            self.segments.pop(&(id, segment.name()));
        }
        self.windows.forget(id, entry.log.contents.aborts.files.iter().map(|file| file.name()));
        self.cleaner.forget(id);
        self.stale_chunks += entry.log.cache.chunk_count();
        if self.stale_chunks > self.chunks.len() / 2 {
            self.chunks
                .retain(|id| self.logs.get(id).is_some_and(|e| e.log.cache.chunk_count() > 0));
            self.stale_chunks = 0;
        }
        Some(entry)
    }

    pub(super) fn poll_removal(&mut self) -> Option<Job<D, S>> {
        if self.running[Lane::Removal as usize] > 0 {
            return None;
        }
        let Some(id) = self.doomed.pop_front() else { return self.poll_orphan() };
        let directory = self.layout.log(id);
        let disk = self.disk.clone();
        // Not synced: a directory that comes back belongs to no replica, and is removed again.
        Some(Job::new(Lane::Removal, async move {
            roster::strike(&disk, &directory.entry()).await?;
            disk.remove_directory(&directory.path).await?;
            Ok(Outcome::Removed)
        }))
    }
}
