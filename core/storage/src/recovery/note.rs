//! The file that keeps a damaged log closed, and says why.

use millrace_protocol::Offset;

use crate::disk::write_padded;
use crate::layout::LogDirectory;
use crate::scan::read_around_faults;
use crate::{Disk, StorageError, checkpoint};

const NOTE_START: &str = "Millrace will not open this replica while this file exists.\n";

/// Adds what a repair must know of the log's end, and may find nowhere else.
pub(crate) fn with_end(
    damage: StorageError,
    directory: &LogDirectory,
    end: Offset,
    is_doubted: bool,
) -> StorageError {
    let (path, mut detail) = match damage {
        StorageError::Damaged { path, detail } => (path, detail),
        other => (directory.path.clone(), other.to_string()),
    };
    if end > Offset(0) {
        detail += &format!("; the replica had offsets up to {end}");
    }
    if is_doubted {
        detail += ", and later ones may be missing too";
    }
    StorageError::damaged(path, detail)
}

/// Makes the log's directory too, if that is gone.
pub(crate) async fn write_note<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
    damage: &StorageError,
) -> Result<(), StorageError> {
    let text = match damage {
        StorageError::Damaged { path, detail } => {
            format!("{NOTE_START}{}: {detail}\n", path.display())
        }
        other => format!("{NOTE_START}{other}\n"),
    };
    checkpoint::create_directory(disk, directory).await?;
    let file = disk.create(&directory.damage_note()).await?;
    write_padded(disk, &file, 0, text.as_bytes()).await?;
    disk.sync(&file).await?;
    disk.sync_directory(&directory.path).await?;
    Ok(disk.sync_directory(directory.parent()).await?)
}

/// The damage that a log's note describes.
pub(crate) async fn read_note<D: Disk>(
    disk: &D,
    directory: &LogDirectory,
) -> Result<Option<String>, StorageError> {
    let file = disk.open(&directory.damage_note()).await?;
    // A killed process may have left it readable but not durable.
    disk.sync(&file).await?;
    let (text, faults) = read_around_faults(disk, &file).await?;
    if !faults.is_empty() {
        return Ok(Some("its note cannot be read, and acknowledged records may be missing".into()));
    }
    // An empty note was torn by a crash; the journal that proves the damage is then still there.
    let text = String::from_utf8_lossy(&text);
    Ok(text.trim_end_matches(['\0', '\n']).strip_prefix(NOTE_START).map(str::to_owned))
}
