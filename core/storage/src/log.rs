//! One open log: its contents, and how far its bytes have come on their way to disk.

use std::collections::VecDeque;
use std::ops::Range;

use millrace_protocol::Offset;
use millrace_protocol::batch::{Marker, Stamp};

use crate::cache::Cache;
use crate::checkpoint::Checkpoint;
use crate::contents::Contents;
use crate::disk::block_floor;
use crate::flush::{Flush, Flushed, Part, Saved};
use crate::layout::{LogDirectory, Name};
use crate::recovery::{Recovered, Stranded};
use crate::segment::Segment;
use crate::{Incoming, Index, LogState};

/// Appends that became part of one commit, and what they wait for.
#[derive(Debug)]
struct Route {
    next: Offset,
    commit: u64,
    /// For a bypass, how far the segments must be synced.
    synced: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub moved: bool,
    /// Some of the newly durable bytes are in no journal.
    pub bypass: bool,
}

/// How much of a log a flush covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Writes whole blocks, and syncs them if a bypass waits.
    Blocks,
    /// Writes and syncs everything, then saves a checkpoint.
    Checkpoint,
}

/// A log with nothing on its way to disk.
#[derive(Debug)]
pub(crate) struct AtRest<S> {
    contents: Contents,
    state: S,
    saved: Option<Saved>,
}

/// An open log. Positions count its bytes across segments.
#[derive(Debug)]
pub struct Log<S> {
    pub(crate) contents: Contents,
    pub(crate) cache: Cache,
    /// Sealed segments whose last bytes and index are not on disk yet.
    unsaved: Vec<(Segment, Index)>,
    state: S,
    /// A log has no directory until its first flush.
    saved: Option<Saved>,
    /// It has changed in a way that no journal records.
    must_save: bool,
    /// Segments that are no longer in use, and that the checkpoints may still list.
    obsolete: Vec<Name>,
    /// Compaction may have changed what lies before this offset, so the cache is no guide to it.
    pub(crate) cold_until: Offset,
    routes: VecDeque<Route>,
    durable: Offset,
    routed: u64,
    written: u64,
    synced: u64,
    sync_wanted: u64,
    checkpointed: u64,
}

impl<S: LogState> Log<S> {
    pub(crate) fn empty() -> Self {
        Self::at_rest(AtRest {
            contents: Contents::empty(Offset(0)),
            state: S::default(),
            saved: None,
        })
    }

    pub(crate) fn recovered(Recovered { checkpoint, state, .. }: Recovered<S>) -> Self {
        let saved = Saved::from(&checkpoint);
        Self::at_rest(AtRest { contents: checkpoint.contents, state, saved: Some(saved) })
    }

    pub(crate) fn into_rest(self) -> AtRest<S> {
        assert!(self.bytes_past_checkpoint() == 0 && self.durable == self.end() && !self.must_save);
        AtRest { contents: self.contents, state: self.state, saved: self.saved }
    }

    pub(crate) fn at_rest(AtRest { contents, state, saved }: AtRest<S>) -> Self {
        let (end, next) = (contents.active.end(), contents.active.next);
        Self {
            cold_until: contents.active.base,
            contents,
            cache: Cache::ending_at(end, next),
            unsaved: Vec::new(),
            state,
            saved,
            must_save: false,
            obsolete: Vec::new(),
            routes: VecDeque::new(),
            durable: next,
            routed: end,
            written: end,
            synced: end,
            sync_wanted: 0,
            checkpointed: end,
        }
    }

    /// The first offset that is not deleted.
    pub fn start(&self) -> Offset {
        self.contents.start
    }

    /// The start that would survive a power cut.
    pub fn durable_start(&self) -> Offset {
        self.saved.map_or(Offset(0), |saved| saved.start)
    }

    /// Where the first batch that is still held begins, at or before the start.
    pub fn base(&self) -> Offset {
        self.contents.base()
    }

    /// Tombstones before this offset may have been removed.
    pub fn purged(&self) -> Offset {
        self.contents.history.purged
    }

    /// Whether a compaction has been begun on it since it was last emptied.
    pub fn was_compacted(&self) -> bool {
        self.contents.history.edition > 0
    }

    /// Where a cut at `offset` would leave it, at most. A rewritten segment goes whole.
    pub fn cut_end(&self, offset: Offset) -> Offset {
        let segment = self.contents.segment_of(offset);
        if segment.edition > 0 { segment.base.min(offset) } else { offset }
    }

    /// The size of its segments.
    pub fn bytes(&self) -> u64 {
        self.contents.segments().map(|segment| segment.size).sum()
    }

    /// Passes over the ends of segments that compaction has left without records.
    pub fn skip_blanks(&self, mut offset: Offset) -> Offset {
        while offset < self.contents.active.base
            && let segment = self.contents.segment_of(offset)
            && offset >= segment.records_end
        {
            offset = segment.next;
        }
        offset
    }

    /// The offset that the next record will get.
    pub fn end(&self) -> Offset {
        self.contents.active.next
    }

    /// Every record before this offset survives a power cut.
    pub fn durable(&self) -> Offset {
        self.durable
    }

    /// As in Kafka, it may be that of a deleted record, in a segment that also has others.
    pub fn max_timestamp(&self) -> Option<i64> {
        let is_live = |segment: &&Segment| segment.records_end > segment.base.max(self.start());
        self.contents.segments().filter(is_live).map(|s| s.max_timestamp).max()
    }

    pub fn state(&self) -> &S {
        &self.state
    }

    pub(crate) fn state_mut(&mut self) -> &mut S {
        &mut self.state
    }

    pub(crate) fn append(&mut self, incoming: Incoming, stamp: Option<&Stamp>, segment_bytes: u64) {
        let held = self.contents.active.size;
        if held > 0 && held + incoming.batch.len() as u64 > segment_bytes {
            self.unsaved.push(self.contents.roll());
        }
        let marker = Marker::decode(&incoming.batch);
        let header = self.cache.push(incoming, stamp);
        self.contents.push(&header);
        if let Some(aborted) = self.state.apply(&header, marker) {
            self.contents.aborts.recent.push(aborted);
        }
    }

    /// Seals the active segment, unless it is empty.
    pub(crate) fn roll(&mut self) {
        if self.contents.active.size > 0 {
            self.unsaved.push(self.contents.roll());
            self.must_save = true;
        }
    }

    pub(crate) fn delete_before(&mut self, offset: Offset) {
        assert!(offset <= self.durable, "only durable records are deleted");
        if offset > self.contents.start {
            (self.contents.start, self.must_save) = (offset, true);
            if offset == self.end() {
                self.roll();
            }
        }
    }

    /// The segments before this offset may be removed or replaced: nothing else will write them.
    pub fn settled_end(&self) -> Offset {
        self.saved.map_or(Offset(0), |saved| saved.sealed_end).min(self.durable)
    }

    /// How much of a segment a checkpoint covers. It ends with a batch.
    pub(crate) fn checkpointed_bytes(&self, segment: Segment) -> u64 {
        match segment.edition {
            0 => self.checkpointed.saturating_sub(segment.start).min(segment.size),
            _ => segment.size,
        }
    }

    pub(crate) fn has_deleted_segment(&self) -> bool {
        self.contents.sealed.first().is_some_and(|first| first.next <= self.contents.start)
    }

    /// Puts a segment, or none, in place of the sealed ones within `offsets`, and returns those.
    pub(crate) fn replace(&mut self, offsets: Range<Offset>, with: Option<Segment>) -> &[Name] {
        assert!(offsets.end <= self.settled_end(), "only settled segments are replaced");
        let sealed = &mut self.contents.sealed;
        let first = sealed.partition_point(|segment| segment.base < offsets.start);
        let after = sealed.partition_point(|segment| segment.next <= offsets.end);
        let before = self.obsolete.len();
        self.obsolete.extend(sealed.splice(first..after, with).map(|segment| segment.name()));
        if let Some(segment) = with {
            self.cold_until = self.cold_until.max(segment.next);
        }
        self.must_save |= self.obsolete.len() > before;
        &self.obsolete[before..]
    }

    pub(crate) fn must_save(&self) -> bool {
        self.must_save
    }

    pub(crate) fn ask_to_save(&mut self) {
        self.must_save = true;
    }

    /// The index of a segment whose index file is not written yet.
    pub(crate) fn index_in_memory(&self, segment: Segment) -> Option<&Index> {
        if segment.base == self.contents.active.base {
            return Some(&self.contents.index);
        }
        self.unsaved.iter().find(|(sealed, _)| sealed.base == segment.base).map(|(_, index)| index)
    }

    fn end_position(&self) -> u64 {
        self.contents.active.end()
    }

    /// The end of the last whole block.
    fn whole_blocks(&self) -> u64 {
        self.contents.active.start + block_floor(self.contents.active.size)
    }

    pub(crate) fn has_unrouted(&self) -> bool {
        self.routed < self.end_position()
    }

    pub(crate) fn unwritten_bytes(&self) -> u64 {
        self.whole_blocks().saturating_sub(self.written)
    }

    /// The bytes and the rolls that its files lack, and whether it has no directory yet.
    pub(crate) fn backlog(&self) -> (u64, u64, bool) {
        (self.end_position() - self.written, self.unsaved.len() as u64, self.saved.is_none())
    }

    pub(crate) fn bytes_past_checkpoint(&self) -> u64 {
        self.end_position() - self.checkpointed
    }

    pub(crate) fn needs_sync(&self) -> bool {
        self.synced < self.sync_wanted
    }

    /// Puts the pending appends into a commit, and returns the bytes that the journal must take.
    /// A bypass leaves it only the partial last block.
    pub(crate) fn route(&mut self, commit: u64, bypass_bytes: u64) -> Range<u64> {
        let mut range = self.routed..self.end_position();
        let bypass = range.end - range.start >= bypass_bytes && self.whole_blocks() > range.start;
        if bypass {
            range.start = self.whole_blocks();
            self.sync_wanted = range.start;
        }
        self.routed = range.end;
        self.routes.push_back(Route {
            next: self.end(),
            commit,
            synced: bypass.then_some(range.start),
        });
        range
    }

    /// Moves the durable offset over the contiguous prefix that is safe.
    pub(crate) fn settle(&mut self, committed: u64) -> Progress {
        let mut progress = Progress::default();
        while let Some(route) = self.routes.front()
            && route.commit <= committed
            && route.synced.is_none_or(|needed| needed <= self.synced)
        {
            progress.moved = true;
            progress.bypass |= route.synced.is_some();
            self.durable = route.next;
            self.routes.pop_front();
        }
        progress
    }

    /// Drops the oldest cached chunk, if both the segments and the journal have no more need of it.
    pub(crate) fn evict(&mut self) -> bool {
        self.cache.evict(self.written.min(self.routed))
    }

    /// What the cache still has of the bytes past the checkpoint.
    pub(crate) fn stranded(&mut self) -> Vec<Stranded> {
        let (mut position, mut stranded) = (self.checkpointed.max(self.cache.start()), Vec::new());
        while position < self.end_position() {
            let segment = self.contents.segment_at(position);
            let (byte, data) =
                (position - segment.start, self.cache.share(position..segment.end()));
            stranded.push(Stranded { segment: segment.base, byte, data });
            position = segment.end();
        }
        stranded
    }

    pub(crate) fn plan_flush<F>(
        &mut self,
        depth: Depth,
        directory: LogDirectory,
        mut open_file: impl FnMut(Offset) -> Option<F>,
    ) -> Flush<F> {
        let until = match depth {
            Depth::Blocks => self.whole_blocks(),
            Depth::Checkpoint => self.end_position(),
        };
        let mut part = |segment: Segment| {
            let from = self.written.max(segment.start);
            let data = self.cache.share(from..until.min(segment.end()));
            let byte = from - segment.start;
            let block = segment.start + block_floor(byte);
            let has_lead = !data.is_empty() && self.cache.start() <= block;
            let lead = if has_lead { self.cache.share(block..from) } else { Vec::new() };
            Part { segment, file: open_file(segment.base), byte, data, lead }
        };
        let sealed = self.unsaved.iter().map(|(s, index)| (part(*s), index.clone())).collect();
        let active = part(self.contents.active);
        let checkpoint = (depth == Depth::Checkpoint).then(|| Checkpoint {
            sequence: self.saved.map_or(0, |saved| saved.sequence) + 1,
            contents: self.contents.clone(),
            tail: Vec::new(),
            state: self.state.encode(),
            cutting: false,
        });
        let first = self.saved.is_none().then(|| Checkpoint::first(S::default().encode()));
        let sync = checkpoint.is_some() || self.needs_sync();
        let mut obsolete = Vec::new();
        if checkpoint.is_some() {
            (obsolete, self.must_save) = (std::mem::take(&mut self.obsolete), false);
        }
        let moves_start = self.start() > self.durable_start();
        let (spills, passed) = Default::default();
        Flush {
            directory,
            first,
            sealed,
            active,
            sync,
            checkpoint,
            obsolete,
            spills,
            passed,
            moves_start,
        }
    }

    pub(crate) fn handle_flushed<F>(&mut self, flushed: &Flushed<F>) {
        let first = Saved { sequence: 0, start: Offset(0), sealed_end: Offset(0) };
        self.saved = flushed.saved.or(self.saved).or(Some(first));
        self.unsaved.drain(..flushed.sealed);
        self.contents.aborts.note_spilled(flushed.spilled.iter().copied());
        self.written = flushed.written;
        if flushed.synced {
            self.synced = flushed.written;
        }
        if flushed.saved.is_some() {
            self.checkpointed = flushed.written;
        }
    }
}
