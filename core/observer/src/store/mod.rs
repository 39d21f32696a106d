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

use std::path::Path;
use std::sync::Arc;

pub(crate) use directory::Released;
pub(crate) use log::LogStore;
pub(crate) use state_machine::StateMachine;

use self::directory::Directory;
use self::record_file::Kind;
use crate::ObserverError;

pub(crate) struct Store {
    pub(crate) node_id: u64,
    pub(crate) log: LogStore,
    pub(crate) machine: StateMachine,
    pub(crate) released: Released,
}

impl Store {
    /// Blocks. What it returns is on disk, even if the last process died before syncing it.
    pub(crate) fn open(path: &Path) -> Result<Self, ObserverError> {
        let (directory, released) = Directory::lock(path)?;
        let directory = Arc::new(directory);
        let log_path = directory.path_of(Kind::Log.name());
        let snapshot_path = directory.path_of(Kind::Snapshot.name());

        let snapshot = record_file::read(&directory, Kind::Snapshot)?;
        let log = match record_file::read(&directory, Kind::Log)? {
            Some(contents) => LogStore::recover(directory.clone(), &contents)?,
            None if snapshot.is_some() => return Err(ObserverError::Missing(log_path)),
            None => LogStore::create(directory.clone())?,
        };
        let node_id = log.node_id();
        if snapshot.as_ref().is_some_and(|snapshot| snapshot.node_id != node_id) {
            return Err(ObserverError::damaged(&snapshot_path, "it is another observer's"));
        }
        if snapshot.is_none() && log.purged().is_some() {
            return Err(ObserverError::Missing(snapshot_path));
        }
        let machine = StateMachine::recover(directory, node_id, snapshot.as_ref())?;
        if machine.applied() < log.purged() {
            return Err(ObserverError::damaged(&snapshot_path, "it is older than the log's start"));
        }
        let node_id = log.seat().map_or(node_id, |seat| seat.node);
        Ok(Self { node_id, log, machine, released })
    }
}

/// Keeps the disk off the runtime's one thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ObserverError> + Send + 'static,
) -> Result<T, ObserverError> {
    tokio::task::spawn_blocking(work).await.map_err(ObserverError::raft)?
}
