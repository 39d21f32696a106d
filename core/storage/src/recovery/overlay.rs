//! One log's bytes from the journals, and writing them into its segments.

use std::collections::BTreeSet;
use std::path::Path;

use bytes::Bytes;
use millrace_protocol::Offset;

use super::gaps::Doubt;
use crate::checkpoint::Checkpoint;
use crate::disk::{PIECE, block_floor, write_padded};
use crate::journal::format::RecordHeader;
use crate::layout::LogDirectory;
use crate::scan::read_stored;
use crate::{BLOCK, Disk, StorageError};

/// Bytes that belong at a place in a segment file.
#[derive(Debug)]
struct Patch {
    segment: Offset,
    byte: u64,
    data: Bytes,
}

/// Where a checkpoint ends. The default is that of a log that has never held a record.
#[derive(Debug, Default)]
pub(crate) struct Basis {
    generation: u64,
    segment: Offset,
    size: u64,
    tail: Bytes,
}

impl Basis {
    pub(crate) fn of(Checkpoint { contents, tail, .. }: &Checkpoint) -> Self {
        let (generation, active) = (contents.generation, contents.active);
        Self {
            generation,
            segment: active.base,
            size: active.size,
            tail: Bytes::copy_from_slice(tail),
        }
    }
}

/// The journal records of a log's newest generation. Within a generation a place only ever gets
/// one value, so their order does not matter.
#[derive(Debug, Default)]
pub(crate) struct Overlay {
    pub generation: u64,
    /// Records before this offset were acknowledged.
    pub durable: Offset,
    /// Set if the journals may have lost some of its records.
    pub doubt: Option<Doubt>,
    /// The journals are about to be retired, so even a damaged log must take what it can.
    pub is_last_copy: bool,
    patches: Vec<Patch>,
}

impl Overlay {
    pub(crate) fn add(&mut self, header: &RecordHeader, payload: &[u8]) {
        self.add_shared(header, Bytes::copy_from_slice(payload));
    }

    pub(super) fn add_shared(&mut self, header: &RecordHeader, payload: Bytes) {
        let generation = header.generation.get();
        if generation > self.generation {
            *self = Self { generation, ..Self::default() };
        }
        if generation == self.generation {
            self.durable = self.durable.max(Offset(header.durable.get()));
            self.push(Offset(header.segment.get()), header.byte.get().into(), payload);
        }
    }

    fn push(&mut self, segment: Offset, byte: u64, data: Bytes) {
        self.patches.extend((!data.is_empty()).then_some(Patch { segment, byte, data }));
    }

    /// Joins the patches that follow each other, so that they are written together.
    fn joined(self) -> Self {
        let is_next =
            |a: &Patch, b: &Patch| (a.segment, a.byte + a.data.len() as u64) == (b.segment, b.byte);
        let join = |run: &[Patch]| {
            let pieces = Vec::from_iter(run.iter().map(|patch| &patch.data[..]));
            Patch { data: pieces.concat().into(), ..run[0] }
        };
        Self { patches: self.patches.chunk_by(is_next).map(join).collect(), ..self }
    }

    /// Keeps what lies past the checkpoint, preceded by the checkpoint's own partial block.
    pub(crate) fn after(self, basis: &Basis) -> Self {
        let mut kept = Self { generation: basis.generation, ..Self::default() };
        kept.push(basis.segment, block_floor(basis.size), basis.tail.clone());
        if self.generation >= basis.generation {
            kept.durable = self.durable;
            for Patch { segment, byte, data } in self.patches {
                let covered =
                    if segment == basis.segment { basis.size.saturating_sub(byte) } else { 0 };
                if segment >= basis.segment && covered < data.len() as u64 {
                    kept.push(segment, byte + covered, data.slice(covered as usize..));
                }
            }
        }
        kept.joined()
    }

    /// The segments that it writes to, each once.
    pub(super) fn segments(&self) -> impl Iterator<Item = Offset> + use<> {
        BTreeSet::from_iter(self.patches.iter().map(|patch| patch.segment)).into_iter()
    }

    /// Like [`Overlay::apply`] for a log that is noted as damaged, but durable, and it goes around
    /// the blocks that cannot be read.
    pub(crate) async fn rescue<D: Disk>(
        &self,
        disk: &D,
        directory: &LogDirectory,
        overwrite: bool,
    ) -> Result<(), StorageError> {
        match self.write(disk, directory, overwrite, true).await {
            // The journal is contradicted, and so may be outdated.
            Err(StorageError::Damaged { .. }) => {}
            result => result?,
        }
        for segment in self.segments() {
            disk.sync(&disk.create(&directory.segment(segment)).await?).await?;
        }
        Ok(disk.sync_directory(&directory.path).await?)
    }

    /// Writes the patches, unsynced. Unless `overwrite` is set they may only fill blanks.
    pub(crate) async fn apply<D: Disk>(
        &self,
        disk: &D,
        directory: &LogDirectory,
        overwrite: bool,
    ) -> Result<(), StorageError> {
        self.write(disk, directory, overwrite, false).await
    }

    async fn write<D: Disk>(
        &self,
        disk: &D,
        directory: &LogDirectory,
        overwrite: bool,
        skips_faults: bool,
    ) -> Result<(), StorageError> {
        let is_skipped = |error: &StorageError| {
            skips_faults && matches!(error, StorageError::Io(_)) && error.is_damage()
        };
        for patch in &self.patches {
            let path = directory.segment(patch.segment);
            let file = disk.create(&path).await?;
            let place = async |byte, data| place(disk, &file, &path, byte, data, overwrite).await;
            for (byte, piece) in split(patch.byte, &patch.data, PIECE) {
                match place(byte, piece).await {
                    Err(error) if is_skipped(&error) => {}
                    result => {
                        result?;
                        continue;
                    }
                }
                for (byte, block) in split(byte, piece, BLOCK) {
                    place(byte, block)
                        .await
                        .or_else(|it| is_skipped(&it).then_some(()).ok_or(it))?;
                }
            }
        }
        Ok(())
    }
}

/// Cuts bytes that begin at `byte` into parts that span at most `most` bytes of whole blocks.
fn split(mut byte: u64, mut rest: &[u8], most: usize) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let length = rest.len().min(most - byte as usize % BLOCK);
        let part = rest.split_off(..length).filter(|part| !part.is_empty())?;
        byte += length as u64;
        Some((byte - length as u64, part))
    })
}

async fn place<D: Disk>(
    disk: &D,
    file: &D::File,
    path: &Path,
    byte: u64,
    piece: &[u8],
    overwrite: bool,
) -> Result<(), StorageError> {
    let at = block_floor(byte);
    let skip = (byte - at) as usize;
    let length = (skip + piece.len()).next_multiple_of(BLOCK);
    let mut blocks = read_stored(disk, file, at, length).await?.to_vec();
    let stored = blocks.len();
    blocks.resize(length, 0);
    let old = &mut blocks[skip..skip + piece.len()];
    if !overwrite && old.iter().zip(piece).any(|(old, new)| *old != 0 && old != new) {
        let detail = "its checkpoints are lost, and it contradicts the journal";
        return Err(StorageError::damaged(path, detail));
    }
    // Blocks that are right are left alone: they may also hold acknowledged bytes that bypassed the
    // journal, and a second crash could tear them.
    let wrong = |at: &usize| skip + at >= stored || old[*at] != piece[*at];
    let stored_bytes = stored.saturating_sub(skip).min(piece.len());
    let pairs = old[..stored_bytes].chunks(BLOCK).zip(piece.chunks(BLOCK));
    let right: usize = pairs.take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum();
    let Some(first) = (right..piece.len()).find(wrong) else { return Ok(()) };
    let last = (0..piece.len()).rfind(wrong).unwrap_or(first);
    old.copy_from_slice(piece);
    let from = block_floor((skip + first) as u64);
    let changed = from as usize..(skip + last + 1).next_multiple_of(BLOCK);
    Ok(write_padded(disk, file, at + from, &blocks[changed]).await?)
}

/// Cached bytes of one segment that no checkpoint covers, and where they begin.
pub(crate) struct Stranded {
    pub segment: Offset,
    pub byte: u64,
    pub data: Vec<Bytes>,
}

/// Like [`Overlay::rescue`], for a log that is open. It copies one piece at a time.
pub(crate) async fn rescue_stranded<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    stranded: Vec<Stranded>,
) -> Result<(), StorageError> {
    for Stranded { segment, mut byte, data } in stranded {
        let mut pieces = data.iter().flat_map(|data| data.chunks(PIECE)).peekable();
        while pieces.peek().is_some() {
            let (mut overlay, until) = (Overlay::default(), byte + PIECE as u64);
            while let Some(piece) = pieces.next_if(|_| byte < until) {
                overlay.push(segment, byte, Bytes::copy_from_slice(piece));
                byte += piece.len() as u64;
            }
            overlay.joined().rescue(disk, directory, true).await?;
        }
    }
    Ok(())
}
