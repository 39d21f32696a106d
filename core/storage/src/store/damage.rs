//! Closing a log that turns out to be damaged while it is open. Nothing of it is removed.

use std::path::Path;

use millrace_protocol::Offset;

use super::{Event, Job, Lane, Outcome, Phase, Store};
use crate::layout::{DAMAGE_NOTE, REPAIR_MARK};
use crate::recovery::{rescue_stranded, with_end, write_note};
use crate::{Damage, Disk, LogId, LogState, StorageError, roster};

/// Why a log is being closed.
#[derive(Debug)]
pub(super) struct Failure {
    error: StorageError,
    /// Its files can no longer be written, so no last checkpoint is tried.
    pub is_unwritable: bool,
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// The data directory.
    pub fn directory(&self) -> &Path {
        self.layout.root()
    }

    /// Takes what a cold read met. It is ignored if the log has since been cut or cleaned, since
    /// the read may then have met that.
    pub fn report(&mut self, Damage { place, error }: Damage) {
        let is_current = self.log(place.log).is_some_and(|log| {
            log.contents.generation == place.generation && log.contents.holds(place.segment)
        });
        if is_current {
            self.condemn(place.log, error);
        }
    }

    /// Closes a ready log whose batches from `offset` on cannot be right.
    pub fn reject(&mut self, id: LogId, offset: Offset, detail: String) {
        let Some(log) = self.log(id) else { return };
        let path = self.layout.log(id).segment(log.contents.segment_of(offset).name());
        self.condemn(id, StorageError::damaged(path, detail));
    }

    /// The log is no longer ready. [`Event::Failed`] follows once what was only in the cache and
    /// the journal is in its segments, and the damage is noted.
    pub(super) fn condemn(&mut self, id: LogId, error: StorageError) {
        let Some(entry) = self.logs.get_mut(&id) else { return };
        if !matches!(entry.phase, Phase::Removing | Phase::Failing) {
            entry.phase = Phase::Failing;
            entry.failure = Some(Box::new(Failure { error, is_unwritable: false }));
        }
        self.attend(id);
    }

    /// A flush found the log's files shortened or gone.
    pub(super) fn handle_spoiled(&mut self, id: LogId, pin: Option<u64>, error: StorageError) {
        let entry = self.logs.get_mut(&id).expect("a busy log stays");
        // The journal must keep its records until the note is durable.
        if let Some(later) = pin.and_then(|pin| entry.pin.replace(pin)) {
            self.pins.remove(&later);
        }
        self.condemn(id, error);
        let entry = self.logs.get_mut(&id).expect("it was just found");
        entry.busy = false;
        entry.failure.iter_mut().for_each(|failure| failure.is_unwritable = true);
        self.attend(id);
    }

    pub(super) fn note_failure(&mut self, id: LogId) -> Job<D, S> {
        let entry = self.logs.get_mut(&id).expect("the caller found the log");
        entry.busy = true;
        let failure = entry.failure.take().expect("a failing log has a failure");
        let (disk, directory) = (self.disk.clone(), self.layout.log(id));
        let used = entry.log.cache.used_bytes();
        let (error, stranded) = match failure.is_unwritable {
            // No checkpoint will tell a repair which offsets were given out.
            true => {
                (with_end(failure.error, &directory, entry.log.end(), false), entry.log.stranded())
            }
            false => (failure.error, Vec::new()),
        };
        self.cached_bytes += entry.log.cache.used_bytes() - used;
        Job::new(Lane::Urgent, async move {
            let closing = async {
                write_note(&disk, &directory, &error).await?;
                rescue_stranded(&disk, &directory, stranded).await
            };
            match closing.await {
                Err(failure) if !failure.is_abandoned() => Err(failure),
                _ => Ok(Outcome::Opened(id, Box::new(Err(error)))),
            }
        })
    }

    /// Like [`Store::remove`] for a log that is not open, but one that is damaged or
    /// newly repaired is left alone.
    /// [`Event::Spared`] then follows.
    pub fn remove_if_sound(&mut self, id: LogId) {
        self.orphans.push_back(id);
    }

    pub(super) fn poll_orphan(&mut self) -> Option<Job<D, S>> {
        let id = self.orphans.pop_front()?;
        let (disk, directory) = (self.disk.clone(), self.layout.log(id));
        Some(Job::new(Lane::Removal, async move {
            let names = roster::if_found(disk.list(&directory.path).await)?.unwrap_or_default();
            Ok(Outcome::Examined(
                id,
                names.iter().any(|name| name == DAMAGE_NOTE || name == REPAIR_MARK),
            ))
        }))
    }

    pub(super) fn handle_examined(&mut self, id: LogId, is_damaged: bool) {
        match is_damaged {
            true => self.events.push_back(Event::Spared(id)),
            false => self.doomed.push_back(id),
        }
    }
}
