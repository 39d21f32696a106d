//! A log's aborted transactions. The newest are in memory and in the checkpoint. The others are in
//! files that never change, which the checkpoint lists.

mod file;

use std::ops::Range;

use millrace_protocol::Offset;
use millrace_protocol::batch::Aborted;
use serde::{Deserialize, Serialize};

pub(crate) use self::file::{Spill, Spilled};
use crate::layout::{LogDirectory, Name};
use crate::{Disk, StorageError};

/// How many go into one file, unless the store is told otherwise.
pub(crate) const PER_FILE: usize = 2048;

/// All of it is in the order of the markers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct List {
    pub files: Vec<Spilled>,
    pub recent: Vec<Aborted>,
}

/// Those of `list` that overlap `offsets`.
pub(crate) fn overlapping(
    list: &[Aborted],
    Range { start, end }: Range<Offset>,
) -> impl Iterator<Item = Aborted> {
    let later = &list[list.partition_point(|aborted| aborted.marker < start)..];
    later.iter().copied().filter(move |aborted| aborted.first < end)
}

impl List {
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.recent.is_empty()
    }

    pub(crate) fn holds(&self, name: Name) -> bool {
        self.files_from(name.base).first().is_some_and(|file| file.name() == name)
    }

    /// The files that have a marker at or after `offset`.
    pub(crate) fn files_from(&self, offset: Offset) -> &[Spilled] {
        &self.files[self.files.partition_point(|file| file.last < offset)..]
    }

    /// How many files the recent ones would fill.
    pub(crate) fn due_files(&self, per_file: usize) -> usize {
        if self.recent.len() < per_file { 0 } else { self.recent.len() / per_file.max(1) }
    }

    /// Lists as many files as the recent ones fill, and returns those for writing.
    pub(crate) fn spill(&mut self, per_file: usize, generation: u64) -> Vec<Spill> {
        let full = self.recent.chunks_exact(per_file.max(1));
        let spills = Vec::from_iter(full.map(|list| Spill::of(list, generation)));
        self.note_spilled(spills.iter().map(|spill| spill.file));
        spills
    }

    /// These files now have the oldest of the recent ones.
    pub(crate) fn note_spilled(&mut self, files: impl IntoIterator<Item = Spilled>) {
        self.files.extend(files);
        if let Some(last) = self.files.last().map(|file| file.last) {
            self.forget_recent(|aborted| aborted.marker <= last);
        }
    }

    pub(crate) fn forget_recent(&mut self, is_old: impl Fn(&Aborted) -> bool) {
        if let count @ 1.. = self.recent.partition_point(is_old) {
            self.recent = self.recent.split_off(count);
        }
    }

    /// Takes the files out that have no marker at or after `offset`.
    pub(crate) fn take_files_before(&mut self, offset: Offset) -> Vec<Name> {
        let passed = self.files.len() - self.files_from(offset).len();
        self.files.drain(..passed).map(|file| file.name()).collect()
    }

    /// Forgets the markers at and after `end`. What is left of a file becomes recent again.
    pub(crate) async fn truncate<D: Disk>(
        &mut self,
        disk: &D,
        directory: &LogDirectory,
        end: Offset,
    ) -> Result<(), StorageError> {
        let whole = self.files.len() - self.files_from(end).len();
        if let Some(file) = self.files.get(whole).filter(|file| file.first < end) {
            self.recent = file.read(disk, directory).await?;
        }
        self.files.truncate(whole);
        self.recent.retain(|aborted| aborted.marker < end);
        Ok(())
    }
}

/// A log's aborted transactions as they were at one moment. Its files stay while the log is being
/// compacted or read.
#[derive(Debug, Default)]
pub(crate) struct Source {
    files: Option<(LogDirectory, Vec<Spilled>)>,
    recent: Vec<Aborted>,
    /// No marker before it counts.
    floor: Offset,
}

impl Source {
    pub(crate) fn new(directory: LogDirectory, list: List, floor: Offset) -> Self {
        Self { files: Some((directory, list.files)), recent: list.recent, floor }
    }

    /// Those that overlap `offsets`, by first offset.
    pub(crate) async fn within<D: Disk>(
        &self,
        disk: &D,
        offsets: Range<Offset>,
    ) -> Result<Vec<Aborted>, StorageError> {
        let (offsets, mut found) = (offsets.start.max(self.floor)..offsets.end, Vec::new());
        if let Some((directory, files)) = &self.files {
            found = gather(disk, directory, files, offsets.clone()).await?;
        }
        found.extend(overlapping(&self.recent, offsets));
        found.sort_unstable_by_key(|aborted| aborted.first);
        Ok(found)
    }
}

/// Those in `files` that overlap `offsets`, by marker.
pub(crate) async fn gather<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    files: &[Spilled],
    offsets: Range<Offset>,
) -> Result<Vec<Aborted>, StorageError> {
    let mut found = Vec::new();
    for file in files.iter().filter(|file| file.overlaps(&offsets)) {
        found.extend(overlapping(&file.read(disk, directory).await?, offsets.clone()));
    }
    Ok(found)
}
