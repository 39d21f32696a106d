//! A stopped broker's data directory, opened to be read or repaired.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use millrace_observer::ObserverError;
use millrace_shard::State;
use millrace_space::Reserve;
use millrace_storage::inspect::{Finding, Inspector, Limits, LocalFiles, Problem};
use millrace_storage::{Config, Layout, StorageError};

use super::data_dir::{
    CLUSTER_SECRET, DRAFT, IDENTITY, IDENTITY_COPY, LOCK, OBSERVER, read_file, read_identity,
};
use crate::BrokerError;
use crate::limits::INFLATED_BYTES;

/// The journals are read once more for each such amount of their records.
const JOURNAL_MEMORY_BYTES: usize = 64 << 20;

/// Why a directory cannot be inspected at all.
#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("a broker is running on {}, or another `millrace log` is: stop it first", .0.display())]
    Running(PathBuf),
    #[error("{} is not a broker's data directory: it has no {IDENTITY} and no logs", .0.display())]
    NoData(PathBuf),
    #[error("{} was being emptied for another cluster, so it holds nothing that would be served", .0.display())]
    Clearing(PathBuf),
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Broker(BrokerError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// No broker can start on the directory while this lives. Other readers can share it.
#[derive(Debug)]
pub struct StoppedDirectory {
    pub logs: Inspector<State>,
    path: PathBuf,
    /// What is wrong with the identity, and with the names in the directory itself.
    findings: Vec<Finding>,
    has_observer: bool,
    _lock: Option<File>,
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> InspectError {
    move |cause| InspectError::Unreadable { path: path.into(), cause }
}

/// A copy may lack the file. No broker can hold a lock on it then.
fn take_lock(directory: &Path, is_shared: bool) -> Result<Option<File>, InspectError> {
    let path = directory.join(LOCK);
    if !path.is_file() {
        return Ok(None);
    }
    let lock = File::open(&path).map_err(unreadable(&path))?;
    let is_busy = |error: &TryLockError| matches!(error, TryLockError::WouldBlock);
    let attempt = || if is_shared { lock.try_lock_shared() } else { lock.try_lock() };
    match super::outlast_predecessor(attempt, is_busy) {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Err(InspectError::Running(directory.into())),
        Err(TryLockError::Error(cause)) => Err(unreadable(&path)(cause)),
    }
}

impl StoppedDirectory {
    pub fn open(path: &Path) -> Result<Self, InspectError> {
        Self::lock_and_open(path, true)
    }

    /// Shuts out readers too.
    pub fn open_to_repair(path: &Path) -> Result<Self, InspectError> {
        let lock = path.join(LOCK);
        if Layout::new(path).exists() {
            File::options().append(true).create(true).open(&lock).map_err(unreadable(&lock))?;
        }
        Self::lock_and_open(path, false)
    }

    fn lock_and_open(path: &Path, is_shared: bool) -> Result<Self, InspectError> {
        let layout = Layout::new(path);
        let entries = fs::read_dir(path).and_then(|all| all.map(|it| Ok(it?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.map_err(unreadable(path))?;
        entries.sort_unstable();
        let _lock = take_lock(path, is_shared)?;

        let (mut findings, mut has_observer) = (Vec::new(), path.join(OBSERVER).exists());
        let identity = read_identity(path);
        if matches!(identity, Ok(Some(_))) {
            let lost =
                [IDENTITY, IDENTITY_COPY].into_iter().filter(|it| read_file(path, it).is_err());
            findings.extend(lost.map(|name| Finding::new(path.join(name), Problem::LostIdentity)));
        }
        match identity {
            Ok(None) => return Err(InspectError::NoData(path.into())),
            Ok(Some(identity)) if identity.is_clearing => {
                return Err(InspectError::Clearing(path.into()));
            }
            Ok(Some(identity)) if identity.cluster_id.is_some() => {
                has_observer |= !identity.has_joined;
                // Both are made before a broker first registers.
                let absent = layout.directories().into_iter().filter(|it| !it.exists());
                findings.extend(absent.map(|path| Finding::new(path, Problem::Missing)));
            }
            Ok(Some(_)) => {}
            Err(BrokerError::Identity { path, problem }) => {
                let detail = format!("it {problem}; the broker will not start");
                findings.push(Finding::new(path, Problem::Refused(detail)));
            }
            Err(BrokerError::DataDirectory { path, cause }) => {
                return Err(unreadable(&path)(cause));
            }
            Err(error) => return Err(InspectError::Broker(error)),
        }

        let replaced = [IDENTITY, IDENTITY_COPY, CLUSTER_SECRET].map(|name| path.join(name));
        let replaced = [&replaced[..], &[layout.catalog()]].concat();
        let others = [LOCK, OBSERVER, Reserve::NAME, "lost+found"].map(|name| path.join(name));
        let known =
            [&replaced[..], &others, &layout.directories(), &[layout.roster(), layout.originals()]]
                .concat();
        for entry in entries.into_iter().filter(|entry| !known.contains(entry)) {
            let is_draft = replaced.iter().any(|file| file.with_extension(DRAFT) == entry);
            findings.push(Finding::new(
                entry,
                if is_draft { Problem::Leftover } else { Problem::Foreign },
            ));
        }

        let limits = Limits {
            journal_memory_bytes: JOURNAL_MEMORY_BYTES,
            first_journal_bytes: Config::new(0).first_journal_bytes,
            inflated_bytes: INFLATED_BYTES,
        };
        let logs = Inspector::open(Rc::new(LocalFiles), layout, limits)?;
        Ok(Self { logs, path: path.into(), findings, has_observer, _lock })
    }

    /// What is wrong with the files that belong to no replica, the embedded observer's included.
    pub fn verify_shared_files(&self) -> Vec<Finding> {
        let mut findings = [&self.findings[..], &self.logs.findings].concat();
        let observer = self.path.join(OBSERVER);
        let checked = self.has_observer.then(|| millrace_observer::check_files(&observer));
        findings.extend(match checked {
            None | Some(Ok(None)) => None,
            Some(Ok(Some((path, byte)))) => Some(Finding::new(path, Problem::TornTail).at(byte)),
            Some(Err(ObserverError::Missing(path))) => Some(Finding::new(path, Problem::Missing)),
            Some(Err(ObserverError::Damaged { path, detail })) => {
                let detail = format!("{detail}; the broker will not start");
                Some(Finding::new(path, Problem::Refused(detail)))
            }
            Some(Err(ObserverError::NewerFormat { path, found, .. })) => {
                Some(Finding::new(path, Problem::NewerFormat(found)))
            }
            Some(Err(error)) => {
                Some(Finding::new(observer, Problem::Unreadable(error.to_string())))
            }
        });
        findings
    }
}
