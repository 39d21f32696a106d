//! One log as recovery leaves it, and what recovery had to do to get there.

use std::ops::Range;
use std::path::PathBuf;

use millrace_protocol::Offset;

use super::shadow::{Shadow, at_once};
use super::source::{if_present, names_in, whole};
use super::{Finding, Problem, remnants};
use crate::aborts::Spilled;
use crate::checkpoint::Checkpoint;
use crate::layout::{ABORTS, DAMAGE_NOTE, INDEX, LogDirectory, PARTIAL, SEGMENT, named};
use crate::recovery::{Overlay, Recovered, recover, strays};
use crate::segment::Segment;
use crate::{Disk, Index, LogState, StorageError};

#[derive(Clone, Debug)]
pub struct SegmentView {
    /// There is no such file yet if all of the segment is in the journal.
    pub path: PathBuf,
    pub(super) segment: Segment,
}

impl SegmentView {
    pub fn offsets(&self) -> Range<Offset> {
        self.segment.base..self.segment.next
    }

    /// The bytes of its batches.
    pub fn bytes(&self) -> u64 {
        self.segment.size
    }

    pub fn max_timestamp(&self) -> Option<i64> {
        Some(self.segment.max_timestamp).filter(|timestamp| *timestamp >= 0)
    }

    pub fn is_compacted(&self) -> bool {
        self.segment.edition > 0
    }
}

/// A log as the next start would find it. Of an offline one, it has what can still be read.
#[derive(Debug)]
pub struct LogView<S> {
    /// The records before it are deleted, though a segment may still hold them.
    pub start: Offset,
    pub generation: u64,
    pub segments: Vec<SegmentView>,
    pub is_offline: bool,
    /// What shows without reading the sealed segments.
    pub findings: Vec<Finding>,
    pub(super) shadow: Shadow,
    pub(super) directory: LogDirectory,
    /// The state and the active segment's index, if recovery succeeded.
    pub(super) recovered: Option<(S, Index)>,
    pub(super) aborts: Vec<Spilled>,
    pub(super) inflated_bytes: usize,
}

impl<S: LogState> LogView<S> {
    pub(super) fn recover(
        shadow: Shadow,
        directory: LogDirectory,
        overlay: Overlay,
        inflated_bytes: usize,
    ) -> Self {
        let mut view = Self {
            start: Offset(0),
            generation: 0,
            segments: Vec::new(),
            is_offline: false,
            findings: Vec::new(),
            shadow,
            directory,
            recovered: None,
            aborts: Vec::new(),
            inflated_bytes,
        };
        if let Err(error) = view.load(overlay) {
            view.refuse(error);
        }
        view
    }

    pub fn end(&self) -> Offset {
        self.segments.last().map_or(self.start, |last| last.segment.next)
    }

    fn refuse(&mut self, error: StorageError) {
        self.is_offline = true;
        self.findings.push(Finding::of(&self.directory.path, error));
    }

    fn load(&mut self, overlay: Overlay) -> Result<(), StorageError> {
        let (shadow, directory) = (self.shadow.clone(), self.directory.clone());
        let names = names_in(&*shadow.source, &directory.path)?;
        let saved = self.read_checkpoints(&names)?;
        if names.iter().any(|name| name == DAMAGE_NOTE) {
            // Recovery stops at the note. Going on without it shows whether its cause is mended.
            let probe = Shadow::over(shadow.source.clone());
            if let Some(detail) = at_once(crate::recovery::read_note(&probe, &directory))? {
                self.refuse(StorageError::damaged(directory.damage_note(), detail));
            }
            at_once(shadow.remove(&directory.damage_note()))?;
        }

        let is_current =
            saved.as_ref().is_none_or(|it| it.contents.generation <= overlay.generation);
        let acknowledged = if is_current { overlay.durable } else { Offset(0) };
        let (contents, segments) = match at_once(recover::<_, S>(&shadow, &directory, overlay)) {
            Ok(Recovered { checkpoint: Checkpoint { contents, .. }, state, was_cut, .. }) => {
                let active = contents.active;
                if was_cut {
                    let torn = Finding::new(directory.segment(active.name()), Problem::TornTail);
                    self.findings.push(torn.at(active.size).over(active.next..active.next));
                }
                let untouched = Shadow::over(shadow.source.clone());
                let unused = at_once(strays::find(&untouched, &directory, &contents))?;
                self.findings
                    .extend(unused.into_iter().map(|it| Finding::new(it, Problem::Leftover)));
                self.recovered = Some((state, contents.index.clone()));
                let segments = contents.segments().copied().collect();
                (Some(contents), segments)
            }
            Err(error @ StorageError::Damaged { .. }) => {
                self.refuse(error);
                remnants::segments(&shadow, &directory, acknowledged)?
            }
            Err(error) => return Err(error),
        };
        self.start = segments.first().map_or(Offset(0), |first: &Segment| first.base);
        if let Some(contents) = contents {
            (self.start, self.generation) = (contents.start, contents.generation);
            self.aborts = contents.aborts.files;
        }
        let view =
            |segment: Segment| SegmentView { path: directory.segment(segment.name()), segment };
        self.segments = segments.into_iter().map(view).collect();
        self.note_restored(saved.map(|checkpoint| checkpoint.contents.active))
    }

    /// Judges the names in the directory and both checkpoint files, and returns the newer.
    fn read_checkpoints(&mut self, names: &[String]) -> Result<Option<Checkpoint>, StorageError> {
        let directory = &self.directory;
        let mut known = vec![directory.damage_note(), directory.repair_mark()];
        for kind in [SEGMENT, INDEX, PARTIAL, ABORTS] {
            known.extend(named(names, kind).into_iter().map(|name| directory.file(name, kind)));
        }
        let (mut valid, mut invalid) = (Vec::new(), Vec::new());
        for slot in 0..2 {
            let path = directory.checkpoint(slot);
            let data = if_present(whole(&*self.shadow.source, &path))?;
            match Checkpoint::decode(data.as_deref().unwrap_or_default(), directory, slot)? {
                Some(checkpoint) => valid.push(checkpoint),
                None => invalid.push((path.clone(), data.is_some_and(|data| data.is_empty()))),
            }
            known.push(path);
        }
        known.sort_unstable();
        let paths = names.iter().map(|name| directory.path.join(name));
        let foreign = paths.filter(|path| known.binary_search(path).is_err());
        self.findings.extend(foreign.map(|path| Finding::new(path, Problem::Foreign)));

        let newest = valid.into_iter().max_by_key(|checkpoint| checkpoint.sequence);
        match &newest {
            Some(newest) => {
                // The second file is empty until the second checkpoint.
                let lost = invalid.into_iter().filter(|(_, empty)| !empty || newest.sequence > 0);
                let lost = lost.map(|(path, _)| Finding::new(path, Problem::LostCheckpoint));
                self.findings.extend(lost);
                if newest.cutting {
                    let (path, end) = (directory.path.clone(), newest.contents.active.next);
                    self.findings.push(Finding::new(path, Problem::UnfinishedCut).over(end..end));
                }
            }
            // A crash can tear the first checkpoint, but no segment is made before that is saved.
            None if named(names, SEGMENT).is_empty() => {}
            None => self.findings.push(Finding::new(&directory.path, Problem::LostCheckpoints)),
        }
        Ok(newest)
    }

    /// Reports where recovery overwrote data. Filling blanks past the checkpoint is its normal work.
    fn note_restored(&mut self, saved: Option<Segment>) -> Result<(), StorageError> {
        for SegmentView { path, segment } in &self.segments {
            let synced = saved.filter(|it| it.name() == segment.name()).map_or(0, |it| it.size);
            let counts = |byte, old| byte < synced || (byte < segment.size && old != 0);
            if let Some(byte) = self.shadow.first_change(path, counts)? {
                self.findings.push(Finding::new(path, Problem::Restorable).at(byte));
            }
        }
        Ok(())
    }
}
