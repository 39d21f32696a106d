//! What a log must hold.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use millrace_protocol::batch::{self, BatchHeader, Record};
use millrace_protocol::{LeaderEpoch, Offset};

use crate::{LogState, Policy, StorageError};

/// The end offset of every batch, so that one applied twice or not at all shows.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Ends(pub Vec<i64>);

impl LogState for Ends {
    fn apply(&mut self, header: &BatchHeader) {
        self.0.push(header.next_offset().0);
    }

    fn truncate(&mut self, end: Offset) {
        self.0.retain(|next| *next <= end.0);
    }

    fn needed_batches(&self) -> Vec<Offset> {
        self.0.iter().rev().skip(1).take(2).copied().map(Offset).collect()
    }

    fn epoch_at(&self, _: Offset) -> Option<LeaderEpoch> {
        Some(LeaderEpoch(3))
    }

    fn encode(&self) -> Vec<u8> {
        self.0.iter().flat_map(|next| next.to_le_bytes()).collect()
    }

    fn decode(data: &[u8]) -> Option<Self> {
        Some(Self(data.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect()))
    }
}

#[derive(Debug, Default)]
pub(super) struct Model {
    pub batches: Vec<Bytes>,
    pub acknowledged: Offset,
    /// A truncation that was asked for and has not finished.
    pub cutting: Option<Offset>,
    pub failure: Option<StorageError>,
    /// A reader was told to wait for [`Event::Loaded`].
    pub awaits_load: bool,
    pub loads: usize,
    /// How often it has gone on to the next store.
    pub moves: usize,
    pub policy: Option<Policy>,
    /// After a crash the start lies between the one that was durable and the one that was shown.
    pub saved_start: Offset,
    pub start: Offset,
    /// The records that compaction has been allowed to remove.
    pub may_go: BTreeSet<Offset>,
}

pub(super) fn header(batch: &[u8]) -> &BatchHeader {
    BatchHeader::view(batch).unwrap()
}

impl Model {
    pub(super) fn end(&self) -> Offset {
        self.batches.last().map_or(Offset(0), |last| header(last).next_offset())
    }

    pub(super) fn cut(&mut self, end: Offset) {
        self.batches.retain(|batch| header(batch).next_offset() <= end);
        self.may_go.retain(|offset| *offset < end);
    }

    pub(super) fn ends_before(&self, end: Offset) -> Ends {
        let ends = self.batches.iter().map(|batch| header(batch).next_offset().0);
        Ends(ends.filter(|next| *next <= end.0).collect())
    }

    pub(super) fn compacts(&self) -> bool {
        self.policy.is_some_and(|policy| policy.compaction.is_some())
    }

    pub(super) fn records(&self, offsets: Range<Offset>) -> Vec<Owned> {
        let first = self.batches.partition_point(|it| header(it).next_offset() <= offsets.start);
        let batches = self.batches[first..].iter();
        let within = batches.take_while(|batch| header(batch).base_offset() < offsets.end);
        within.flat_map(|batch| records(batch)).filter(|it| offsets.contains(&it.offset)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Owned {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

pub(super) fn records(batches: &[u8]) -> Vec<Owned> {
    let mut all = Vec::new();
    for (_, batch) in batch::split(batches) {
        batch::visit(batch, usize::MAX, |Record { offset, timestamp, key, value, .. }| {
            all.push(Owned {
                offset,
                timestamp,
                key: key.map(Vec::from),
                value: value.map(Vec::from),
            });
        })
        .unwrap();
    }
    all
}
