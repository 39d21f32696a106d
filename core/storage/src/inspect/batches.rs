//! A segment's batches in order, with a finding in the place of each stretch of damage.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::BytesMut;
use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchHeader, HEADER_BYTES, Record};

use super::shadow::{Shadow, at_once};
use super::source::if_present;
use super::{Finding, Flaw, LogView, Problem, SegmentView, remnants};
use crate::LogState;
use crate::scan::Scanner;

/// A batch whose checksum, offset and epoch are right.
#[derive(Debug)]
pub struct Batch<'a> {
    pub path: &'a Path,
    pub byte: u64,
    pub header: BatchHeader,
    pub data: BytesMut,
    inflated_bytes: usize,
}

impl Batch<'_> {
    pub fn offsets(&self) -> Range<Offset> {
        self.header.base_offset()..self.header.next_offset()
    }

    /// Shows `visitor` each record, up to the first that is malformed or out of order.
    pub fn records(&self, visitor: impl FnMut(Record<'_>)) -> Result<(), Finding> {
        let flaw = check_records(&self.header, &self.data, self.inflated_bytes, visitor);
        flaw.map_or(Ok(()), |flaw| Err(self.finding(flaw)))
    }

    fn finding(&self, flaw: Flaw) -> Finding {
        Finding::new(self.path, Problem::Batch(flaw)).at(self.byte).over(self.offsets())
    }
}

pub(crate) fn check_records(
    header: &BatchHeader,
    data: &[u8],
    inflated_bytes: usize,
    mut visitor: impl FnMut(Record<'_>),
) -> Option<Flaw> {
    let (mut allowed, mut flaw) = (header.base_offset()..header.next_offset(), None);
    let parsed = batch::visit(data, inflated_bytes, |record| {
        if flaw.is_none() && allowed.contains(&record.offset) {
            allowed.start = Offset(record.offset.0 + 1);
            visitor(record);
        } else {
            flaw.get_or_insert(Flaw::RecordOffset { found: record.offset });
        }
    });
    flaw.or(parsed.err().map(Flaw::Invalid))
}

/// Why the scanner refused `data` as the batch at `offset`.
fn diagnose(data: &[u8], offset: Offset) -> Flaw {
    if data.len() < HEADER_BYTES {
        return Flaw::EndOfFile;
    }
    match batch::verify(data) {
        Err(_) if data[..HEADER_BYTES].iter().all(|byte| *byte == 0) => Flaw::Zeros,
        Err(error) => Flaw::Invalid(error),
        Ok(header) if header.base_offset() != offset => {
            Flaw::Offset { found: header.base_offset() }
        }
        Ok(header) => Flaw::FallingEpoch { found: header.leader_epoch() },
    }
}

struct Walk<'a, S> {
    log: &'a LogView<S>,
    segment: &'a SegmentView,
    /// `None` at first, and after damage.
    scanner: Option<Scanner<'a, Shadow>>,
    byte: u64,
    offset: Offset,
}

impl<'a, S: LogState> Walk<'a, S> {
    fn step(&mut self) -> io::Result<Result<Batch<'a>, Finding>> {
        let (shadow, path, byte, offset) =
            (&self.log.shadow, &self.segment.path, self.byte, self.offset);
        let end = self.segment.segment.next;
        // Unless a batch is found, this step is the last.
        self.offset = end;
        let mut scanner = match self.scanner.take() {
            Some(scanner) => scanner,
            None => match if_present(at_once(Scanner::new(shadow, path, byte, offset)))? {
                Some(scanner) => scanner,
                None => return Ok(Err(Finding::new(path, Problem::Missing).over(offset..end))),
            },
        };
        let Some((header, data)) = at_once(scanner.next_batch())? else {
            let problem = Problem::Batch(diagnose(scanner.refused(), offset));
            if let Some(place) = remnants::resume(shadow, path, (byte, offset), end)? {
                (self.byte, self.offset) = place;
            }
            return Ok(Err(Finding::new(path, problem).at(byte).over(offset..self.offset)));
        };
        (self.byte, self.offset) = (byte + data.len() as u64, header.next_offset());
        let batch = Batch { path, byte, header, data, inflated_bytes: self.log.inflated_bytes };

        // No checksum covers the epoch, and a raised one would put the blame on the next batch.
        let history = self.log.recovered.as_ref().and_then(|(state, _)| state.epoch_at(offset));
        let found = header.leader_epoch();
        if let Some(expected) = history.filter(|expected| *expected != found) {
            return Ok(Err(batch.finding(Flaw::Epoch { found, expected })));
        }
        self.scanner = Some(scanner);
        Ok(Ok(batch))
    }
}

impl<S: LogState> LogView<S> {
    /// One batch is in memory at a time. The first may hold records from before the log's start.
    pub fn batches<'a>(
        &'a self,
        segment: &'a SegmentView,
    ) -> impl Iterator<Item = Result<Batch<'a>, Finding>> {
        let Range { start, end } = segment.offsets();
        let mut walk = Walk { log: self, segment, scanner: None, byte: 0, offset: start };
        std::iter::from_fn(move || {
            let (byte, offset) = (walk.byte, walk.offset);
            let unreadable =
                |error| Err(Finding::of(&segment.path, error).at(byte).over(offset..end));
            (offset < end).then(|| walk.step().unwrap_or_else(unreadable))
        })
    }
}
