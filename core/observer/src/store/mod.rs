//! An observer's directory: its Raft log and its snapshot. `docs/observer-format.md` describes
//! the files.

mod directory;
mod log;
mod rebuild;
mod record_file;
mod state_machine;
pub(crate) mod stored;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use directory::Released;
pub(crate) use log::LogStore;
use millrace_space::Reserve;
pub(crate) use state_machine::StateMachine;

use self::directory::Directory;
use self::record_file::{Contents, Kind};
use self::stored::{LogRecord, SnapshotRecord};
use crate::ObserverError;

pub(crate) struct Store {
    pub(crate) node_id: u64,
    pub(crate) log: LogStore,
    pub(crate) machine: StateMachine,
    pub(crate) released: Released,
    pub(crate) reserve: Reserve,
}

impl Store {
    /// Blocks. What it returns is on disk, even if the last process died before syncing it.
    pub(crate) fn open(path: &Path) -> Result<Self, ObserverError> {
        let (directory, released) = Directory::lock(path)?;
        let directory = Arc::new(directory);
        let log_path = directory.path_of(Kind::Log.name());
        let snapshot_path = directory.path_of(Kind::Snapshot.name());

        let snapshot = record_file::read(path, Kind::Snapshot)?;
        let log = match record_file::read(path, Kind::Log)? {
            Some(contents) => LogStore::recover(directory.clone(), &contents)?,
            None if snapshot.is_some() => return Err(ObserverError::Missing(log_path)),
            None => LogStore::create(directory.clone())?,
        };
        let node_id = log.node_id();
        check_pair(path, snapshot.as_ref(), node_id, log.purged().is_some())?;
        let snapshot_length = snapshot.as_ref().map_or(0, Contents::length);
        directory.restock(snapshot_length.max(log.file_length()));
        let reserve = directory.reserve.clone();
        let machine = StateMachine::recover(directory, node_id, snapshot.as_ref())?;
        if machine.applied() < log.purged() {
            return Err(ObserverError::damaged(&snapshot_path, "it is older than the log's start"));
        }
        let node_id = log.seat().map_or(node_id, |seat| seat.node);
        Ok(Self { node_id, log, machine, released, reserve })
    }
}

/// Makes sure that the snapshot belongs with the log.
fn check_pair(
    directory: &Path,
    snapshot: Option<&Contents>,
    node_id: u64,
    is_purged: bool,
) -> Result<(), ObserverError> {
    match snapshot {
        Some(snapshot) if snapshot.node_id != node_id => {
            Err(ObserverError::damaged(&snapshot.path, "it is another observer's"))
        }
        None if is_purged => Err(ObserverError::Missing(directory.join(Kind::Snapshot.name()))),
        _ => Ok(()),
    }
}

/// Reads a stopped observer's files and changes nothing. Gives the log's path and the byte at which
/// its torn tail begins, if it has one.
pub fn check_files(directory: &Path) -> Result<Option<(PathBuf, u64)>, ObserverError> {
    let snapshot = record_file::read(directory, Kind::Snapshot)?;
    snapshot.as_ref().map(Contents::records::<SnapshotRecord>).transpose()?;
    let log = record_file::read(directory, Kind::Log)?;
    let log = log.ok_or_else(|| ObserverError::Missing(directory.join(Kind::Log.name())))?;
    let is_purged = log.records()?.iter().any(|it| matches!(it, LogRecord::PurgedThrough(_)));
    check_pair(directory, snapshot.as_ref(), log.node_id, is_purged)?;
    Ok(log.torn_at().map(|byte| (log.path, byte)))
}

/// Keeps the disk off the runtime's one thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ObserverError> + Send + 'static,
) -> Result<T, ObserverError> {
    tokio::task::spawn_blocking(work).await.map_err(ObserverError::raft)?
}
