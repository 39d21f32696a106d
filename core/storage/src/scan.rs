//! Reading a segment's batches in order, believing nothing that is not checked.

use std::io;

use bytes::BytesMut;
use millrace_protocol::batch::{self, BatchHeader, HEADER_BYTES};
use millrace_protocol::{LeaderEpoch, Offset};

use crate::Disk;
use crate::disk::{PIECE, block_floor};

/// No request can carry a larger batch, so a larger length is damage and is not worth reading.
const MAX_BATCH_BYTES: usize = 128 << 20;

/// Checks the two fields that a batch's own checksum leaves out.
#[derive(Debug)]
pub(crate) struct Continuity {
    next: Offset,
    epoch: LeaderEpoch,
}

impl Continuity {
    pub(crate) fn starting_at(next: Offset) -> Self {
        Self { next, epoch: LeaderEpoch(i32::MIN) }
    }

    pub(crate) fn next(&self) -> Offset {
        self.next
    }

    /// The header of the batch that starts `data`, if it is whole, undamaged and the one expected.
    pub(crate) fn check(&mut self, data: &[u8]) -> Option<BatchHeader> {
        let header = *batch::verify(data).ok()?;
        if header.base_offset() != self.next || header.leader_epoch() < self.epoch {
            return None;
        }
        (self.next, self.epoch) = (header.next_offset(), header.leader_epoch());
        Some(header)
    }
}

/// Walks a segment file from a batch boundary.
pub(crate) struct Scanner<'a, D: Disk> {
    disk: &'a D,
    file: &'a D::File,
    file_size: u64,
    /// The file's bytes from `byte` on, as far as they have been read.
    window: BytesMut,
    byte: u64,
    continuity: Continuity,
}

impl<'a, D: Disk> Scanner<'a, D> {
    pub(crate) async fn new(
        disk: &'a D,
        file: &'a D::File,
        byte: u64,
        offset: Offset,
    ) -> io::Result<Self> {
        let (file_size, continuity) = (disk.size(file).await?, Continuity::starting_at(offset));
        Ok(Self { disk, file, file_size, window: BytesMut::new(), byte, continuity })
    }

    /// The next batch's header, or `None` where valid batches end.
    pub(crate) async fn next(&mut self) -> io::Result<Option<BatchHeader>> {
        Ok(self.next_batch().await?.map(|(header, _)| header))
    }

    pub(crate) async fn next_batch(&mut self) -> io::Result<Option<(BatchHeader, BytesMut)>> {
        self.fill(HEADER_BYTES).await?;
        let Some(size) = BatchHeader::view(&self.window).map(BatchHeader::size) else {
            return Ok(None);
        };
        if size > MAX_BATCH_BYTES {
            return Ok(None);
        }
        self.fill(size).await?;
        Ok(self.continuity.check(&self.window).map(|header| (header, self.take(size))))
    }

    /// The bytes that were read where valid batches ended.
    pub(crate) fn refused(&self) -> &[u8] {
        &self.window
    }

    /// Whether only padding follows the valid batches.
    pub(crate) async fn rest_is_zeros(mut self) -> io::Result<bool> {
        loop {
            self.fill(1).await?;
            if self.window.is_empty() || self.window.iter().any(|&byte| byte != 0) {
                return Ok(self.window.is_empty());
            }
            self.take(self.window.len());
        }
    }

    fn take(&mut self, bytes: usize) -> BytesMut {
        self.byte += bytes as u64;
        self.window.split_to(bytes)
    }

    async fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.window.len() < wanted {
            let from = self.byte + self.window.len() as u64;
            if from >= self.file_size {
                break;
            }
            let at = block_floor(from);
            let length = crate::disk::block_ceiling(self.file_size - at).min(PIECE as u64);
            let data = self.disk.read(self.file, at, length as usize).await?;
            match data.get((from - at) as usize..) {
                Some(fresh) if !fresh.is_empty() => self.window.extend_from_slice(fresh),
                _ => break,
            }
        }
        Ok(())
    }
}
