//! Records on their way to the log, and the answers that wait for them.

use std::collections::VecDeque;
use std::fmt::Debug;

use bytes::Bytes;
use millrace_protocol::batch::{BatchBuilder, Marker};

use crate::GroupError;
use crate::limits::{FLIGHT_BATCHES, HELD_ANSWERS, UNWRITTEN_BYTES};
use crate::request::Reply;

/// The most that a record takes in a batch, apart from its key and value.
const RECORD_OVERHEAD_BYTES: usize = 24;

trait Held: Debug + Send {
    fn release(self: Box<Self>);
}

impl<T: Debug + Send> Held for (Reply<T>, Result<T, GroupError>) {
    fn release(self: Box<Self>) {
        let _ = self.0.send(self.1);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// Only records of one kind can share a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Plain,
    Pending(Producer),
    /// It has a batch of its own, and no key or value here.
    Marker(Marker),
}

#[derive(Debug)]
struct Record {
    kind: Kind,
    key: Bytes,
    value: Option<Bytes>,
}

impl Record {
    fn bytes(&self) -> usize {
        RECORD_OVERHEAD_BYTES + self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    unwritten: VecDeque<Record>,
    unwritten_bytes: usize,
    /// Counts of records: all so far, those that were given to the log, and those committed.
    made: u64,
    given: u64,
    committed: u64,
    /// The batches under way, each as the count of records that were given with it and its size.
    flight: VecDeque<(u64, usize)>,
    /// The count of records when the first of them was given. Later ones gather for the next flight.
    flight_end: u64,
    /// Answers of the current step, which may yet write what they show.
    fresh: Vec<Box<dyn Held>>,
    /// Each with the count of records that it waits for.
    held: VecDeque<(u64, Box<dyn Held>)>,
}

impl Outbox {
    /// Gives the record's number, from 1.
    pub(crate) fn write(&mut self, key: Bytes, value: Option<Bytes>) -> u64 {
        self.push(Record { kind: Kind::Plain, key, value });
        self.made
    }

    pub(crate) fn write_pending(&mut self, key: Bytes, value: Bytes, by: Producer) {
        self.push(Record { kind: Kind::Pending(by), key, value: Some(value) });
    }

    pub(crate) fn write_marker(&mut self, marker: Marker) {
        self.push(Record { kind: Kind::Marker(marker), key: Bytes::new(), value: None });
    }

    fn push(&mut self, record: Record) {
        self.made += 1;
        self.unwritten_bytes += record.bytes();
        self.unwritten.push_back(record);
    }

    /// For a record that has not been given to the log.
    pub(crate) fn rewrite(&mut self, number: u64, value: Bytes) {
        let record = &mut self.unwritten[(number - self.given - 1) as usize];
        self.unwritten_bytes -= record.bytes();
        record.value = Some(value);
        self.unwritten_bytes += record.bytes();
    }

    pub(crate) fn has_given(&self, number: u64) -> bool {
        number <= self.given
    }

    pub(crate) fn has_committed(&self, number: u64) -> bool {
        number <= self.committed
    }

    pub(crate) fn answer<T: Debug + Send + 'static>(
        &mut self,
        reply: Reply<T>,
        result: Result<T, GroupError>,
    ) {
        self.fresh.push(Box::new((reply, result)));
    }

    pub(crate) fn end_step(&mut self) {
        self.held.extend(self.fresh.drain(..).map(|answer| (self.made, answer)));
        let ready = self.held.iter().take_while(|(needed, _)| *needed <= self.committed).count();
        self.held.drain(..ready).for_each(|(_, answer)| answer.release());
    }

    pub(crate) fn is_committed(&self) -> bool {
        self.committed == self.made
    }

    pub(crate) fn is_full(&self) -> bool {
        self.unwritten_bytes >= UNWRITTEN_BYTES || self.held.len() >= HELD_ANSWERS
    }

    /// Each producer's offsets and each marker need a batch of their own, so several go together
    /// and share a sync.
    pub(crate) fn poll_batch(&mut self, max_bytes: usize, timestamp: i64) -> Option<Bytes> {
        if self.flight.is_empty() {
            self.flight_end = self.made;
        }
        let has_room = self.given < self.flight_end
            && self.flight.len() < FLIGHT_BATCHES
            && self.flight.iter().map(|(_, bytes)| bytes).sum::<usize>() <= max_bytes / 2;
        let batch = has_room.then(|| self.build(max_bytes, timestamp))??;
        self.flight.push_back((self.given, batch.len()));
        Some(batch)
    }

    fn build(&mut self, max_bytes: usize, timestamp: i64) -> Option<Bytes> {
        let kind = self.unwritten.front()?.kind;
        let mut batch = match kind {
            Kind::Plain => BatchBuilder::new(),
            Kind::Pending(by) => BatchBuilder::new().producer(by.id, by.epoch, 0).transactional(),
            Kind::Marker(marker) => {
                self.give();
                return Some(marker.encode(timestamp));
            }
        };
        while let Some(record) = self.unwritten.front().filter(|record| record.kind == kind)
            && (batch.record_count() == 0 || batch.size() + record.bytes() <= max_bytes)
        {
            batch.push(timestamp, Some(&record.key), record.value.as_deref(), &[]);
            self.give();
        }
        Some(batch.finish())
    }

    fn give(&mut self) {
        self.unwritten_bytes -= self.unwritten.pop_front().as_ref().map_or(0, Record::bytes);
        self.given += 1;
    }

    pub(crate) fn handle_committed(&mut self) {
        self.committed = self.flight.pop_front().map_or(self.committed, |(given, _)| given);
        self.end_step();
    }
}
