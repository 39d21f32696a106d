//! Reading all of a log, and comparing its segments with their indexes and with the checkpoint.

use std::ops::AddAssign;
use std::path::PathBuf;

use millrace_protocol::Offset;

use super::shadow::at_once;
use super::{Finding, LogView, Problem, SegmentView};
use crate::scan::Scanner;
use crate::{Index, LogState, StorageError, segment};

/// What was read and found sound. Records before a log's start count while they are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub segments: u64,
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.segments += other.segments;
        self.batches += other.batches;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

impl<S: LogState> LogView<S> {
    /// Gives `report` every finding, those of [`LogView::findings`] first.
    pub fn verify(&self, mut report: impl FnMut(Finding)) -> Totals {
        self.findings.iter().cloned().for_each(&mut report);
        let mut totals = Totals::default();
        for view in self.segments.iter().filter(|view| !view.offsets().is_empty()) {
            if let Err(error) = self.verify_segment(view, &mut totals, &mut report) {
                report(Finding::of(&view.path, error));
            }
        }
        for file in &self.aborts {
            let path = file.path(&self.directory);
            match at_once(file.read(&self.shadow, &self.directory)) {
                Ok(_) => {}
                Err(StorageError::Damaged { .. }) => {
                    let is_there = self.shadow.length(&path).is_ok();
                    let problem = if is_there { Problem::Aborts } else { Problem::Missing };
                    report(Finding::new(path, problem).over(file.offsets()));
                }
                Err(error) => report(Finding::of(&path, error)),
            }
        }
        totals
    }

    /// The index that the broker would use, and where it is kept.
    fn index_of(&self, view: &SegmentView) -> Result<Option<(Index, PathBuf)>, Finding> {
        let Some((_, active)) = &self.recovered else { return Ok(None) };
        if self.segments.last().is_some_and(|last| last.segment == view.segment) {
            return Ok(Some((active.clone(), view.path.clone())));
        }
        let path = self.directory.index(view.segment.name());
        match at_once(segment::read_index(&self.shadow, &self.directory, view.segment)) {
            Ok(Some(index)) => Ok(Some((index, path))),
            Ok(None) => Err(Finding::new(path, Problem::LostIndex).over(view.offsets())),
            Err(error) => Err(Finding::of(&path, error)),
        }
    }

    fn verify_segment(
        &self,
        view: &SegmentView,
        totals: &mut Totals,
        report: &mut impl FnMut(Finding),
    ) -> Result<(), StorageError> {
        let index = self.index_of(view).map_err(&mut *report).ok().flatten();
        let entries = index.as_ref().map_or(&[][..], |(it, _)| it.entries_from(Offset(i64::MIN)));
        let mut unmatched = entries.iter().peekable();
        let (mut size, mut next, mut latest, mut is_whole) = (0, view.segment.base, i64::MIN, true);
        for batch in self.batches(view) {
            let mut records = 0;
            let checked = batch.and_then(|batch| batch.records(|_| records += 1).map(|()| batch));
            let Ok(batch) = checked.map_err(&mut *report) else {
                is_whole = false;
                continue;
            };
            let here = (batch.header.base_offset(), batch.byte, latest);
            unmatched.next_if(|entry| (entry.offset, entry.byte, entry.time_before) == here);
            let bytes = batch.data.len() as u64;
            (size, next) = (batch.byte + bytes, batch.header.next_offset());
            if records > 0 {
                latest = latest.max(batch.header.max_timestamp());
            }
            *totals += Totals { segments: 0, batches: 1, records, bytes };
        }
        totals.segments += 1;
        // After damage, or without recovery's outline of the log, there is nothing to compare.
        if !is_whole || self.recovered.is_none() {
            return Ok(());
        }

        let SegmentView { path, segment } = view;
        if (size, next, latest) != (segment.size, segment.next, segment.max_timestamp) {
            report(Finding::new(path, Problem::WrongSegment).over(view.offsets()));
        } else if let (Some(entry), Some((_, holder))) = (unmatched.next(), &index) {
            report(Finding::new(holder, Problem::WrongIndex).over(entry.offset..entry.offset));
        }
        if !at_once(at_once(Scanner::new(&self.shadow, path, size, next))?.rest_is_zeros())? {
            report(Finding::new(path, Problem::Padding).at(size).over(next..next));
        }
        Ok(())
    }
}
