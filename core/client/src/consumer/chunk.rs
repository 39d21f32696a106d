//! What one response held for one partition: checked as it arrives, and decoded as it is read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use millrace_protocol::batch::{self, BatchError, BatchHeader, HEADER_BYTES};

use super::aborts::Aborts;
use super::message::{Message, Source};
use super::place::Place;
use crate::{Error, ErrorKind, TopicPartition};

/// Only one batch is inflated at a time. A larger one is refused as a decompression bomb.
const MAX_INFLATED_BYTES: usize = 1 << 30;

/// The result of [`check`].
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Checked {
    /// The size of the sound batches at the start.
    pub bytes: usize,
    /// What is wrong with the rest. `Truncated` is no fault: a broker may end in mid-batch.
    pub rest: Option<BatchError>,
}

/// Verifies batches up to the first that is partial or damaged, and moves `place` past them.
pub(super) fn check(records: &[u8], place: &mut Place) -> Checked {
    let mut bytes = 0;
    while bytes < records.len() {
        match batch::verify(&records[bytes..]) {
            Ok(header) => {
                pass(header, place);
                bytes += header.size();
            }
            Err(error) => return Checked { bytes, rest: Some(error) },
        }
    }
    Checked { bytes, rest: None }
}

/// Compaction leaves a batch its span, so its end may lie well past its last record.
fn pass(header: &BatchHeader, place: &mut Place) {
    let next = Some(header.next_offset().0);
    if next > place.offset {
        place.offset = next;
        place.leader_epoch = epoch_of(header);
    }
}

fn epoch_of(header: &BatchHeader) -> Option<i32> {
    Some(header.leader_epoch().0).filter(|epoch| *epoch >= 0)
}

pub(super) fn damaged(partition: &TopicPartition, place: Place, error: &BatchError) -> Error {
    let offset = place.offset.unwrap_or_default();
    let message = format!("cannot read {partition} at offset {offset}: {error}");
    Error::new(ErrorKind::InvalidMessage, message)
}

/// Batches that have passed [`check`].
#[derive(Debug)]
pub(super) struct Chunk {
    source: Arc<Source>,
    aborts: Aborts,
    read_bytes: usize,
    open: Option<Open>,
}

/// The batch that is being read.
#[derive(Debug)]
struct Open {
    header: BatchHeader,
    source: Arc<Source>,
    unread: Range<usize>,
    read_records: i32,
}

impl Chunk {
    pub(super) fn new(partition: TopicPartition, bytes: Bytes, aborts: Aborts) -> Self {
        Self { source: Arc::new(Source { partition, bytes }), aborts, read_bytes: 0, open: None }
    }

    pub(super) fn is_in_batch(&self) -> bool {
        self.open.is_some()
    }

    /// The next message from `place` on, which moves just past it and anything void that ends its
    /// batch.
    #[inline]
    pub(super) fn next(&mut self, place: &mut Place) -> Result<Option<Message>, BatchError> {
        loop {
            let Some(open) = &mut self.open else {
                if self.open_batch(place)? {
                    continue;
                }
                return Ok(None);
            };
            let message = open.next(place)?;
            if open.read_records == open.header.record_count() {
                pass(&open.header, place);
                self.open = None;
            }
            if message.is_some() {
                return Ok(message);
            }
        }
    }

    /// Finds the next batch that has records for the application.
    fn open_batch(&mut self, place: &mut Place) -> Result<bool, BatchError> {
        for (header, bytes) in batch::split(&self.source.bytes[self.read_bytes..]) {
            let start = self.read_bytes + HEADER_BYTES;
            self.read_bytes += bytes.len();
            let is_behind = Some(header.next_offset().0) <= place.offset;
            let is_aborted = self.aborts.covers(header, bytes);
            if is_behind || is_aborted || header.is_control() || header.record_count() == 0 {
                pass(header, place);
                continue;
            }
            if header.record_count() < 0 {
                return Err(BatchError::MalformedRecord { index: 0 });
            }
            let (unread, source) = match batch::plain_records(bytes, MAX_INFLATED_BYTES)? {
                Cow::Borrowed(_) => (start..self.read_bytes, self.source.clone()),
                Cow::Owned(plain) => {
                    let partition = self.source.partition.clone();
                    (0..plain.len(), Arc::new(Source { partition, bytes: plain.into() }))
                }
            };
            self.open = Some(Open { header: *header, source, unread, read_records: 0 });
            return Ok(true);
        }
        Ok(false)
    }
}

impl Open {
    /// Reads a record. `None` if it lies before `place`.
    #[inline]
    fn next(&mut self, place: &mut Place) -> Result<Option<Message>, BatchError> {
        let mut rest = &self.source.bytes[self.unread.clone()];
        let span = self.header.base_offset()..self.header.next_offset();
        let record = batch::next_record(&self.header, &mut rest);
        let Some(record) = record.filter(|record| span.contains(&record.offset)) else {
            return Err(BatchError::MalformedRecord { index: self.read_records });
        };
        self.unread.start = self.unread.end - rest.len();
        self.read_records += 1;
        if self.read_records == self.header.record_count() && !rest.is_empty() {
            return Err(BatchError::TrailingData);
        }
        if Some(record.offset.0) < place.offset {
            return Ok(None);
        }
        place.offset = Some(record.offset.0 + 1);
        place.leader_epoch = epoch_of(&self.header);
        Ok(Some(Message::new(&self.source, &record)))
    }
}
