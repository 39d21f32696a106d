//! Writing a compacted segment, whose offsets are as consecutive as any other's.

use std::cell::RefCell;
use std::io;

use bytes::{Buf, BytesMut};
use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchHeader, MAX_SPAN};
use millrace_space::{Account, Amount, Claim};

use crate::disk::{PIECE, block_ceiling, write_padded};
use crate::segment::Segment;
use crate::{Disk, Index};

/// The last batch, which may yet take over the offsets of removed ones.
struct Held {
    batch: Vec<u8>,
    header: BatchHeader,
    next: Offset,
    is_exact: bool,
}

pub(super) struct Writer<'a, D: Disk> {
    disk: &'a D,
    account: &'a RefCell<Account>,
    file: D::File,
    segment: Segment,
    index: Index,
    held: Option<Held>,
    unwritten: BytesMut,
    written: u64,
}

impl<'a, D: Disk> Writer<'a, D> {
    pub(super) fn new(
        disk: &'a D,
        account: &'a RefCell<Account>,
        file: D::File,
        segment: Segment,
    ) -> Self {
        let (index, held, unwritten, written) = Default::default();
        Self { disk, account, file, segment, index, held, unwritten, written }
    }

    /// Adds the next batch. An exact one keeps its header, even without records, and is not stretched.
    pub(super) async fn push(&mut self, mut batch: Vec<u8>, is_exact: bool) -> io::Result<()> {
        let header = *BatchHeader::view(&batch).expect("it is a whole batch");
        let (epoch, next) = (header.leader_epoch(), header.next_offset());
        if header.record_count() == 0 && !is_exact {
            // Each epoch keeps its first offset, so that copies of the log agree on its history.
            if let Some(held) = &mut self.held
                && !held.is_exact
                && held.header.leader_epoch() == epoch
                && next.0 - held.header.base_offset().0 <= MAX_SPAN
            {
                held.next = next;
                return Ok(());
            }
            batch = batch::blank(header.base_offset()..next, epoch);
        }
        self.release().await?;
        self.held = Some(Held { batch, header, next, is_exact });
        Ok(())
    }

    async fn release(&mut self) -> io::Result<()> {
        let Some(Held { mut batch, header, next, .. }) = self.held.take() else { return Ok(()) };
        if next != header.next_offset() {
            batch::stretch(&mut batch, next);
        }
        self.segment.push(BatchHeader::view(&batch).expect("it is whole"), &mut self.index);
        for piece in batch.chunks(PIECE) {
            self.unwritten.extend_from_slice(piece);
            if self.unwritten.len() >= PIECE {
                self.write(PIECE).await?;
            }
        }
        Ok(())
    }

    /// Space is claimed as it is used, since most copies are far smaller than their originals.
    async fn write(&mut self, bytes: usize) -> io::Result<()> {
        let (need, mut debt) = (Amount::of_bytes(block_ceiling(bytes as u64)), Amount::NONE);
        if !self.account.borrow_mut().admits(need, Claim::Compact) {
            let message = "the disk has no space for the compacted copy of a segment";
            return Err(io::Error::new(io::ErrorKind::StorageFull, message));
        }
        self.account.borrow_mut().revise(&mut debt, need);
        write_padded(self.disk, &self.file, self.written, &self.unwritten[..bytes]).await?;
        self.account.borrow_mut().revise(&mut debt, Amount::NONE);
        self.unwritten.advance(bytes);
        self.written += bytes as u64;
        Ok(())
    }

    /// Writes the rest, and syncs.
    pub(super) async fn finish(mut self) -> io::Result<(Segment, Index)> {
        self.release().await?;
        if !self.unwritten.is_empty() {
            self.write(self.unwritten.len()).await?;
        }
        self.disk.sync(&self.file).await?;
        Ok((self.segment, self.index))
    }
}
