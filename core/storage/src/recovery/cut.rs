//! Removing the end of a log, in steps that a crash cannot leave half done.

use millrace_protocol::Offset;

use super::log::{Recovered, read_tail};
use super::{Overlay, recover};
use crate::checkpoint::Checkpoint;
use crate::disk::{block_ceiling, block_floor, write_padded};
use crate::layout::{INDEX, LogDirectory, SEGMENT, bases};
use crate::scan::Scanner;
use crate::segment::{self, Segment};
use crate::{Disk, LogState, StorageError};

/// Removes the batch that holds `offset` and all after it, from a log that is fully checkpointed.
pub(crate) async fn truncate<D: Disk, S: LogState>(
    disk: &D,
    directory: &LogDirectory,
    offset: Offset,
) -> Result<Recovered<S>, StorageError> {
    let Recovered { mut checkpoint, mut state, was_cut } =
        recover::<D, S>(disk, directory, Overlay::default()).await?;
    let contents = &mut checkpoint.contents;
    let target = contents.segment_of(offset);
    if offset >= target.next || target.size == 0 {
        return Ok(Recovered { checkpoint, state, was_cut });
    }

    let path = directory.segment(target.base);
    let file = disk.open(&path).await?;
    if target != contents.active {
        contents.index = segment::load_index(disk, directory, target, &file).await?;
        contents.sealed.retain(|segment| segment.base < target.base);
    }
    let entry = contents.index.entries_from(offset)[0];
    contents.index.truncate(entry.byte);
    contents.active = Segment {
        next: entry.offset,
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
                let detail = format!("no valid batch at offset {}", contents.active.next);
                return Err(StorageError::damaged(path, detail));
            }
        }
    }

    // The journal may still hold what is cut here. Replayed, it would overwrite later appends.
    contents.generation += 1;
    state.truncate(contents.active.next);
    checkpoint.state = state.encode();
    checkpoint.tail = read_tail(disk, &file, checkpoint.contents.active.size).await?;
    begin(disk, directory, &mut checkpoint).await?;
    Ok(Recovered { checkpoint, state, was_cut })
}

/// Condemns whatever lies past `checkpoint`, durably, and then removes it.
pub(super) async fn begin<D: Disk>(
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
    let names = disk.list(&directory.path).await?;
    for base in bases(&names, INDEX).into_iter().filter(|base| *base >= active.base) {
        disk.remove(&directory.index(base)).await?;
    }
    for base in bases(&names, SEGMENT).into_iter().filter(|base| *base > active.base) {
        disk.remove(&directory.segment(base)).await?;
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
