//! Files that a checkpoint does not list: cut, deleted, replaced, or left by a compaction.

use std::path::PathBuf;

use crate::checkpoint::Checkpoint;
use crate::contents::Contents;
use crate::layout::{ABORTS, INDEX, LogDirectory, PARTIAL, SEGMENT, named};
use crate::{Disk, StorageError};

pub(crate) async fn find<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    contents: &Contents,
) -> Result<Vec<PathBuf>, StorageError> {
    Ok(among(&disk.list(&directory.path).await?, directory, contents))
}

pub(super) fn among(
    file_names: &[String],
    directory: &LogDirectory,
    contents: &Contents,
) -> Vec<PathBuf> {
    let mut strays = Vec::new();
    for kind in [PARTIAL, INDEX, SEGMENT, ABORTS] {
        let is_used = |name| match kind {
            PARTIAL => false,
            INDEX => contents.holds(name) && name != contents.active.name(),
            ABORTS => contents.aborts.holds(name),
            _ => contents.holds(name),
        };
        let unused = named(file_names, kind).into_iter().filter(|name| !is_used(*name));
        strays.extend(unused.map(|name| directory.file(name, kind)));
    }
    strays
}

/// Removes them from a log whose listed segments are all present, and whose checkpoint is saved.
pub(super) async fn sweep<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    checkpoint: &mut Checkpoint,
) -> Result<(), StorageError> {
    let strays = find(disk, directory, &checkpoint.contents).await?;
    if strays.is_empty() {
        return Ok(());
    }
    // The other file may still list them.
    checkpoint.save_next(disk, directory).await?;
    for path in strays {
        disk.remove(&path).await?;
    }
    Ok(disk.sync_directory(&directory.path).await?)
}
