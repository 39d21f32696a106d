//! Which transactions are open in a log, and how each producer's last one ended.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use crate::producers::Producer;

/// Markers that can be undone. A producer has one under way at a time, so only a log that is
/// rebuilt without its watermark comes near this. The oldest is then settled early.
pub(crate) const MAX_UNSETTLED: usize = 1 << 16;

/// A transaction that has records and no marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Open {
    /// That of its first batch.
    pub epoch: i16,
    pub first: Offset,
}

/// A producer's last marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fence {
    pub epoch: i16,
    pub coordinator_epoch: i32,
    pub offset: Offset,
    pub timestamp: i64,
}

/// What a marker replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Ended {
    producer_id: i64,
    marker: Offset,
    /// Where the oldest transaction began that was open just before it.
    oldest: Option<Offset>,
    open: Option<Open>,
    fence: Option<Fence>,
    sequences: Option<Producer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<i64, Open>")]
struct OpenSet {
    by_producer: BTreeMap<i64, Open>,
    #[serde(skip)]
    firsts: BTreeSet<Offset>,
}

impl From<BTreeMap<i64, Open>> for OpenSet {
    fn from(by_producer: BTreeMap<i64, Open>) -> Self {
        Self { firsts: by_producer.values().map(|open| open.first).collect(), by_producer }
    }
}

impl OpenSet {
    fn replace(&mut self, producer_id: i64, open: Option<Open>) -> Option<Open> {
        let before = self.by_producer.remove(&producer_id);
        before.inspect(|before| _ = self.firsts.remove(&before.first));
        self.by_producer.extend(open.map(|open| (producer_id, open)));
        self.firsts.extend(open.map(|open| open.first));
        before
    }
}

/// A log's transactions. Its storage lists the aborted ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transactions {
    open: OpenSet,
    pub(crate) fences: BTreeMap<i64, Fence>,
    /// Oldest first.
    unsettled: VecDeque<Ended>,
    /// The markers before this offset can no longer be undone.
    settled: Offset,
    /// The stable offset until the watermark has passed the markers that were settled early.
    held: Option<Offset>,
}

impl Transactions {
    /// Whether the log shows no trace of a transaction.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn open(&self, producer_id: i64) -> Option<Open> {
        self.open.by_producer.get(&producer_id).copied()
    }

    /// The producers that have an open transaction.
    pub fn writers(&self) -> impl ExactSizeIterator<Item = i64> {
        self.open.by_producer.keys().copied()
    }

    /// That of the producer's last marker.
    pub fn coordinator_epoch(&self, producer_id: i64) -> Option<i32> {
        self.fences.get(&producer_id).map(|fence| fence.coordinator_epoch)
    }

    /// The first offset of a transaction that is open, or whose marker is not below the watermark.
    /// It is at most the watermark, and may lie before the log's start.
    pub fn stable(&self, watermark: Offset) -> Offset {
        // Whatever is undecided at the watermark was open when the next marker came.
        let next = self.unsettled.partition_point(|ended| ended.marker < watermark);
        let oldest = self.unsettled.get(next).map_or(self.oldest(), |ended| ended.oldest);
        let held = self.held.filter(|_| watermark < self.settled);
        oldest.into_iter().chain(held).fold(watermark, Offset::min)
    }

    /// Forgets what only a cut below the watermark would need.
    pub fn settle(&mut self, watermark: Offset) {
        while self.unsettled.front().is_some_and(|ended| ended.marker < watermark) {
            self.settle_first();
        }
        self.held.take_if(|_| watermark >= self.settled);
    }

    /// Whether a cut at `end` would reopen every transaction whose marker it removes.
    pub fn can_undo(&self, end: Offset) -> bool {
        end >= self.settled
    }

    fn oldest(&self) -> Option<Offset> {
        self.open.firsts.first().copied()
    }

    fn settle_first(&mut self) -> Option<Ended> {
        let ended = self.unsettled.pop_front()?;
        self.settled = Offset(ended.marker.0.saturating_add(1));
        if self.unsettled.len() < self.unsettled.capacity() / 8 {
            self.unsettled.shrink_to(self.unsettled.len() * 2 + 4);
        }
        Some(ended)
    }

    /// Compaction empties only batches that are decided, and their markers may be gone too. So a
    /// batch without records opens nothing.
    pub(crate) fn begin(&mut self, header: &BatchHeader) {
        if header.record_count() > 0 && self.open(header.producer_id()).is_none() {
            let open = Open { epoch: header.producer_epoch(), first: header.base_offset() };
            self.open.replace(header.producer_id(), Some(open));
        }
    }

    /// Takes a marker and the producer's sequences before it, and returns what the marker ends.
    pub(crate) fn end(
        &mut self,
        producer_id: i64,
        fence: Fence,
        sequences: Option<Producer>,
    ) -> Option<Open> {
        if self.unsettled.len() >= MAX_UNSETTLED {
            let oldest = self.settle_first().and_then(|ended| ended.oldest);
            self.held = self.held.or(oldest);
        }
        let (marker, oldest) = (fence.offset, self.oldest());
        let open = self.open.replace(producer_id, None);
        let fence = self.fences.insert(producer_id, fence);
        self.unsettled.push_back(Ended { producer_id, marker, oldest, open, fence, sequences });
        open
    }

    /// The batches that the fences are made from, and those that a cut would bring back into use.
    pub(crate) fn batches(&self) -> impl Iterator<Item = Offset> {
        let earlier = self.unsettled.iter().flat_map(|ended| &ended.fence);
        let sequences = self.unsettled.iter().flat_map(|ended| &ended.sequences);
        let markers = self.fences.values().chain(earlier).map(|fence| fence.offset);
        markers.chain(sequences.flat_map(Producer::batches))
    }

    /// Undoes the batches at and after `end`, and gives `restore` the sequences from before each
    /// marker, newest first. A settled marker is forgotten, and its transaction stays closed.
    pub(crate) fn truncate(&mut self, end: Offset, mut restore: impl FnMut(i64, Option<Producer>)) {
        let kept = self.unsettled.partition_point(|ended| ended.marker < end);
        for Ended { producer_id, open, fence, sequences, .. } in self.unsettled.drain(kept..).rev()
        {
            self.open.replace(producer_id, open);
            self.fences.remove(&producer_id);
            self.fences.extend(fence.map(|fence| (producer_id, fence)));
            restore(producer_id, sequences);
        }
        self.open.by_producer.retain(|_, open| open.first < end);
        self.open.firsts.retain(|first| *first < end);
        self.fences.retain(|_, fence| fence.offset < end);
        self.settled = self.settled.min(end);
    }

    /// For a log that holds none of the markers, and so can never cut them.
    pub(crate) fn forget_markers(&mut self) {
        (self.unsettled, self.settled, self.held) = Default::default();
    }
}
