//! What is known about a log's batches without reading them.

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use crate::Index;
use crate::segment::Segment;

/// State that follows from a log's batches, such as producer sequences. Storage keeps it in step
/// with appends, saves it with each checkpoint and brings it up to date in recovery.
pub trait LogState: Default + 'static {
    fn apply(&mut self, header: &BatchHeader);
    /// Undoes the batches at and after `end`.
    fn truncate(&mut self, end: Offset);
    fn encode(&self) -> Vec<u8>;
    /// `None` if this program does not know the encoding.
    fn decode(data: &[u8]) -> Option<Self>;
}

/// A log's segments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// Rises with each truncation. Journal records of older generations are void.
    pub generation: u64,
    pub sealed: Vec<Segment>,
    pub active: Segment,
    /// The active segment's index.
    pub index: Index,
}

impl Contents {
    pub(crate) fn empty(base: Offset) -> Self {
        let active = Segment::empty(base, 0);
        Self { generation: 0, sealed: Vec::new(), active, index: Index::default() }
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
        self.sealed[self.sealed.partition_point(|segment| segment.end() <= position)]
    }

    pub(crate) fn push(&mut self, header: &BatchHeader) {
        self.active.push(header, &mut self.index);
    }

    /// Starts a new segment, and returns the one just sealed.
    pub(crate) fn roll(&mut self) -> (Segment, Index) {
        let sealed = self.active;
        self.sealed.push(sealed);
        self.active = Segment::empty(sealed.next, sealed.end());
        (sealed, std::mem::take(&mut self.index))
    }
}
