//! Records on their way to the log, and the answers that wait for them.

use std::collections::VecDeque;
use std::fmt::Debug;

use bytes::Bytes;
use millrace_protocol::batch::BatchBuilder;

use crate::GroupError;
use crate::limits::{HELD_ANSWERS, UNWRITTEN_BYTES};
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

#[derive(Debug)]
struct Record {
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
    /// Answers of the current step, which may yet write what they show.
    fresh: Vec<Box<dyn Held>>,
    /// Each with the count of records that it waits for.
    held: VecDeque<(u64, Box<dyn Held>)>,
}

impl Outbox {
    pub(crate) fn write(&mut self, key: Bytes, value: Option<Bytes>) {
        let record = Record { key, value };
        self.made += 1;
        self.unwritten_bytes += record.bytes();
        self.unwritten.push_back(record);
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

    /// One batch is under way at a time, so the log always holds a prefix of the records.
    pub(crate) fn poll_batch(&mut self, max_bytes: usize, timestamp: i64) -> Option<Bytes> {
        if self.given > self.committed || self.unwritten.is_empty() {
            return None;
        }
        let mut batch = BatchBuilder::new();
        while let Some(record) = self.unwritten.front()
            && (batch.record_count() == 0 || batch.size() + record.bytes() <= max_bytes)
        {
            batch.push(timestamp, Some(&record.key), record.value.as_deref(), &[]);
            self.unwritten_bytes -= record.bytes();
            self.given += 1;
            self.unwritten.pop_front();
        }
        Some(batch.finish())
    }

    pub(crate) fn handle_committed(&mut self) {
        self.committed = self.given;
        self.end_step();
    }
}
