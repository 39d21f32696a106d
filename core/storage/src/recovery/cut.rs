//! Removing the end of a log, in steps that a crash cannot leave half done.

use millrace_protocol::Offset;

use super::log::{Recovered, noting};
use super::{Overlay, recover, strays};
use crate::checkpoint::Checkpoint;
use crate::compaction::History;
use crate::contents::Contents;
use crate::disk::{block_ceiling, block_floor, read_tail, write_padded};
use crate::layout::LogDirectory;
use crate::scan::{Scanner, unreadable};
use crate::segment::{self, Segment};
use crate::{Disk, Index, LogState, StorageError};

/// Removes the batch that holds `offset` and all after it, from a log that is fully checkpointed.
/// A compacted segment is never appended to, so it goes whole.
pub(crate) async fn truncate<D: Disk, S: LogState>(
    disk: &D,
    directory: &LogDirectory,
    offset: Offset,
) -> Result<Recovered<S>, StorageError> {
    let mut recovered = recover::<D, S>(disk, directory, Overlay::default()).await?;
    let Recovered { checkpoint, state, .. } = &mut recovered;
    let contents = &mut checkpoint.contents;
    let target = contents.segment_of(offset);
    if offset >= target.next {
        return Ok(recovered);
    }

    contents.sealed.retain(|segment| segment.base < target.base);
    if target.edition > 0 || offset <= target.base {
        contents.active = Segment::empty(target.base.min(offset), contents.active.end());
        (contents.index, checkpoint.tail) = (Index::default(), Vec::new());
    } else {
        let shortened = shorten(disk, directory, contents, target, offset).await;
        checkpoint.tail = noting(disk, directory, shortened).await?;
    }
    let end = contents.active.next;
    contents.start = contents.start.min(end);
    contents.history.truncate(end);
    noting(disk, directory, contents.aborts.truncate(disk, directory, end).await).await?;
    // The journal may still hold what is cut here. Replayed, it would overwrite later appends.
    contents.generation += 1;
    state.truncate(end);
    checkpoint.state = state.encode();
    begin(disk, directory, checkpoint).await?;
    Ok(recovered)
}

/// Where an emptied log goes on.
#[derive(Debug)]
pub struct Restart<S> {
    pub base: Offset,
    /// What it will be filled with may lack the tombstones before this offset.
    pub purged: Offset,
    pub state: S,
}

/// Removes every batch from a log that is fully checkpointed.
pub(crate) async fn restart<D: Disk, S: LogState>(
    disk: &D,
    directory: &LogDirectory,
    Restart { base, purged, state }: Restart<S>,
) -> Result<Recovered<S>, StorageError> {
    let mut recovered = recover::<D, S>(disk, directory, Overlay::default()).await?;
    let checkpoint = &mut recovered.checkpoint;
    checkpoint.contents = Contents {
        generation: checkpoint.contents.generation + 1,
        history: History::purged_before(purged),
        ..Contents::empty(base)
    };
    (checkpoint.state, checkpoint.tail) = (state.encode(), Vec::new());
    begin(disk, directory, checkpoint).await?;
    Ok(Recovered { state, ..recovered })
}

/// Makes the part of `target` before `offset` the active segment, and returns its partial block.
async fn shorten<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    contents: &mut Contents,
    target: Segment,
    offset: Offset,
) -> Result<Vec<u8>, StorageError> {
    let path = directory.segment(target.base);
    let file = disk.open(&path).await?;
    if target != contents.active {
        contents.index = segment::load_index(disk, directory, target, &file).await?;
    }
    let entry = contents.index.entries_from(offset)[0];
    contents.index.truncate(entry.byte);
    contents.active = Segment {
        next: entry.offset,
        records_end: target.records_end.min(entry.offset),
        size: entry.byte,
        max_timestamp: entry.time_before,
        ..target
    };
    let mut scanner = Scanner::new(disk, &file, entry.byte, entry.offset).await?;
    while contents.active.next < offset {
        match scanner.next().await? {
            Some(header) if header.next_offset() <= offset => contents.push(&header),
            Some(_) => break,
            None => {
                let Segment { next, size, .. } = contents.active;
                return Err(unreadable(&path, next..target.next, size));
            }
        }
    }
    Ok(read_tail(disk, &file, contents.active.size).await?)
}

/// Condemns whatever lies past `checkpoint`, durably, and then removes it.
pub(crate) async fn begin<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    checkpoint: &mut Checkpoint,
) -> Result<(), StorageError> {
    checkpoint.cutting = true;
    checkpoint.save_next(disk, directory).await?;
    finish(disk, directory, checkpoint).await
}

pub(super) async fn finish<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    checkpoint: &mut Checkpoint,
) -> Result<(), StorageError> {
    let active = checkpoint.contents.active;
    for path in strays::find(disk, directory, &checkpoint.contents).await? {
        disk.remove(&path).await?;
    }
    let file = disk.create(&directory.segment(active.base)).await?;
    if disk.size(&file).await? > block_ceiling(active.size) {
        disk.truncate(&file, block_ceiling(active.size)).await?;
    }
    if !checkpoint.tail.is_empty() {
        write_padded(disk, &file, block_floor(active.size), &checkpoint.tail).await?;
    }
    disk.sync(&file).await?;
    disk.sync_directory(&directory.path).await?;

    // Both files get the result, so that falling back to either neither undoes nor repeats the cut.
    checkpoint.cutting = false;
    checkpoint.save_next(disk, directory).await?;
    checkpoint.save_next(disk, directory).await
}
