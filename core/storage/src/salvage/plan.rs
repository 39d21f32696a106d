//! Deciding what a repaired log holds, without writing anything.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use millrace_protocol::Offset;
use millrace_protocol::batch::HEADER_BYTES;

use super::aborts::Rebuild;
use super::epochs::Epochs;
use super::evidence::{Evidence, Note};
use super::stored::{Forgiving, Stored};
use super::walk::{Place, Run, Walk};
use super::{Proof, Report};
use crate::aborts::{PER_FILE, Spilled};
use crate::checkpoint::{self, Checkpoint};
use crate::contents::Contents;
use crate::disk::block_ceiling;
use crate::inspect::{Inspector, Shadow, at_once, whole};
use crate::layout::{DAMAGE_NOTE, INDEX, LogDirectory, Name, SEGMENT, named};
use crate::recovery::{Basis, read_note};
use crate::roster::if_found;
use crate::segment::{self, Segment};
use crate::{BLOCK, Disk, Layout, LogId, LogState, StorageError};

/// One segment of the repaired log. The offsets that none of its runs has become blanks.
#[derive(Debug)]
pub(super) struct Part {
    /// Its file's name, its offsets and its times. The rest is not kept up to date.
    pub segment: Segment,
    pub runs: Vec<Run>,
    /// Its file holds exactly its runs.
    pub is_intact: bool,
}

/// The repair of one log.
#[derive(Debug)]
pub struct Plan<S> {
    pub report: Report,
    pub(super) id: LogId,
    pub(super) layout: Layout,
    /// The log's files, with the journals' records in them.
    pub(super) shadow: Shadow,
    /// With the next generation, and otherwise as it was found.
    pub(super) checkpoint: Checkpoint,
    pub(super) parts: Vec<Part>,
    pub(super) epochs: Epochs,
    /// It lacks the batches from `state_end` on.
    pub(super) state: S,
    pub(super) state_end: Offset,
    pub(super) aborts: Rebuild,
    pub(super) has_note: bool,
}

/// A log's files, and what the checkpoint says of them.
struct Files<'a> {
    shadow: &'a Shadow,
    source: Rc<Forgiving>,
    directory: &'a LogDirectory,
    saved: Option<&'a Checkpoint>,
    /// By segment.
    boundaries: BTreeMap<Offset, Vec<u64>>,
    proof: Proof,
    inflated_bytes: usize,
}

impl<S: LogState> Plan<S> {
    pub(super) fn make(
        inspector: &Inspector<S>,
        id: LogId,
        Evidence { live, set_aside, boundaries, mut glimpsed }: Evidence,
        proof: Proof,
    ) -> Result<Self, StorageError> {
        let (source, layout) =
            (Forgiving::over(inspector.source.clone()), inspector.layout.clone());
        let (shadow, directory) = (Shadow::over(source.clone()), layout.log(id));
        let names = at_once(shadow.list(&directory.path))?;
        let note = match names.iter().any(|name| name == DAMAGE_NOTE) {
            true => Note(at_once(read_note(&shadow, &directory))?),
            false => Note::default(),
        };
        let saved = at_once(checkpoint::open_slots(&shadow, &directory))?.newest;
        let mut checkpoint = saved.clone().unwrap_or_else(|| {
            let first = named(&names, SEGMENT).first().map_or(Offset(0), |name| name.base);
            let generation = live.generation.max(set_aside.generation);
            let contents = Contents { generation, ..Contents::empty(first) };
            Checkpoint { contents, ..Checkpoint::first(S::default().encode()) }
        });
        let mut state = checkpoint.state::<S>(&directory)?;

        let generation = checkpoint.contents.generation.max(live.generation);
        let mut end = note.end().unwrap_or_default();
        // Without a note, a journal that was set aside is from another time.
        let set_aside = note.0.as_ref().map(|_| (set_aside, false));
        for (overlay, overwrite) in [(live, saved.is_some())].into_iter().chain(set_aside) {
            let overlay = overlay.after(&Basis::of(&checkpoint));
            end = end.max(overlay.durable);
            match at_once(overlay.apply(&shadow, &directory, overwrite)) {
                // The file contradicts a journal that may be outdated. Its checksums decide.
                Ok(()) | Err(StorageError::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }

        let mut files = Files {
            shadow: &shadow,
            source,
            directory: &directory,
            saved: saved.as_ref(),
            boundaries: BTreeMap::new(),
            proof,
            inflated_bytes: inspector.limits.inflated_bytes,
        };
        for (_, segment, byte) in boundaries.into_iter().filter(|it| it.0 == generation) {
            files.boundaries.entry(segment).or_default().push(byte);
        }
        let (mut parts, unproven) = files.walk()?;
        let walked = parts.last().map_or(checkpoint.contents.active.next, |it| it.segment.next);
        end = end.max(walked);
        glimpsed.sort_unstable_by_key(|(_, offsets)| offsets.start);
        for (_, offsets) in glimpsed.into_iter().filter(|it| it.0 == generation) {
            end = if offsets.start <= end { end.max(offsets.end) } else { end };
        }
        let segment = Segment { next: end, ..Segment::empty(walked, 0) };
        parts.push(Part { segment, runs: Vec::new(), is_intact: false });
        parts.retain(|part| part.segment.base < part.segment.next);

        let (everything, false_epoch) = (Offset(0)..Offset(i64::MAX), note.false_epoch());
        let mut starts = state.epoch_starts(everything.clone()).into_iter();
        let false_start = starts.find(|(epoch, _)| false_epoch.is_some_and(|it| *epoch >= it));
        let state_end = false_start.map_or(checkpoint.contents.active.next, |(_, start)| start);
        false_start.inspect(|_| state.truncate(state_end));
        let runs = parts.iter().flat_map(|part| &part.runs);
        let epochs = Epochs::settle(state.epoch_starts(everything), state_end, false_epoch, runs);
        let is_right = |run: &Run| {
            (epochs.at(run.offsets.start), epochs.reach(&run.offsets))
                == (run.epoch, run.offsets.end)
        };
        parts.iter_mut().for_each(|part| part.is_intact &= part.runs.iter().all(is_right));

        let base = parts.first().map_or(end, |first| first.segment.base);
        let start = if saved.is_some() { checkpoint.contents.start.max(base) } else { base };
        let is_end_unknown = saved.is_none() || note.doubts_the_end() || inspector.doubts(id);
        let mut report = Report { unproven, is_end_unknown, ..Report::of(&parts, start..end) };
        let aborts = Rebuild::of(&shadow, &directory, &checkpoint.contents)?;
        // Each file of aborts is copied, and written anew.
        let files = checkpoint.contents.aborts.files.len() as u64;
        report.bytes += 2 * files * Spilled::most_bytes(PER_FILE);
        checkpoint.contents.generation = generation + 1;
        let has_note = note.0.is_some();
        Ok(Self {
            report,
            id,
            layout,
            shadow,
            checkpoint,
            parts,
            epochs,
            state,
            state_end,
            aborts,
            has_note,
        })
    }
}

impl Report {
    fn of(parts: &[Part], offsets: Range<Offset>) -> Self {
        let (mut lost, mut next) = (Vec::new(), offsets.start);
        let kept = parts.iter().flat_map(|part| &part.runs).map(|run| run.offsets.clone());
        for Range { start, end } in kept.chain(std::iter::once(offsets.end..offsets.end)) {
            lost.extend((next < start).then_some(next..start));
            next = next.max(end);
        }
        let size = |run: &Run| run.bytes.end - run.bytes.start + HEADER_BYTES as u64;
        let rewritten = parts.iter().filter(|part| !part.is_intact);
        let files = rewritten.map(|part| block_ceiling(part.runs.iter().map(size).sum()));
        // Each has an index, and the log has checkpoints and a note, which are also copied.
        let bytes = files.map(|bytes| bytes + 8 * BLOCK as u64).sum::<u64>() + 64 * BLOCK as u64;
        Self { offsets, lost, bytes, ..Self::default() }
    }
}

impl Files<'_> {
    /// Those that the checkpoint lists, and the files after them.
    fn segments(&self) -> Result<Vec<Segment>, StorageError> {
        let listed = self.saved.iter().flat_map(|saved| saved.contents.segments());
        let mut segments = Vec::from_iter(listed.copied());
        if self.saved.is_some_and(|saved| saved.cutting) {
            return Ok(segments);
        }
        let file_names = at_once(self.shadow.list(&self.directory.path))?;
        // An index stands in for a segment that is gone. Otherwise the newest edition counts.
        let indexed = named(&file_names, INDEX).into_iter().filter(|_| self.saved.is_none());
        let names = indexed.chain(named(&file_names, SEGMENT));
        let is_new = |name: &Name| {
            let active = self.saved.map(|saved| saved.contents.active);
            active.is_none_or(|it| name.edition == 0 && name.base >= it.next && name.base > it.base)
        };
        let newest = BTreeMap::from_iter(names.filter(is_new).map(|name| (name.base, name)));
        segments.extend(newest.into_values().map(|name| Segment::empty(name, 0)));
        Ok(segments)
    }

    /// The parts, which are consecutive, and the number of offsets in unproven batches.
    fn walk(&self) -> Result<(Vec<Part>, u64), StorageError> {
        let (segments, mut parts, mut unproven) = (self.segments()?, Vec::<Part>::new(), 0);
        for (at, &segment) in segments.iter().enumerate() {
            match parts.last_mut() {
                // A compaction has merged it into the one before.
                Some(last) if segment.base < last.segment.next => continue,
                Some(last) if segment.base > last.segment.next => {
                    (last.segment.next, last.is_intact) = (segment.base, false);
                }
                _ => {}
            }
            let may_have_merged = self.saved.is_none() && segment.edition > 0;
            let limit = match segments.get(at + 1) {
                Some(next) if !may_have_merged => next.base,
                _ if self.saved.is_some_and(|saved| saved.cutting) => segment.next,
                _ => Offset(i64::MAX),
            };
            let mut walk = self.prepare(segment, limit)?;
            let found = walk.run(segment.base)?;
            let next = found.end.max(segment.next).min(limit);
            let whole =
                found.runs.iter().try_fold(Place { byte: 0, offset: segment.base }, |at, run| {
                    let follows = at == Place { byte: run.bytes.start, offset: run.offsets.start };
                    let end = Place { byte: run.bytes.end, offset: run.offsets.end };
                    (follows && !run.is_misframed).then_some(end)
                });
            let path = self.directory.segment(segment.name());
            let is_intact = match whole.filter(|end| end.offset == next) {
                Some(end) => {
                    walk.file.is_zeros_from(end.byte)?
                        && !self.shadow.is_written(&path)
                        && !self.source.unreadable.borrow().contains(&path)
                }
                None => false,
            };
            unproven += found.unproven;
            parts.push(Part { segment: Segment { next, ..segment }, runs: found.runs, is_intact });
        }
        Ok((parts, unproven))
    }

    fn prepare(&self, segment: Segment, limit: Offset) -> Result<Walk, StorageError> {
        let mut saved_end = Some(Place { byte: segment.size, offset: segment.next });
        let contents = self.saved.map(|saved| &saved.contents);
        let index = match contents.filter(|contents| contents.active == segment) {
            Some(contents) => Some(contents.index.clone()),
            None => {
                let path = self.directory.index(segment.name());
                let data = if_found(whole(&*self.source, &path))?.unwrap_or_default();
                let stored = segment::decode_index(&data, &path)?;
                let stored = stored.map(|(offset, byte, index)| (Place { byte, offset }, index));
                // Only a checkpoint can show that an index is outdated.
                let stored = stored.filter(|(end, _)| segment.size == 0 || saved_end == Some(*end));
                saved_end = stored.as_ref().map(|(end, _)| *end).or(saved_end);
                stored.map(|(_, index)| index)
            }
        };
        let journalled = self.boundaries.get(&segment.base).filter(|_| segment.edition == 0);
        let mut anchors =
            BTreeMap::from_iter(journalled.into_iter().flatten().map(|it| (*it, None)));
        let entries = index.iter().flat_map(|index| index.entries_from(Offset(i64::MIN)));
        anchors.extend(entries.map(|entry| (entry.byte, Some(entry.offset))));
        let file = Stored::open(self.shadow, self.directory.segment(segment.name()))?;
        let (proof, inflated_bytes) = (self.proof, self.inflated_bytes);
        Ok(Walk { file, anchors, saved_end, limit, proof, inflated_bytes })
    }
}
