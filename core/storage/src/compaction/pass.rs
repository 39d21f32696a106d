//! One pass over a log's sealed segments.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use bytes::BytesMut;
use millrace_protocol::Offset;
use millrace_protocol::batch::{BatchError, BatchHeader, Compression};
use millrace_space::Account;

use super::aborted::AbortWindow;
use super::keys::KeyTable;
use super::markers::Markers;
use super::sieve::Sieve;
use super::writer::Writer;
use super::{Passed, Pauses, Plan, Replacement};
use crate::disk::PIECE;
use crate::layout::{Name, PARTIAL};
use crate::scan::{Scanner, unreadable};
use crate::segment::{self, Segment};
use crate::{Disk, StorageError};

/// The work of one step, in bytes of plain records. It takes well under a millisecond.
const STEP_EFFORT: usize = PIECE / 2;
/// Compressing takes up to this many times as long as copying.
const CODEC_EFFORT: usize = 8;

type Work<T> = fn(&mut Sieve, &[u8], usize) -> Result<T, BatchError>;

/// What becomes of a batch.
enum Verdict {
    Stays,
    Becomes(Vec<u8>),
    /// Each of its records is judged by its key.
    Sifted,
}

struct Cleaning<'a, D> {
    disk: &'a D,
    account: &'a RefCell<Account>,
    plan: &'a Plan,
    pauses: &'a Pauses,
    /// Absent while another thread has it.
    sieve: Option<Box<Sieve>>,
    aborted: AbortWindow,
    markers: Markers,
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
    let mut cleaning = Cleaning {
        disk: &disk,
        account: &RefCell::new(account),
        plan: &plan,
        pauses: &pauses,
        sieve: Some(Box::new(Sieve::new(keys, plan.start, dirty, plan.goal.purge.before))),
        aborted: AbortWindow::default(),
        markers: Markers::default(),
        effort: 0,
    };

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
            let purged = cleaning.markers.purged.max(cleaning.sieve().purged);
            pauses.pause(Some(Replacement { segment, purged })).await;
        }
    }
    let has_new_tombstones = cleaning.sieve().has_new_tombstones;
    let horizon = cleaning.markers.has_newly_spent.then_some(plan.goal.horizon);
    Ok(Passed { cleaned, purged: plan.goal.purge, has_new_tombstones, horizon })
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
                if !header.is_control() && !this.is_aborted(&header).await? {
                    this.apply(&header, &mut batch, Sieve::learn).await?;
                }
                Ok(break_if(header.next_offset() > this.sieve().end))
            });
        learning.await.map(drop)
    }

    async fn is_aborted(&mut self, header: &BatchHeader) -> Result<bool, StorageError> {
        self.aborted.holds(self.disk, self.plan, header).await
    }

    async fn judge(&mut self, header: &BatchHeader, batch: &[u8]) -> Result<Verdict, StorageError> {
        Ok(if header.base_offset() >= self.sieve().end {
            Verdict::Stays
        } else if header.is_control() {
            self.markers.sift(self.plan, header, batch).map_or(Verdict::Stays, Verdict::Becomes)
        } else if self.is_aborted(header).await? {
            Verdict::Becomes(header.emptied())
        } else if header.is_transactional() && !self.is_kept(header) {
            // Its producer no longer needs it. Without a rewrite it would hold its marker for ever.
            Verdict::Becomes(batch.to_vec())
        } else {
            Verdict::Sifted
        })
    }

    /// Whether a batch that has come to this header keeps its place in the log.
    fn is_kept(&self, header: &BatchHeader) -> bool {
        header.record_count() > 0 || self.plan.needs(header)
    }

    /// Reading a segment twice costs less than writing it for nothing.
    async fn changes(&mut self, segment: Segment) -> Result<bool, StorageError> {
        let before = self.markers.clone();
        let search = self.read(segment, segment.base, async |this, header, mut batch| {
            let changes = match this.judge(&header, &batch).await? {
                Verdict::Stays => false,
                Verdict::Becomes(_) => true,
                Verdict::Sifted => this.apply(&header, &mut batch, Sieve::changes).await?,
            };
            this.markers.note_batch(&header, true);
            Ok(break_if(changes))
        });
        let changes = search.await?.is_break();
        if changes {
            self.markers = before;
        }
        Ok(changes)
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
                let left = match this.judge(&header, &batch).await? {
                    Verdict::Stays => None,
                    Verdict::Becomes(left) => Some(left),
                    Verdict::Sifted => this.apply(&header, &mut batch, Sieve::sift).await?,
                };
                let left = left.unwrap_or_else(|| batch.to_vec());
                let header = BatchHeader::view(&left).expect("it is a whole batch");
                let is_kept = this.is_kept(header);
                this.markers.note_batch(header, is_kept);
                // Readers match a transaction's records and its marker by their producer.
                let is_bound = header.is_transactional() || header.is_control();
                let is_exact = this.plan.needs(header) || (is_kept && is_bound);
                writer.push(left, is_exact).await?;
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
