//! What is known about a log's batches without reading them.

use std::ops::Range;

use millrace_protocol::batch::{Aborted, BatchHeader, Marker};
use millrace_protocol::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use crate::compaction::History;
use crate::layout::Name;
use crate::scrub::Progress;
use crate::segment::Segment;
use crate::{Index, aborts};

/// State that follows from a log's batches, such as producer sequences. Storage keeps it in step
/// with appends, saves it with each checkpoint and brings it up to date in recovery.
pub trait LogState: Default + 'static {
    /// Takes the next batch, with its marker if it is one, and returns the transaction that it aborts.
    fn apply(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Aborted>;
    /// Undoes the batches at and after `end`.
    fn truncate(&mut self, end: Offset);
    /// The first offsets of the batches that it is made from. Compaction keeps their headers, so
    /// that a copy of the log gives the same state.
    fn needed_batches(&self) -> Vec<Offset>;
    /// The epoch of the batch at this offset, if the state keeps that history.
    fn epoch_at(&self, _offset: Offset) -> Option<LeaderEpoch> {
        None
    }
    /// Where each epoch begins that has batches within `offsets`, if the state keeps that history.
    fn epoch_starts(&self, _offsets: Range<Offset>) -> Vec<(LeaderEpoch, Offset)> {
        Vec::new()
    }
    /// A repair has rebuilt the log, which may now lack records that its copies have.
    fn note_salvage(&mut self) {}
    fn encode(&self) -> Vec<u8>;
    /// `None` if this program does not know the encoding.
    fn decode(data: &[u8]) -> Option<Self>;
}

/// A log's segments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// Rises with each truncation. Journal records of older generations are void.
    pub generation: u64,
    /// The records before it are deleted. It may lie inside a batch.
    pub start: Offset,
    pub sealed: Vec<Segment>,
    pub active: Segment,
    /// The active segment's index.
    pub index: Index,
    pub history: History,
    pub scrub: Progress,
    /// A checkpoint has them at its end, and only if there are any.
    #[serde(skip)]
    pub aborts: aborts::List,
}

impl Contents {
    pub(crate) fn empty(name: impl Into<Name>) -> Self {
        let active = Segment::empty(name, 0);
        let (sealed, index, history, scrub, aborts) = Default::default();
        Self { generation: 0, start: active.base, sealed, active, index, history, scrub, aborts }
    }

    pub(crate) fn base(&self) -> Offset {
        self.sealed.first().unwrap_or(&self.active).base
    }

    /// A transaction whose marker is before this offset has no record that can be read.
    pub(crate) fn aborts_floor(&self) -> Offset {
        self.start.max(self.history.cleaned)
    }

    pub(crate) fn holds(&self, name: Name) -> bool {
        self.segment_of(name.base).name() == name
    }

    pub(crate) fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.sealed.iter().chain([&self.active])
    }

    /// The segment that holds `offset`, or the nearest one.
    pub(crate) fn segment_of(&self, offset: Offset) -> Segment {
        let before = self.sealed.partition_point(|segment| segment.next <= offset);
        *self.sealed.get(before).unwrap_or(&self.active)
    }

    /// The segment that holds the byte at `position`.
    pub(crate) fn segment_at(&self, position: u64) -> Segment {
        if position >= self.active.start {
            return self.active;
        }
        // A compacted segment's size says nothing about positions.
        let is_before = |segment: &Segment| segment.edition > 0 || segment.end() <= position;
        self.sealed[self.sealed.partition_point(is_before)]
    }

    pub(crate) fn push(&mut self, header: &BatchHeader) {
        self.active.push(header, &mut self.index);
    }

    /// Dates what has happened since the last call, and tells whether anything had.
    pub(crate) fn note_time(&mut self, timestamp: i64) -> bool {
        let mut is_changed = self.history.note_time(timestamp);
        let newest_first = self.sealed.iter_mut().chain([&mut self.active]).rev();
        for segment in newest_first.filter(|s| s.size > 0).take_while(|s| s.last_seen.is_none()) {
            segment.first_seen.get_or_insert(timestamp);
            (segment.last_seen, is_changed) = (Some(timestamp), true);
        }
        is_changed
    }

    /// Starts a new segment, and returns the one just sealed.
    pub(crate) fn roll(&mut self) -> (Segment, Index) {
        let sealed = self.active;
        self.sealed.push(sealed);
        self.active = Segment::empty(sealed.next, sealed.end());
        (sealed, std::mem::take(&mut self.index))
    }
}
