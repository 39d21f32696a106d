//! The data directory: its lock, its format version, and whose it is.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use millrace_metadata::{BrokerId, ClusterId, DirectoryId};
use serde::{Deserialize, Serialize};

use crate::BrokerError;

/// Covers every file under the directory that has no version of its own.
const FORMAT: i64 = 1;
const IDENTITY: &str = "identity.toml";
const LOCK: &str = "lock";
const OBSERVER: &str = "observer";

/// What a broker remembers across restarts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub directory: DirectoryId,
    pub cluster_id: Option<ClusterId>,
    pub broker_id: Option<BrokerId>,
    pub internal_port: Option<u16>,
    pub observer_port: Option<u16>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct IdentityFile {
    format: i64,
    directory_id: String,
    cluster_id: Option<String>,
    broker_id: Option<i32>,
    internal_port: Option<u16>,
    observer_port: Option<u16>,
}

/// A data directory that this process has locked.
#[derive(Debug)]
pub(crate) struct DataDir {
    pub path: PathBuf,
    identity: Identity,
    _lock: File,
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> BrokerError {
    move |cause| BrokerError::DataDirectory { path: path.into(), cause }
}

fn create_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    fs::create_dir_all(path)?;
    File::open(parent)?.sync_all()
}

impl DataDir {
    pub(crate) fn claim(path: &Path) -> Result<Self, BrokerError> {
        let path = std::path::absolute(path).map_err(unusable(path))?;
        create_durably(&path).map_err(unusable(&path))?;
        let lock = File::options().append(true).create(true).open(path.join(LOCK));
        let lock = lock.map_err(unusable(&path))?;
        let is_busy = |error: &TryLockError| matches!(error, TryLockError::WouldBlock);
        super::outlast_predecessor(|| lock.try_lock(), is_busy).map_err(|error| match error {
            TryLockError::WouldBlock => BrokerError::Locked(path.clone()),
            TryLockError::Error(cause) => unusable(&path)(cause),
        })?;

        let identity = match read_identity(&path)? {
            Some(identity) => identity,
            None => {
                let directory = DirectoryId(millrace_observer::random_id());
                let (cluster_id, broker_id, internal_port, observer_port) = Default::default();
                let identity =
                    Identity { directory, cluster_id, broker_id, internal_port, observer_port };
                write_identity(&path, &identity).map_err(unusable(&path))?;
                identity
            }
        };
        Ok(Self { path, identity, _lock: lock })
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn remember(&mut self, identity: Identity) -> Result<(), BrokerError> {
        if identity != self.identity {
            write_identity(&self.path, &identity).map_err(unusable(&self.path))?;
            self.identity = identity;
        }
        Ok(())
    }

    pub(crate) fn observer(&self) -> PathBuf {
        self.path.join(OBSERVER)
    }

    /// Whether the file system does direct I/O. tmpfs accepts the flag, but has no disk behind it.
    pub(crate) fn has_direct_io(&self) -> bool {
        let opened =
            File::options().read(true).custom_flags(libc::O_DIRECT).open(self.path.join(LOCK));
        let kind = opened.and_then(|file| Ok(rustix::fs::fstatfs(file)?.f_type));
        kind.is_ok_and(|kind| kind != libc::TMPFS_MAGIC)
    }
}

fn read_identity(directory: &Path) -> Result<Option<Identity>, BrokerError> {
    let path = directory.join(IDENTITY);
    let bad = |problem: String| BrokerError::Identity { path: path.clone(), problem };
    let text = match fs::read(&path) {
        Ok(text) => String::from_utf8_lossy(&text).into_owned(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            // Under a new identity the broker would take its own replicas for deleted ones.
            return match millrace_storage::Layout::new(directory).exists()
                || directory.join(OBSERVER).exists()
            {
                true => Err(bad("is missing, though the directory holds data".into())),
                false => Ok(None),
            };
        }
        Err(cause) => return Err(unusable(&path)(cause)),
    };
    let damaged = |error: toml::de::Error| bad(format!("is damaged ({})", error.message().trim()));
    let table: toml::Table = text.parse().map_err(damaged)?;
    if let Some(found) =
        table.get("format").and_then(toml::Value::as_integer).filter(|f| *f > FORMAT)
    {
        return Err(BrokerError::NewerFormat { path: directory.into(), found, known: FORMAT });
    }
    let file: IdentityFile = table.try_into().map_err(damaged)?;
    let bad_id = |error| bad(format!("has a damaged id ({error})"));
    Ok(Some(Identity {
        directory: file.directory_id.parse().map_err(bad_id)?,
        cluster_id: file.cluster_id.map(|id| id.parse()).transpose().map_err(bad_id)?,
        broker_id: file.broker_id.map(BrokerId),
        internal_port: file.internal_port,
        observer_port: file.observer_port,
    }))
}

fn write_identity(directory: &Path, identity: &Identity) -> io::Result<()> {
    let text = toml::to_string(&IdentityFile {
        format: FORMAT,
        directory_id: identity.directory.to_string(),
        cluster_id: identity.cluster_id.map(|id| id.to_string()),
        broker_id: identity.broker_id.map(|id| id.0),
        internal_port: identity.internal_port,
        observer_port: identity.observer_port,
    });
    let draft = directory.join(IDENTITY).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(text.map_err(io::Error::other)?.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, directory.join(IDENTITY))?;
    File::open(directory)?.sync_all()
}
