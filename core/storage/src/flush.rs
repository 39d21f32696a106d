//! Writing a log's cached bytes to its segments.
//!
//! A plain flush writes whole blocks only. A partial block is written when its segment is sealed,
//! after which it never changes, or together with a checkpoint, which keeps a copy of it.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};
use millrace_protocol::Offset;

use crate::aborts::{Spill, Spilled};
use crate::checkpoint::{self, Checkpoint};
use crate::disk::{BLOCK, PIECE, block_floor, read_tail, remove_if_present};
use crate::layout::{ABORTS, LogDirectory, Name};
use crate::scan::read_stored;
use crate::segment::{self, MISSING, Segment};
use crate::{Disk, Index, StorageError, roster};

/// Writes in flight for one flush: enough to fill a buffer while another is being written.
const WRITE_DEPTH: usize = 2;
const SHORTENED: &str = "it was shortened while in use";

/// The bytes for one segment.
pub(crate) struct Part<F> {
    pub segment: Segment,
    pub file: Option<F>,
    /// Where `data` goes in the file.
    pub byte: u64,
    pub data: Vec<Bytes>,
    /// What precedes `data` in its first block, if the cache still has that. It saves a read.
    pub lead: Vec<Bytes>,
}

pub(crate) struct Flush<F> {
    pub directory: LogDirectory,
    /// The checkpoint to start the directory with, if there is no directory yet.
    pub first: Option<Checkpoint>,
    pub sealed: Vec<(Part<F>, Index)>,
    pub active: Part<F>,
    pub sync: bool,
    /// Saved last, once its `tail` has been filled in.
    pub checkpoint: Option<Checkpoint>,
    /// Segments that the checkpoint no longer lists.
    pub obsolete: Vec<Name>,
    /// Files of aborts that the checkpoint is the first to list, and those that it no longer does.
    pub spills: Vec<Spill>,
    pub passed: Vec<Name>,
    /// The checkpoint deletes records, which falling back to the other file must not bring back.
    pub moves_start: bool,
}

/// What the newest checkpoint on disk says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Saved {
    pub sequence: u64,
    pub start: Offset,
    /// The segments before this offset are sealed, and replay leaves them alone.
    pub sealed_end: Offset,
}

impl From<&Checkpoint> for Saved {
    fn from(Checkpoint { sequence, contents, .. }: &Checkpoint) -> Self {
        Self { sequence: *sequence, start: contents.start, sealed_end: contents.active.base }
    }
}

/// What a flush achieved.
#[derive(Debug)]
pub(crate) struct Flushed<F> {
    pub written: u64,
    pub synced: bool,
    pub saved: Option<Saved>,
    /// Their files may go now.
    pub obsolete: Vec<Name>,
    pub spilled: Vec<Spilled>,
    pub sealed: usize,
    pub active: (Offset, F),
}

impl<F: Clone> Flush<F> {
    pub(crate) async fn run<D: Disk<File = F>>(self, disk: &D) -> Result<Flushed<F>, StorageError> {
        let directory = &self.directory;
        // A checkpoint precedes every segment, so that segments without one show that it was lost.
        if let Some(first) = self.first {
            checkpoint::open_slots(disk, directory).await?;
            first.save(disk, directory).await?;
        }

        let sealed = self.sealed.len();
        for (part, index) in self.sealed {
            let segment = part.segment;
            let (file, _) = part.write(disk, directory).await?;
            disk.sync(&file).await?;
            segment::save_index(disk, directory, segment, index).await?;
        }

        let base = self.active.segment.base;
        let written = self.active.segment.start + self.active.byte + self.active.length() as u64;
        let is_unchanged = self.active.length() == 0;
        let (file, mut tail) = self.active.write(disk, directory).await?;
        if self.sync {
            disk.sync(&file).await?;
        }
        let (obsolete, mut saved) = (self.obsolete, None);
        if let Some(checkpoint) = self.checkpoint {
            assert!(self.sync && checkpoint.contents.active.end() == written);
            if is_unchanged {
                tail = read_tail(disk, &file, checkpoint.contents.active.size).await?;
            }
            let mut checkpoint = Checkpoint { tail, ..checkpoint };
            for spill in &self.spills {
                spill.write(disk, directory).await?;
            }
            // What it adds must be durable first, and neither file may go on listing what it drops.
            if !obsolete.is_empty() || !self.spills.is_empty() {
                disk.sync_directory(&directory.path).await?;
            }
            checkpoint.save(disk, directory).await?;
            if !obsolete.is_empty() || !self.passed.is_empty() || self.moves_start {
                checkpoint.save_next(disk, directory).await?;
            }
            for name in self.passed {
                remove_if_present(disk, &directory.file(name, ABORTS)).await?;
            }
            saved = Some(Saved::from(&checkpoint));
        }
        let (spilled, active) = (self.spills.iter().map(|it| it.file).collect(), (base, file));
        Ok(Flushed { written, synced: self.sync, saved, obsolete, spilled, sealed, active })
    }
}

impl<F: Clone> Part<F> {
    fn length(&self) -> usize {
        self.data.iter().map(Bytes::len).sum()
    }

    /// An open file takes writes even after it has been deleted, and a write past its end hides
    /// that it was shortened. No checkpoint may let the journal go on the strength of either.
    async fn open<D: Disk<File = F>>(
        &self,
        disk: &D,
        directory: &LogDirectory,
    ) -> Result<F, StorageError> {
        let path = directory.segment(self.segment.base);
        let damage = |problem| segment::incomplete(directory, self.segment, problem);
        let (file, size) = match &self.file {
            Some(file) => {
                let size = roster::if_found(disk.size_at(&path).await)?;
                (file.clone(), size.ok_or_else(|| damage(MISSING))?)
            }
            None if self.byte > 0 => {
                let file = segment::open(disk, directory, self.segment).await?;
                let size = disk.size(&file).await?;
                (file, size)
            }
            None => {
                let file = disk.create(&path).await?;
                disk.sync_directory(&directory.path).await?;
                (file, 0)
            }
        };
        if size < self.byte { Err(damage(SHORTENED)) } else { Ok(file) }
    }

    /// Returns the file and the bytes of its partial last block.
    async fn write<D: Disk<File = F>>(
        self,
        disk: &D,
        directory: &LogDirectory,
    ) -> Result<(F, Vec<u8>), StorageError> {
        let (file, mut left) = (self.open(disk, directory).await?, self.length());
        let mut tail = Vec::new();
        if left == 0 {
            return Ok((file, tail));
        }

        let mut source = VecDeque::from(self.data);
        let mut at = block_floor(self.byte);
        let kept = (self.byte - at) as usize;
        if kept > 0 && self.lead.is_empty() {
            let block = read_stored(disk, &file, at, BLOCK).await?;
            if block.len() < kept {
                return Err(segment::incomplete(directory, self.segment, SHORTENED));
            }
            source.push_front(block.slice(..kept));
        }
        self.lead.into_iter().rev().for_each(|piece| source.push_front(piece));
        left += kept;

        let pieces = std::iter::from_fn(|| {
            let length = left.min(PIECE);
            if length == 0 {
                return None;
            }
            let mut buffer = disk.buffer(length.next_multiple_of(BLOCK));
            let (filled, padding) = buffer.as_mut().split_at_mut(length);
            take_into(&mut source, filled);
            padding.fill(0);
            tail = filled[length - length % BLOCK..].to_vec();
            let write = disk.write(&file, at, buffer);
            left -= length;
            at += length as u64;
            Some(write)
        });
        stream::iter(pieces).buffer_unordered(WRITE_DEPTH).try_collect::<()>().await?;
        Ok((file, tail))
    }
}

fn take_into(source: &mut VecDeque<Bytes>, mut target: &mut [u8]) {
    while !target.is_empty() {
        let front = source.front_mut().expect("the source is as long as was counted");
        let filled = target.split_off_mut(..front.len().min(target.len())).expect("it fits");
        front.copy_to_slice(filled);
        if !front.has_remaining() {
            source.pop_front();
        }
    }
}
