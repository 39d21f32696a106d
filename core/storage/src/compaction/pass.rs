//! One pass over a log's sealed segments.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use bytes::BytesMut;
use millrace_protocol::Offset;
use millrace_protocol::batch::{BatchError, BatchHeader, Compression};
use millrace_space::Account;

use super::keys::KeyTable;
use super::sieve::Sieve;
use super::writer::Writer;
use super::{Goal, Passed, Pauses, Replacement};
use crate::contents::Contents;
use crate::disk::PIECE;
use crate::layout::{LogDirectory, Name, PARTIAL};
use crate::scan::{EpochStarts, Scanner, unreadable};
use crate::segment::{self, Segment};
use crate::{Disk, StorageError};

/// The work of one step, in bytes of plain records. It takes well under a millisecond.
const STEP_EFFORT: usize = PIECE / 2;
/// Compressing takes up to this many times as long as copying.
const CODEC_EFFORT: usize = 8;

/// All that a pass knows of its log.
#[derive(Debug)]
pub(crate) struct Plan {
    directory: LogDirectory,
    goal: Goal,
    segments: Vec<Segment>,
    start: Offset,
    first_dirty: Offset,
    /// The first offsets of the batches whose headers must stay, in order.
    needed: Vec<Offset>,
    edition: u64,
    secret: (u64, u64),
    pub table_bytes: usize,
    pub epochs: EpochStarts,
}

impl Plan {
    pub(crate) fn new(
        directory: LogDirectory,
        contents: &mut Contents,
        goal: Goal,
        mut needed: Vec<Offset>,
        max_table_bytes: usize,
        secret: (u64, u64),
    ) -> Self {
        let start = contents.start;
        let segments = contents.sealed.iter().filter(|s| s.next > start && s.next <= goal.until);
        let first_dirty = contents.history.cleaned.max(start);
        let dirty = u64::try_from(goal.until.0 - first_dirty.0).unwrap_or(0);
        contents.history.edition += 1;
        needed.sort_unstable();
        Self {
            directory,
            goal,
            segments: segments.copied().collect(),
            start,
            first_dirty,
            needed,
            edition: contents.history.edition,
            secret,
            table_bytes: KeyTable::bytes_for(dirty, max_table_bytes),
            epochs: Vec::new(),
        }
    }

    /// The names that it may write.
    pub(crate) fn outputs(&self) -> Vec<Name> {
        self.segments.iter().map(|it| Name { base: it.base, edition: self.edition }).collect()
    }
}

type Work<T> = fn(&mut Sieve, &[u8], usize) -> Result<T, BatchError>;

struct Cleaning<'a, D> {
    disk: &'a D,
    account: &'a RefCell<Account>,
    plan: &'a Plan,
    pauses: &'a Pauses,
    /// Absent while another thread has it.
    sieve: Option<Box<Sieve>>,
    effort: usize,
}

pub(super) async fn run<D: Disk>(
    disk: D,
    account: Account,
    plan: Plan,
    pauses: Rc<Pauses>,
) -> Result<Passed, StorageError> {
    let keys = KeyTable::new(plan.table_bytes, plan.first_dirty, plan.secret);
    let dirty = plan.first_dirty..plan.goal.until.max(plan.first_dirty);
    let sieve = Some(Box::new(Sieve::new(keys, plan.start, dirty, plan.goal.purge_before)));
    let account = &RefCell::new(account);
    let mut cleaning =
        Cleaning { disk: &disk, account, plan: &plan, pauses: &pauses, sieve, effort: 0 };

    for segment in plan.segments.iter().filter(|segment| segment.next > plan.first_dirty) {
        if segment.base < cleaning.sieve().end {
            cleaning.learn(*segment).await?;
        }
    }
    let cleaned = cleaning.sieve().end;
    let mut rest = &plan.segments[..plan.segments.partition_point(|it| it.base < cleaned)];
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take_while(|segment| {
            bytes += segment.size;
            bytes <= plan.goal.segment_bytes
        });
        let group = rest.split_off(..fitting.count().max(1)).expect("it was counted");
        if group.len() > 1 || cleaning.changes(group[0]).await? {
            let segment = cleaning.rewrite(group).await?;
            pauses.pause(Some(Replacement { segment, purged: cleaning.sieve().purged })).await;
        }
    }
    let has_new_tombstones = cleaning.sieve().has_new_tombstones;
    Ok(Passed { cleaned, purged: plan.goal.purge_before, has_new_tombstones })
}

impl<D: Disk> Cleaning<'_, D> {
    fn sieve(&mut self) -> &mut Sieve {
        self.sieve.as_mut().expect("the sieve is back after each batch")
    }

    /// Shows `visitor` a segment's batches from the one that holds `from`, until it breaks off.
    async fn read(
        &mut self,
        segment: Segment,
        from: Offset,
        mut visitor: impl AsyncFnMut(
            &mut Self,
            BatchHeader,
            BytesMut,
        ) -> Result<ControlFlow<()>, StorageError>,
    ) -> Result<ControlFlow<()>, StorageError> {
        let (disk, path) = (self.disk, self.plan.directory.segment(segment.name()));
        let file = segment::open(disk, &self.plan.directory, segment).await?;
        let scanner = Scanner::new(disk, &file, 0, segment.base).await?;
        let mut scanner = scanner.expecting(self.plan.epochs.clone());
        let (mut next, mut byte) = (segment.base, 0);
        while next < segment.next {
            let Some((header, batch)) = scanner.next_batch().await? else {
                return Err(unreadable(&path, next..segment.next, byte));
            };
            (next, byte) = (header.next_offset(), byte + header.size() as u64);
            if next > from && visitor(self, header, batch).await?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            let worked = std::mem::take(&mut self.sieve().effort) * codec_effort(&header);
            self.effort += worked.max(header.size());
            if self.effort >= STEP_EFFORT {
                self.effort = 0;
                self.pauses.pause(None).await;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Applies `work` to a batch: here if that is quick, otherwise on another thread.
    async fn apply<T: Send + 'static>(
        &mut self,
        header: &BatchHeader,
        batch: &mut BytesMut,
        work: Work<T>,
    ) -> Result<T, StorageError> {
        let quick_bytes = STEP_EFFORT / codec_effort(header);
        let mut result = Err(BatchError::InflatesPastLimit { limit_bytes: quick_bytes });
        if batch.len() <= quick_bytes {
            result = work(self.sieve(), batch, quick_bytes);
        }
        if let Err(BatchError::InflatesPastLimit { .. }) = result {
            let (mut sieve, moved) = (self.sieve.take(), std::mem::take(batch));
            let elsewhere = move || {
                // Validation has bounded what it inflates to.
                let result = work(sieve.as_mut().expect("it was here"), &moved, usize::MAX);
                (sieve, moved, result)
            };
            (self.sieve, *batch, result) = self.disk.compute(elsewhere).await;
        }
        result.map_err(|error| {
            let detail = format!("the batch at offset {}: {error}", header.base_offset());
            StorageError::damaged(&self.plan.directory.path, detail)
        })
    }

    async fn learn(&mut self, segment: Segment) -> Result<(), StorageError> {
        let learning =
            self.read(segment, self.plan.first_dirty, async |this, header, mut batch| {
                this.apply(&header, &mut batch, Sieve::learn).await?;
                Ok(break_if(header.next_offset() > this.sieve().end))
            });
        learning.await.map(drop)
    }

    /// Reading a segment twice costs less than writing it for nothing.
    async fn changes(&mut self, segment: Segment) -> Result<bool, StorageError> {
        let search = self.read(segment, segment.base, async |this, header, mut batch| {
            Ok(break_if(this.apply(&header, &mut batch, Sieve::changes).await?))
        });
        Ok(search.await?.is_break())
    }

    async fn rewrite(&mut self, group: &[Segment]) -> Result<Segment, StorageError> {
        let (disk, directory) = (self.disk, &self.plan.directory);
        let (first, last) = (group[0], group[group.len() - 1]);
        let name = Name { base: first.base, edition: self.plan.edition };
        let partial = directory.file(name, PARTIAL);
        let file = disk.create(&partial).await?;
        let mut writer = Writer::new(disk, self.account, file, Segment::empty(name, first.start));
        for segment in group {
            let copying = self.read(*segment, segment.base, async |this, header, mut batch| {
                let sifted = this.apply(&header, &mut batch, Sieve::sift).await?;
                let is_needed = this.plan.needed.binary_search(&header.base_offset()).is_ok();
                writer.push(sifted.unwrap_or_else(|| batch.to_vec()), is_needed).await?;
                Ok(ControlFlow::Continue(()))
            });
            copying.await.map(drop)?;
        }
        let (mut segment, index) = writer.finish().await?;
        assert_eq!(segment.next, last.next, "compaction keeps every offset");
        (segment.first_seen, segment.last_seen) = (first.first_seen, last.last_seen);
        segment::save_index(disk, directory, segment, index).await?;
        disk.rename(&partial, &directory.segment(name)).await?;
        Ok(segment)
    }
}

fn codec_effort(header: &BatchHeader) -> usize {
    if header.compression() == Some(Compression::None) { 1 } else { CODEC_EFFORT }
}

fn break_if(condition: bool) -> ControlFlow<()> {
    if condition { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
