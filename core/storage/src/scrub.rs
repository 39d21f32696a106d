//! Reading a piece of a log only to see that it can still be read.

use millrace_protocol::Offset;
use serde::{Deserialize, Serialize};

use crate::aborts::Spilled;
use crate::checkpoint::Checkpoint;
use crate::contents::Contents;
use crate::layout::{LogDirectory, Name};
use crate::scan::{EpochStarts, Scanner, read_around_faults, unreadable};
use crate::segment::{self, Segment};
use crate::{Disk, StorageError, roster};

/// How far a log's scrubbing has come. Checkpoints save it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// When the last pass ended, by the broker's clock.
    pub finished: Option<i64>,
    /// Set during a pass.
    pub cursor: Option<Cursor>,
}

/// The start of a batch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub next: Offset,
    pub byte: u64,
    /// The byte means nothing once the log is cut or the segment compacted.
    pub generation: u64,
    pub edition: u64,
    /// Where the pass ends. Without it, a log that grows quickly would never give up its turn.
    pub until: Offset,
}

impl Progress {
    /// Where to go on, and in which segment.
    pub(crate) fn resume(&self, contents: &Contents) -> (Cursor, Segment) {
        let segment = contents.segment_of(self.cursor.map_or(contents.base(), |it| it.next));
        let Name { base, edition } = segment.name();
        let (generation, until) =
            (contents.generation, self.cursor.map_or(contents.active.next, |it| it.until));
        let kept = self.cursor.filter(|cursor| {
            (cursor.generation, cursor.edition) == (generation, edition) && cursor.next > base
        });
        (kept.unwrap_or(Cursor { next: base, byte: 0, generation, edition, until }), segment)
    }
}

pub(crate) struct Check {
    pub directory: LogDirectory,
    pub segment: Segment,
    /// How much of the segment is on disk for good.
    pub size: u64,
    pub has_index: bool,
    pub checks_checkpoints: bool,
    pub cursor: Cursor,
    pub epochs: EpochStarts,
    /// The files of aborts that end in the rest of the segment. Each is read with its last marker.
    pub aborts: Vec<Spilled>,
}

#[derive(Debug)]
pub(crate) struct Checked {
    pub cursor: Cursor,
    pub bytes: u64,
    pub lacks_checkpoint: bool,
}

impl Check {
    /// Reads one piece, or one batch if that is larger. The file is opened afresh, since one that
    /// is held open can still be read after it has been deleted.
    pub(crate) async fn run<D: Disk>(self, disk: &D) -> Result<Checked, StorageError> {
        let Self { directory, segment, size, mut cursor, .. } = self;
        let (path, from) = (directory.segment(segment.name()), cursor.byte);
        let file = segment::open(disk, &directory, segment).await?;
        let scanner = Scanner::new(disk, &file, cursor.byte, cursor.next).await?;
        let mut scanner = scanner.expecting(self.epochs);
        while cursor.byte < size && (cursor.byte == from || scanner.holds_batch()) {
            let header = scanner.next().await?;
            let header =
                header.ok_or_else(|| unreadable(&path, cursor.next..segment.next, cursor.byte))?;
            (cursor.next, cursor.byte) = (header.next_offset(), cursor.byte + header.size() as u64);
        }
        for file in self.aborts.iter().take_while(|file| file.last < cursor.next) {
            file.read(disk, &directory).await?;
        }
        if cursor.byte >= size && self.has_index {
            segment::load_index(disk, &directory, segment, &file).await?;
        }
        let mut lacks_checkpoint = false;
        for slot in (0..2).filter(|_| self.checks_checkpoints) {
            let path = directory.checkpoint(slot);
            let data = match roster::if_found(disk.open(&path).await)? {
                Some(file) => read_around_faults(disk, &file).await?.0,
                None => Default::default(),
            };
            lacks_checkpoint |= Checkpoint::decode(&data, &directory, slot)?.is_none();
        }
        Ok(Checked { cursor, bytes: cursor.byte - from, lacks_checkpoint })
    }
}
