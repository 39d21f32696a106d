//! Reading a segment's batches in order, believing nothing that is not checked.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::{Bytes, BytesMut};
use millrace_protocol::batch::{self, BatchHeader, HEADER_BYTES};
use millrace_protocol::{LeaderEpoch, Offset};

use crate::disk::{BLOCK, PIECE, block_ceiling, block_floor};
use crate::{Disk, StorageError};

/// No request can carry a larger batch, so a larger length is damage and is not worth reading.
pub(crate) const MAX_BATCH_BYTES: usize = 128 << 20;

/// The first offset of each leader epoch, in order. Empty where the history is not known.
pub(crate) type EpochStarts = Vec<(LeaderEpoch, Offset)>;

/// The first of `offsets`, which reach to the segment's end, should begin at `byte`.
pub(crate) fn unreadable(path: &Path, offsets: Range<Offset>, byte: u64) -> StorageError {
    let Range { start, end } = offsets;
    let detail = format!(
        "no valid batch at offset {start}, byte {byte}; offsets {start} up to {end} are in doubt"
    );
    StorageError::damaged(path, detail)
}

/// Reads from a segment that is open. Short of memory, what fails here is the medium.
pub(crate) async fn read_stored<D: Disk>(
    disk: &D,
    file: &D::File,
    at: u64,
    length: usize,
) -> io::Result<Bytes> {
    use io::ErrorKind::{Interrupted, InvalidData, OutOfMemory, WouldBlock};
    disk.read(file, at, length).await.map_err(|error| match error.kind() {
        OutOfMemory | WouldBlock | Interrupted => error,
        _ => io::Error::new(InvalidData, format!("{error} (from byte {at} on)")),
    })
}

/// A whole file, with zeros for the blocks that the medium cannot read, and where those are.
pub(crate) async fn read_around_faults<D: Disk>(
    disk: &D,
    file: &D::File,
) -> io::Result<(Bytes, Vec<u64>)> {
    let is_fault = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
    let size = block_ceiling(disk.size(file).await?);
    if size == 0 {
        return Ok(Default::default());
    }
    match read_stored(disk, file, 0, size as usize).await {
        Err(error) if is_fault(&error) => {}
        result => return Ok((result?, Vec::new())),
    }
    let (mut data, mut faults) = (Vec::new(), Vec::new());
    for at in (0..size).step_by(BLOCK) {
        match read_stored(disk, file, at, BLOCK).await {
            Err(error) if is_fault(&error) => {
                data.resize(data.len() + BLOCK, 0);
                faults.push(at);
            }
            result => data.extend_from_slice(&result?),
        }
    }
    Ok((data.into(), faults))
}

/// Checks the two fields that a batch's own checksum leaves out.
#[derive(Debug)]
pub(crate) struct Continuity {
    next: Offset,
    epoch: LeaderEpoch,
    history: EpochStarts,
}

impl Continuity {
    pub(crate) fn starting_at(next: Offset) -> Self {
        Self { next, epoch: LeaderEpoch(i32::MIN), history: Vec::new() }
    }

    /// Without the history, only an epoch that falls is caught.
    pub(crate) fn expecting(self, history: EpochStarts) -> Self {
        Self { history, ..self }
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
        let begun = self.history.partition_point(|(_, start)| *start <= self.next);
        if self.history[..begun].last().is_some_and(|(epoch, _)| *epoch != header.leader_epoch()) {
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
    /// The latest read, and where it began.
    last: (u64, Bytes),
}

impl<'a, D: Disk> Scanner<'a, D> {
    pub(crate) async fn new(
        disk: &'a D,
        file: &'a D::File,
        byte: u64,
        offset: Offset,
    ) -> io::Result<Self> {
        let (file_size, continuity) = (disk.size(file).await?, Continuity::starting_at(offset));
        let (window, last) = Default::default();
        Ok(Self { disk, file, file_size, window, byte, continuity, last })
    }

    pub(crate) fn expecting(self, history: EpochStarts) -> Self {
        Self { continuity: self.continuity.expecting(history), ..self }
    }

    /// Whether the next batch has been read already.
    pub(crate) fn holds_batch(&self) -> bool {
        BatchHeader::view(&self.window).is_some_and(|header| header.size() <= self.window.len())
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

    /// The partial last block of the batches so far, if the latest read holds it.
    pub(crate) fn tail(&self) -> Option<Vec<u8>> {
        let (at, data) = &self.last;
        let from = block_floor(self.byte).checked_sub(*at)?;
        data.get(from as usize..(self.byte - at) as usize).map(<[u8]>::to_vec)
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
            let length = block_ceiling(self.file_size - at).min(PIECE as u64);
            let data = read_stored(self.disk, self.file, at, length as usize).await?;
            match data.get((from - at) as usize..) {
                Some(fresh) if !fresh.is_empty() => self.window.extend_from_slice(fresh),
                _ => break,
            }
            self.last = (at, data);
        }
        Ok(())
    }
}
