//! What a log must hold.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use millrace_protocol::batch::{self, Aborted, BatchHeader, Marker, Record};
use millrace_protocol::{LeaderEpoch, Offset};

use crate::{LogState, Policy, StorageError};

/// The end offset of every batch, so that one applied twice or not at all shows. Then, for each
/// that is transactional, its offset, its producer, and 1 if it is a marker.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Ends(pub Vec<i64>, Vec<[i64; 3]>);

/// Parts the two lists in the encoding.
const DIVIDER: i64 = -1;

impl LogState for Ends {
    fn apply(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Aborted> {
        self.0.push(header.next_offset().0);
        let (offset, producer_id) = (header.base_offset(), header.producer_id());
        if header.is_transactional() {
            self.1.push([offset.0, producer_id, marker.is_some().into()]);
        }
        marker.filter(|marker| !marker.commits)?;
        let own = self.1.iter().rev().skip(1).filter(|[_, id, _]| *id == producer_id);
        let [first, ..] = own.take_while(|[.., is_marker]| *is_marker == 0).last()?;
        Some(Aborted { producer_id, first: Offset(*first), marker: offset })
    }

    fn truncate(&mut self, end: Offset) {
        self.0.retain(|next| *next <= end.0);
        self.1.retain(|[offset, ..]| *offset < end.0);
    }

    fn needed_batches(&self) -> Vec<Offset> {
        self.0.iter().rev().skip(1).take(2).copied().map(Offset).collect()
    }

    fn epoch_at(&self, _: Offset) -> Option<LeaderEpoch> {
        Some(LeaderEpoch(3))
    }

    fn encode(&self) -> Vec<u8> {
        let numbers = self.0.iter().chain([&DIVIDER]).chain(self.1.as_flattened());
        numbers.flat_map(|number| number.to_le_bytes()).collect()
    }

    fn decode(data: &[u8]) -> Option<Self> {
        let mut numbers = data.as_chunks().0.iter().copied().map(i64::from_le_bytes);
        let ends = numbers.by_ref().take_while(|number| *number != DIVIDER).collect();
        Some(Self(ends, Vec::from_iter(numbers).as_chunks().0.to_vec()))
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
        let mut ends = Ends::default();
        for batch in self.batches.iter().take_while(|it| header(it).next_offset() <= end) {
            ends.apply(header(batch), Marker::decode(batch));
        }
        ends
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
