//! One pass over a batch's records that keeps none of their contents.

use std::ops::ControlFlow;

use super::inflate::Inflater;
use super::record::{self, Parsed, Source};
use super::{BatchError, BatchHeader, Compression};

/// Shows `inspect` each record's index and outline, until it breaks off with a result.
#[inline]
pub(super) fn scan<T>(
    header: &BatchHeader,
    mut records: &[u8],
    max_inflated_bytes: usize,
    mut inspect: impl FnMut(i32, Parsed<usize>) -> ControlFlow<T>,
) -> Result<Option<T>, BatchError> {
    let compression = header.known_compression()?;
    if compression != Compression::None {
        let inflater = Inflater::new(compression, records, max_inflated_bytes)?;
        return scan_compressed(header.record_count(), inflater, inspect);
    }
    for index in 0..header.record_count() {
        let Some(record) = record::split_off(&mut records).and_then(record::parse) else {
            return Err(BatchError::MalformedRecord { index });
        };
        if let ControlFlow::Break(result) = inspect(index, record.lengths()) {
            return Ok(Some(result));
        }
    }
    if records.is_empty() { Ok(None) } else { Err(BatchError::TrailingData) }
}

#[inline(never)]
fn scan_compressed<T>(
    count: i32,
    mut inflater: Inflater<'_>,
    mut inspect: impl FnMut(i32, Parsed<usize>) -> ControlFlow<T>,
) -> Result<Option<T>, BatchError> {
    for index in 0..count {
        let Some(record) = next_record(&mut inflater)? else {
            return Err(BatchError::MalformedRecord { index });
        };
        if let ControlFlow::Break(result) = inspect(index, record) {
            return Ok(Some(result));
        }
    }
    // Reading to the end also makes the codec check its own trailer.
    if inflater.fill()?.is_empty() { Ok(None) } else { Err(BatchError::TrailingData) }
}

#[inline(always)]
fn next_record(inflater: &mut Inflater<'_>) -> Result<Option<Parsed<usize>>, BatchError> {
    let window = inflater.fill()?;
    let mut rest = window;
    let Some(bytes) = record::split_off(&mut rest) else {
        return next_straddling_record(inflater);
    };
    let parsed = record::parse(bytes).map(|record| record.lengths());
    let consumed = window.len() - rest.len();
    inflater.consume(consumed);
    Ok(parsed)
}

fn next_straddling_record(
    inflater: &mut Inflater<'_>,
) -> Result<Option<Parsed<usize>>, BatchError> {
    let mut failure = None;
    let mut source = Straddling { inflater, remaining: usize::MAX, failure: &mut failure };
    let parsed = match record::length(&mut source) {
        Some(length) => {
            source.inflater.check_room(length)?;
            record::parse(Straddling { remaining: length, ..source })
        }
        None => None,
    };
    failure.map_or(Ok(parsed), Err)
}

/// A record that reaches past the end of the window.
struct Straddling<'a, 'input> {
    inflater: &'a mut Inflater<'input>,
    remaining: usize,
    /// Set when the codec, and not the record, is the reason that parsing stopped.
    failure: &'a mut Option<BatchError>,
}

impl Straddling<'_, '_> {
    fn window(&mut self) -> Option<&[u8]> {
        let window = self.inflater.fill().map_err(|error| *self.failure = Some(error)).ok()?;
        (!window.is_empty()).then_some(window)
    }
}

impl Source for Straddling<'_, '_> {
    type Field = usize;

    fn byte(&mut self) -> Option<u8> {
        self.remaining = self.remaining.checked_sub(1)?;
        let byte = self.window()?[0];
        self.inflater.consume(1);
        Some(byte)
    }

    fn field(&mut self, length: usize) -> Option<usize> {
        self.remaining = self.remaining.checked_sub(length)?;
        let mut left = length;
        while left > 0 {
            let step = self.window()?.len().min(left);
            self.inflater.consume(step);
            left -= step;
        }
        Some(length)
    }

    fn remaining(&self) -> usize {
        self.remaining
    }
}
