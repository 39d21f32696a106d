//! Why an observer cannot start or go on.

use std::io;
use std::path::{Path, PathBuf};

use millrace_metadata::{Address, ClusterId};

use crate::Refusal;

const WAY_BACK: &str = "if other observers have a quorum, empty its directory and start it with \
                        --follow; otherwise restore the directory from a backup";

#[derive(Debug, thiserror::Error)]
pub enum ObserverError {
    #[error("cannot use {path}: {cause}; check its permissions and the disk's free space")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{0} is in use by another observer: stop that one, or choose another data directory")]
    Locked(PathBuf),
    #[error(
        "{path} has format {found}, and this release reads up to {known}: use a newer Millrace"
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{path} is damaged ({detail}): {WAY_BACK}")]
    Damaged { path: PathBuf, detail: String },
    #[error("{0} is missing: {WAY_BACK}")]
    Missing(PathBuf),
    #[error("cannot use the observer's listener: {0}; check the limit on open files")]
    Listener(io::Error),
    #[error("the observer's Raft node stopped: {0}; check the disk, then restart")]
    Raft(String),
    #[error(
        "this observer's data belongs to cluster {ours}, but the observer at {address} holds \
         cluster {theirs}: follow an observer of its own cluster, or use an empty data directory"
    )]
    WrongCluster { ours: ClusterId, theirs: ClusterId, address: Address },
    #[error("cannot follow {address}: {cause}; give the address of another observer")]
    NotAnObserver { address: Address, cause: String },
    #[error("cannot join the observer at {address}: {refusal}")]
    Untrusted { address: Address, refusal: Refusal },
    #[error("this observer was removed from the quorum: start it with --follow to join again")]
    Removed,
    #[error("{0} holds no cluster to recover: give the data directory of a surviving observer")]
    NothingToRecover(PathBuf),
}

impl ObserverError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn damaged(path: &Path, detail: impl ToString) -> Self {
        Self::Damaged { path: path.into(), detail: detail.to_string() }
    }

    pub(crate) fn raft(cause: impl ToString) -> Self {
        Self::Raft(cause.to_string().replace('\n', " "))
    }
}

impl From<ObserverError> for io::Error {
    fn from(error: ObserverError) -> Self {
        Self::other(error)
    }
}
