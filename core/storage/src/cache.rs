//! A log's newest batches, in memory. They serve fetches and are the source of every write.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::{Bytes, BytesMut};
use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchHeader, Stamp};

use crate::ReadLimit;

/// Small batches are packed into chunks that grow with the log's traffic, between these sizes.
const CHUNK_BYTES: Range<usize> = 512..64 << 10;
/// A batch of this size stays in the buffer that received it, if it has that buffer to itself.
const KEEP_BYTES: usize = 16 << 10;

/// A batch on its way in.
#[derive(Debug)]
pub struct Incoming {
    pub batch: Bytes,
    /// The size of the allocation that `batch` is a slice of, and would keep alive.
    pub buffer_bytes: usize,
}

/// Whole batches that are sent without being copied.
#[derive(Debug, Default)]
pub struct Slices {
    pub pieces: Vec<Bytes>,
    pub bytes: usize,
    /// The memory that the pieces keep alive, should the cache let go of it.
    pub pinned_bytes: usize,
}

/// Consecutive whole batches within one chunk.
#[derive(Debug)]
struct Run {
    position: u64,
    base: Offset,
    data: Bytes,
}

/// One allocation, and the unit of eviction.
#[derive(Debug)]
struct Chunk {
    position: u64,
    bytes: usize,
}

/// How many leading items satisfy `is_before`. Most look-ups are for the newest items, and a binary
/// search would miss the processor's cache at every step.
fn count_from_back<T>(items: &VecDeque<T>, is_before: impl Fn(&T) -> bool) -> usize {
    match items.iter().rev().take(4).position(&is_before) {
        Some(after) => items.len() - after,
        None => items.partition_point(is_before),
    }
}

#[derive(Debug)]
pub(crate) struct Cache {
    runs: VecDeque<Run>,
    chunks: VecDeque<Chunk>,
    chunk_bytes: usize,
    /// The batches after the last run, followed by the free part of the last chunk.
    open: BytesMut,
    end: u64,
    next: Offset,
}

impl Cache {
    pub(crate) fn ending_at(end: u64, next: Offset) -> Self {
        let (runs, chunks) = Default::default();
        Self { runs, chunks, chunk_bytes: 0, open: BytesMut::new(), end, next }
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.chunk_bytes + self.runs.capacity() * size_of::<Run>()
    }

    pub(crate) fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// The position of the oldest cached byte.
    pub(crate) fn start(&self) -> u64 {
        self.chunks.front().map_or(self.end, |chunk| chunk.position)
    }

    /// Adds a batch, and returns its header as stored.
    pub(crate) fn push(&mut self, incoming: Incoming, stamp: Option<&Stamp>) -> BatchHeader {
        let Incoming { batch, buffer_bytes } = incoming;
        let size = batch.len();
        let worth_keeping = size >= KEEP_BYTES && size >= buffer_bytes - buffer_bytes / 8;
        match if worth_keeping { batch.try_into_mut() } else { Err(batch) } {
            Ok(whole) => self.start_chunk(whole, buffer_bytes),
            Err(slice) => {
                if self.open.capacity() - self.open.len() < size {
                    let usual = (self.chunk_bytes / 2).clamp(CHUNK_BYTES.start, CHUNK_BYTES.end);
                    let bytes = size * (usual / size).max(1);
                    self.start_chunk(BytesMut::with_capacity(bytes), bytes);
                }
                self.open.extend_from_slice(&slice);
            }
        }
        let at = self.open.len() - size;
        let stored = &mut self.open[at..];
        if let Some(stamp) = stamp {
            stamp.apply(stored);
        }
        let header = *BatchHeader::view(stored).expect("an appended batch was validated");
        assert_eq!(header.size(), size, "an append is one whole batch");
        self.end += size as u64;
        self.next = header.next_offset();
        header
    }

    fn start_chunk(&mut self, memory: BytesMut, bytes: usize) {
        self.close_run();
        self.open = memory;
        self.chunks.push_back(Chunk { position: self.end, bytes });
        self.chunk_bytes += bytes;
    }

    fn open_position(&self) -> u64 {
        self.end - self.open.len() as u64
    }

    /// Makes the open batches shareable.
    fn close_run(&mut self) {
        if let Some(base) = BatchHeader::view(&self.open).map(BatchHeader::base_offset) {
            let position = self.open_position();
            self.runs.push_back(Run { position, base, data: self.open.split().freeze() });
        }
    }

    /// The parts of runs that make up `range`.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (&Bytes, Range<usize>)> {
        assert!(self.start() <= range.start && range.end <= self.end, "unwritten bytes are cached");
        let first =
            count_from_back(&self.runs, |run| run.position + run.data.len() as u64 <= range.start);
        self.runs.range(first..).take_while(move |run| run.position < range.end).map(move |run| {
            let from = range.start.saturating_sub(run.position) as usize;
            (&run.data, from..run.data.len().min((range.end - run.position) as usize))
        })
    }

    /// Fills `target` with the bytes from `position` on.
    pub(crate) fn copy(&self, mut position: u64, mut target: &mut [u8]) {
        if position < self.open_position() {
            for (data, part) in self.parts(position..position + target.len() as u64) {
                position += part.len() as u64;
                let filled = target.split_off_mut(..part.len()).expect("parts fit their range");
                filled.copy_from_slice(&data[part]);
            }
        }
        if !target.is_empty() {
            let from = (position - self.open_position()) as usize;
            target.copy_from_slice(&self.open[from..from + target.len()]);
        }
    }

    pub(crate) fn share(&mut self, range: Range<u64>) -> Vec<Bytes> {
        if range.is_empty() {
            return Vec::new();
        }
        self.close_run();
        self.parts(range).map(|(data, part)| data.slice(part)).collect()
    }

    /// The batches from the one that holds `from`; `None` if that one has been evicted.
    pub(crate) fn read(&mut self, from: Offset, limit: &ReadLimit) -> Option<Slices> {
        self.close_run();
        let first = count_from_back(&self.runs, |run| run.base <= from).checked_sub(1)?;
        let mut slices = Slices::default();
        let (mut span, mut limit) = (0..0, *limit);
        for (number, run) in (first..).zip(self.runs.range(first..)) {
            let next = self.runs.get(number + 1).map_or(self.next, |following| following.base);
            let fits = slices.bytes + run.data.len() <= limit.bytes;
            let part = if run.base >= from && next <= limit.until && fits {
                0..run.data.len()
            } else {
                limit.select(batch::split(&run.data).map(|(header, _)| *header), from, slices.bytes)
            };
            if part.is_empty() {
                break;
            }
            if slices.pieces.is_empty() {
                span.start = run.position + part.start as u64;
            }
            span.end = run.position + part.end as u64;
            slices.bytes += part.len();
            limit.at_least_one = limit.at_least_one
                && batch::split(&run.data[part.clone()]).all(|(it, _)| it.record_count() == 0);
            slices.pieces.push(run.data.slice(part.clone()));
            if part.end < run.data.len() {
                break;
            }
        }
        if !span.is_empty() {
            let first = count_from_back(&self.chunks, |chunk| chunk.position <= span.start) - 1;
            let touched = self.chunks.range(first..).take_while(|chunk| chunk.position < span.end);
            slices.pinned_bytes = touched.map(|chunk| chunk.bytes).sum();
        }
        Some(slices)
    }

    /// Drops the oldest chunk, unless some of it lies past `written`.
    pub(crate) fn evict(&mut self, written: u64) -> bool {
        let end = self.chunks.get(1).map_or(self.end, |second| second.position);
        if end > written {
            return false;
        }
        self.chunk_bytes -= self.chunks.pop_front().map_or(0, |chunk| chunk.bytes);
        if self.chunks.is_empty() {
            *self = Self::ending_at(self.end, self.next);
            return true;
        }
        let gone = self.runs.partition_point(|run| run.position < end);
        self.runs.drain(..gone);
        if self.runs.len() < self.runs.capacity() / 4 {
            self.runs.shrink_to(self.runs.len() * 2);
        }
        true
    }
}
