//! Empty files that say which logs and journal files must exist. Without them, one that was
//! deleted would look as if it had never been written.
//!
//! An entry is made after its subject is durable, and removed durably before its subject is.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::Disk;

/// Makes a directory again that was deleted while in use. It may also exist.
pub(crate) async fn revive<D: Disk>(disk: &D, directory: &Path) -> io::Result<()> {
    disk.create_directory(directory).await?;
    disk.sync_directory(parent(directory)).await
}

/// Creates a file, and if need be its directory.
pub(crate) async fn create<D: Disk>(disk: &D, path: &Path) -> io::Result<D::File> {
    match disk.create(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            revive(disk, parent(path)).await?;
            disk.create(path).await
        }
        result => result,
    }
}

pub(crate) async fn enter<D: Disk>(disk: &D, entry: &Path) -> io::Result<()> {
    create(disk, entry).await?;
    disk.sync_directory(parent(entry)).await
}

pub(crate) async fn strike<D: Disk>(disk: &D, entry: &Path) -> io::Result<()> {
    match if_found(disk.remove(entry).await)? {
        Some(()) => disk.sync_directory(parent(entry)).await,
        None => Ok(()),
    }
}

pub(crate) async fn has<D: Disk>(disk: &D, entry: &Path) -> io::Result<bool> {
    Ok(if_found(disk.open(entry).await)?.is_some())
}

pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().expect("it lies in the data directory")
}
