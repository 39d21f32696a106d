//! Telling readers which transactions were aborted.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::ops::Range;

use lru::LruCache;
use millrace_protocol::Offset;
use millrace_protocol::batch::Aborted;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Entry, Event, Job, Lane, Outcome, Phase, Store};
use crate::aborts::{self, Source, Spilled, overlapping};
use crate::layout::Name;
use crate::{Config, Disk, LogId, LogState, StorageError};

/// An answer ends with this many markers. It also has the transactions that were open by then.
const ANSWER_MARKERS: usize = 1024;
/// Each holds about one file. The least recently used goes first. One fetch may need 64, and with
/// fewer than twice that its partitions would put each other's out, and some would never be served.
const WINDOWS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// The result of [`Store::aborted`].
#[derive(Debug, PartialEq, Eq)]
pub enum Aborts {
    /// By first offset, and complete for the offsets before `until`.
    Ready { list: Vec<Aborted>, until: Offset },
    /// A file is being read. Ask again after [`Event::Loaded`].
    Loading,
}

/// A file's transactions, and those of later files that began before its last marker. So a reader
/// needs one window at a time, however long some transactions were.
#[derive(Debug)]
pub(super) struct Window {
    list: Vec<Aborted>,
    /// The last marker that was in any file when it was read.
    through: Offset,
}

#[derive(Debug)]
pub(super) struct Windows {
    /// An error is reported to one reader, and the next tries again.
    read: LruCache<(LogId, Name), Result<Window, StorageError>, FxBuildHasher>,
    wanted: VecDeque<(LogId, Spilled)>,
    /// Wanted, or being read.
    loading: FxHashSet<(LogId, Name)>,
}

impl Windows {
    pub(super) fn new() -> Self {
        let (wanted, loading) = Default::default();
        Self { read: LruCache::with_hasher(WINDOWS, FxBuildHasher), wanted, loading }
    }

    pub(super) fn forget(&mut self, id: LogId, names: impl IntoIterator<Item = Name>) {
        names.into_iter().for_each(|name| drop(self.read.pop(&(id, name))));
    }
}

impl<S: LogState> Entry<S> {
    /// Whether no job has been told of its files of aborts.
    fn may_drop_aborts(&self) -> bool {
        self.loads == 0 && !self.is_compacting
    }

    /// Whether a checkpoint would write a file of aborts, or remove one.
    pub(super) fn has_aborts_to_file(&self, config: &Config) -> bool {
        let contents = &self.log.contents;
        let first = contents.aborts.files.first();
        let has_passed = first.is_some_and(|file| file.last < contents.aborts_floor());
        contents.aborts.due_files(config.aborts_per_file) > 0
            || (has_passed && self.may_drop_aborts())
    }
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// The aborted transactions of a ready log that overlap `offsets`. To keep the list short, the
    /// answer may end at a batch boundary within them.
    pub fn aborted(&mut self, id: LogId, offsets: Range<Offset>) -> Result<Aborts, StorageError> {
        let entry = self.logs.get_mut(&id).expect("reads go to ready logs");
        let contents = &entry.log.contents;
        let (from, mut until) = (offsets.start.max(contents.aborts_floor()), offsets.end);
        let (files, mut list) = (contents.aborts.files_from(from), Vec::new());
        if offsets.is_empty() {
            return Ok(Aborts::Ready { list, until });
        }
        if files.iter().any(|file| file.overlaps(&(from..until))) {
            let (key, offsets) = ((id, files[0].name()), from..files[0].offsets().end);
            let is_current = |window: &Window| {
                let mut newer = files.iter().rev().take_while(|file| file.last > window.through);
                !newer.any(|file| file.overlaps(&offsets))
            };
            until = until.min(offsets.end);
            match self.windows.read.get(&key) {
                Some(Ok(window)) if is_current(window) => {
                    list.extend(overlapping(&window.list, from..until));
                }
                _ => {
                    self.windows.read.pop(&key).transpose()?;
                    if self.windows.loading.insert(key) {
                        self.windows.wanted.push_back((id, files[0]));
                        entry.loads += 1;
                    }
                    return Ok(Aborts::Loading);
                }
            }
        }
        list.extend(overlapping(&contents.aborts.recent, from..until));
        // Compaction leaves a listed marker as it is, but may merge the batch that it began with.
        if let Some(last) = list.get(ANSWER_MARKERS - 1) {
            until = until.min(Offset(last.marker.0.saturating_add(1)));
            list.retain(|aborted| aborted.first < until);
        }
        list.sort_unstable_by_key(|aborted| aborted.first);
        Ok(Aborts::Ready { list, until })
    }

    /// For a pass. The files stay for as long as the log `is_compacting`.
    pub(crate) fn abort_source(&self, id: LogId) -> Source {
        let contents = &self.logs[&id].log.contents;
        Source::new(self.layout.log(id), contents.aborts.clone(), contents.aborts_floor())
    }

    /// Forgets what cleaning has passed, ahead of a checkpoint. Returns the files to remove after it.
    pub(super) fn drop_passed_aborts(&mut self, id: LogId) -> Vec<Name> {
        let entry = self.logs.get_mut(&id).expect("the caller found the log");
        let (floor, may_drop) = (entry.log.contents.aborts_floor(), entry.may_drop_aborts());
        let aborts = &mut entry.log.contents.aborts;
        aborts.forget_recent(|aborted| aborted.marker < floor);
        let passed = if may_drop { aborts.take_files_before(floor) } else { Vec::new() };
        self.windows.forget(id, passed.iter().copied());
        passed
    }

    pub(super) fn poll_window(&mut self) -> Option<Job<D, S>> {
        if self.running[Lane::Load as usize] >= super::read::LOAD_JOBS {
            return None;
        }
        let (id, file) = self.windows.wanted.pop_front()?;
        let later = self.logs[&id].log.contents.aborts.files_from(file.first);
        let (offsets, through) =
            (file.first..file.offsets().end, later.last().unwrap_or(&file).last);
        let files = Vec::from_iter(later.iter().copied().filter(|it| it.overlaps(&offsets)));
        let (disk, directory) = (self.disk.clone(), self.layout.log(id));
        Some(Job::new(Lane::Load, async move {
            let list = aborts::gather(&disk, &directory, &files, offsets).await;
            Ok(Outcome::Gathered(id, file.name(), list.map(|list| Window { list, through })))
        }))
    }

    pub(super) fn handle_gathered(
        &mut self,
        id: LogId,
        name: Name,
        window: Result<Window, StorageError>,
    ) {
        self.windows.loading.remove(&(id, name));
        if self.logs[&id].phase != Phase::Removing {
            self.events.push_back(Event::Loaded(id));
        }
        match window {
            Err(error) if error.is_damage() => self.condemn(id, error),
            window => drop(self.windows.read.put((id, name), window)),
        }
        self.release_files(id);
    }
}
