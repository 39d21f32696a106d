//! Finding batches, in the cache or on disk.

use std::ops::Range;

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;

use super::{Event, Job, Lane, Outcome, Phase, Store};
use crate::extent::Origin;
use crate::layout::Name;
use crate::segment::{self, Segment};
use crate::{Disk, Extent, Index, LogId, LogState, Slices, StorageError};

/// Files being opened for reading at once.
pub(super) const LOAD_JOBS: usize = 8;

/// Where a read stops.
#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    /// Only batches that end at or before this offset are returned.
    pub until: Offset,
    pub bytes: usize,
    /// The batches up to the first that has records are returned even if they exceed `bytes`.
    pub at_least_one: bool,
}

impl ReadLimit {
    /// The bytes to return out of consecutive batches, after `taken` bytes were returned already.
    pub(crate) fn select(
        &self,
        headers: impl Iterator<Item = BatchHeader>,
        from: Offset,
        taken: usize,
    ) -> Range<usize> {
        let (mut part, mut is_owed) = (0..0, self.at_least_one);
        for header in headers {
            if header.next_offset() <= from {
                part.start += header.size();
                part.end = part.start;
                continue;
            }
            let fits = is_owed || taken + part.len() + header.size() <= self.bytes;
            is_owed &= header.record_count() == 0;
            if !fits || header.next_offset() > self.until {
                break;
            }
            part.end += header.size();
        }
        part
    }
}

/// The result of [`Store::read`].
#[derive(Debug)]
pub enum Read<F> {
    Cached(Slices),
    Cold(Extent<F>),
    /// The segment is being opened. Ask again after [`Event::Loaded`].
    Loading,
}

/// The result of [`Store::offset_before_time`].
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The wanted record is at this offset or shortly after it.
    From(Offset),
    /// Every record is older.
    Nothing,
    /// The segment is being opened. Ask again after [`Event::Loaded`].
    Loading,
}

#[derive(Debug)]
pub(super) enum OpenSegment<F> {
    /// The log itself holds the index of a segment that is still being written.
    Ready { file: F, index: Option<Index> },
    /// Unless it is damage, it is reported to one reader, and the next tries again.
    Failed(StorageError),
}

impl<F> OpenSegment<F> {
    pub(super) fn file(&self) -> Option<&F> {
        match self {
            Self::Ready { file, .. } => Some(file),
            Self::Failed(_) => None,
        }
    }
}

impl<D: Disk, S: LogState> Store<D, S> {
    /// Batches of a ready log, from the one that holds `from`, which must be below the log's end.
    pub fn read(
        &mut self,
        id: LogId,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<Read<D::File>, StorageError> {
        let log = &mut self.logs.get_mut(&id).expect("reads go to ready logs").log;
        assert!(log.base() <= from && from < log.end(), "reads stay within the log");
        let used = log.cache.used_bytes();
        let is_cold = from < log.cold_until;
        let cached = if is_cold { None } else { log.cache.read(from, &limit) };
        self.cached_bytes += log.cache.used_bytes() - used;
        if let Some(slices) = cached {
            return Ok(Read::Cached(slices));
        }

        let segment = log.contents.segment_of(from);
        let on_disk = match is_cold {
            true => segment.size,
            false => segment.size.min(log.cache.start() - segment.start),
        };
        let origin =
            Origin { log: id, generation: log.contents.generation, segment: segment.name() };
        let path = self.layout.log(id).segment(segment.name());
        let Some((file, index)) = self.open_segment(id, segment)? else { return Ok(Read::Loading) };
        // Ending on an index entry lets the next read start exactly there, so none is wasted.
        let (first, later) = index.entries_from(from).split_first().expect("it has a batch");
        // What lies past the limit is not worth reading, now or ahead.
        let past = later.get(later.partition_point(|entry| entry.offset < limit.until));
        let on_disk = past.map_or(on_disk, |entry| entry.byte.min(on_disk));
        let end_from = |start: u64| {
            let after = &later[later.partition_point(|entry| entry.byte <= start)..];
            let ends = after.iter().map(|entry| entry.byte).take_while(|byte| *byte < on_disk);
            let mut ends = ends.chain([on_disk]);
            let shortest = ends.next().expect("the chain is not empty");
            ends.take_while(|end| end - start <= limit.bytes as u64).last().unwrap_or(shortest)
        };
        let range = first.byte..end_from(first.byte);
        let next_end = (range.end < on_disk).then(|| end_from(range.end));
        let (file, base, segment_end) = (file.clone(), first.offset, segment.next);
        let epochs = self.logs[&id].log.state().epoch_starts(base..segment_end);
        Ok(Read::Cold(Extent {
            file,
            path,
            range,
            next_end,
            base,
            from,
            limit,
            origin,
            segment_end,
            epochs,
        }))
    }

    /// Where to start looking for the first record of a ready log that is not older than `timestamp`,
    /// among those from `from` on. Segments with only deleted records are passed over.
    pub fn offset_before_time(
        &mut self,
        id: LogId,
        timestamp: i64,
        from: Offset,
    ) -> Result<Lookup, StorageError> {
        let contents = &self.logs[&id].log.contents;
        let start = contents.start.max(from);
        let is_wanted = |s: &&Segment| s.records_end > start && s.max_timestamp >= timestamp;
        let Some(&segment) = contents.segments().find(is_wanted) else {
            return Ok(Lookup::Nothing);
        };
        let index = match self.logs[&id].log.index_in_memory(segment) {
            Some(index) => index,
            None => match self.open_segment(id, segment)? {
                Some((_, index)) => index,
                None => return Ok(Lookup::Loading),
            },
        };
        Ok(Lookup::From(index.offset_before_time(timestamp).unwrap_or(segment.base).max(from)))
    }

    /// A segment's file and index, or `None` while they are being loaded.
    fn open_segment(
        &mut self,
        id: LogId,
        segment: Segment,
    ) -> Result<Option<(&D::File, &Index)>, StorageError> {
        let key = (id, segment.name());
        let entry = self.logs.get_mut(&id).expect("the caller found the log");
        let needs_index = entry.log.index_in_memory(segment).is_none();
        match self.segments.get(&key) {
            Some(OpenSegment::Ready { index, .. }) if index.is_some() || !needs_index => {}
            Some(OpenSegment::Failed(error)) => {
                let error = error.clone();
                self.segments.pop(&key);
                return Err(error);
            }
            Some(OpenSegment::Ready { .. }) | None => {
                if self.loading.insert(key) {
                    self.loads.push_back(key);
                    entry.loads += 1;
                }
                return Ok(None);
            }
        }
        let Some(OpenSegment::Ready { file, index }) = self.segments.peek(&key) else {
            return Ok(None);
        };
        Ok(entry.log.index_in_memory(segment).or(index.as_ref()).map(|index| (file, index)))
    }

    pub(super) fn poll_load(&mut self) -> Option<Job<D, S>> {
        if self.running[Lane::Load as usize] >= LOAD_JOBS {
            return None;
        }
        let (id, name) = self.loads.pop_front()?;
        let log = &self.logs[&id].log;
        if !log.contents.holds(name) {
            return Some(Job::new(Lane::Load, async move { Ok(Outcome::Loaded(id, name, None)) }));
        }
        let segment = log.contents.segment_of(name.base);
        let needs_index = log.index_in_memory(segment).is_none();
        let (disk, directory) = (self.disk.clone(), self.layout.log(id));
        let load = async move {
            let file = segment::open(&disk, &directory, segment).await?;
            let index = match needs_index {
                true => Some(segment::load_index(&disk, &directory, segment, &file).await?),
                false => None,
            };
            Ok(OpenSegment::Ready { file, index })
        };
        Some(Job::new(Lane::Load, async move {
            Ok(Outcome::Loaded(id, name, Some(load.await.unwrap_or_else(OpenSegment::Failed))))
        }))
    }

    pub(super) fn handle_loaded(
        &mut self,
        id: LogId,
        name: Name,
        segment: Option<OpenSegment<D::File>>,
    ) {
        let entry = &self.logs[&id];
        self.loading.remove(&(id, name));
        if entry.phase != Phase::Removing {
            self.events.push_back(Event::Loaded(id));
        }
        match segment.filter(|_| entry.log.contents.holds(name)) {
            Some(OpenSegment::Failed(error)) if error.is_damage() => self.condemn(id, error),
            Some(segment) => drop(self.segments.put((id, name), segment)),
            None => {}
        }
        self.release_files(id);
    }

    /// Ends a job that counted among the log's `loads`.
    pub(super) fn release_files(&mut self, id: LogId) {
        self.logs.get_mut(&id).expect("a log stays while its files are in use").loads -= 1;
        self.attend(id);
    }
}
