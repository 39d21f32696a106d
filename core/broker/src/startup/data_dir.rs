//! The data directory: its lock, its format version, and whose it is.

use std::cell::RefCell;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use millrace_metadata::{Address, BrokerId, ClusterId, DirectoryId};
use millrace_space::Reserve;
use serde::{Deserialize, Serialize};

use crate::BrokerError;

/// Covers every file under the directory that has no version of its own.
const FORMAT: i64 = 1;
pub(super) const IDENTITY: &str = "identity.toml";
/// The same again, for when the first is damaged or missing.
pub(super) const IDENTITY_COPY: &str = "identity-copy.toml";
pub(super) const LOCK: &str = "lock";
pub(super) const OBSERVER: &str = "observer";
/// What a standalone broker makes for itself if it asks clients to log in.
pub(crate) const CLUSTER_SECRET: &str = "cluster-secret";
/// The extension of a replacement that is being written.
pub(super) const DRAFT: &str = "new";

/// What a broker remembers across restarts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub directory: DirectoryId,
    pub cluster_id: Option<ClusterId>,
    pub broker_id: Option<BrokerId>,
    pub port: Option<u16>,
    pub internal_port: Option<u16>,
    pub observer_port: Option<u16>,
    /// It came to its cluster from outside, and so embeds no observer.
    pub has_joined: bool,
    pub observers: Vec<Address>,
    /// The directory's other files are those of a cluster that it has left, and are being removed.
    pub is_clearing: bool,
}

impl Identity {
    fn new() -> Self {
        Self {
            directory: DirectoryId(millrace_observer::random_id()),
            cluster_id: None,
            broker_id: None,
            port: None,
            internal_port: None,
            observer_port: None,
            has_joined: false,
            observers: Vec::new(),
            is_clearing: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct IdentityFile {
    format: i64,
    directory_id: String,
    cluster_id: Option<String>,
    broker_id: Option<i32>,
    port: Option<u16>,
    internal_port: Option<u16>,
    observer_port: Option<u16>,
    #[serde(default)]
    joined: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    clearing: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    observers: Vec<Address>,
}

/// A data directory that this process has locked.
#[derive(Debug)]
pub(crate) struct DataDir {
    pub path: PathBuf,
    pub reserve: Reserve,
    identity: RefCell<Identity>,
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

        let reserve = Reserve::within(&path);
        let stored = read_identity(&path)?;
        let copies = [IDENTITY, IDENTITY_COPY].map(|name| read_file(&path, name).ok().flatten());
        let identity = stored.clone().unwrap_or_else(Identity::new);
        if copies.iter().any(|copy| copy.as_ref() != Some(&identity)) {
            if stored.is_some() && copies[0].is_none() {
                tracing::warn!("restored {} from its copy", path.join(IDENTITY).display());
            }
            reserve.attempt(|| write_identity(&path, &identity)).map_err(unusable(&path))?;
        }
        let mut claimed = Self { path, reserve, identity: RefCell::new(identity), _lock: lock };
        claimed.finish_clearing().map_err(unusable(&claimed.path))?;
        Ok(claimed)
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity.borrow().clone()
    }

    /// Syncs on another thread, since the caller's sends the heartbeats.
    pub(crate) async fn remember(&self, identity: Identity) -> Result<(), BrokerError> {
        if identity != self.identity() {
            let (path, reserve, copy) = (self.path.clone(), self.reserve.clone(), identity.clone());
            let write = move || reserve.insist(&path, || write_identity(&path, &copy));
            let written = tokio::task::spawn_blocking(write).await;
            written.unwrap_or_else(|error| Err(error.into())).map_err(unusable(&self.path))?;
            self.identity.replace(identity);
        }
        Ok(())
    }

    /// Becomes the empty directory of a new broker that is to join `observers`. The old journals
    /// must go, because the new cluster hands out the same replica ids.
    pub(crate) fn start_afresh(&mut self, observers: Vec<Address>) -> Result<(), BrokerError> {
        let Identity { port, internal_port, .. } = self.identity();
        let (has_joined, is_clearing) = (true, true);
        let identity =
            Identity { port, internal_port, has_joined, observers, is_clearing, ..Identity::new() };
        self.reserve
            .attempt(|| write_identity(&self.path, &identity))
            .map_err(unusable(&self.path))?;
        self.identity.replace(identity);
        self.finish_clearing().map_err(unusable(&self.path))
    }

    fn finish_clearing(&mut self) -> io::Result<()> {
        let identity = self.identity.get_mut();
        if !identity.is_clearing {
            return Ok(());
        }
        let layout = millrace_storage::Layout::new(&self.path);
        let others = [layout.roster(), self.path.join(OBSERVER)];
        for directory in layout.directories().into_iter().chain(others) {
            match fs::remove_dir_all(directory) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        File::open(&self.path)?.sync_all()?;
        identity.is_clearing = false;
        self.reserve.attempt(|| write_identity(&self.path, identity))
    }

    pub(crate) fn observer(&self) -> PathBuf {
        self.path.join(OBSERVER)
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.path.join(LOCK)
    }

    /// Whether the file system does direct I/O. tmpfs accepts the flag, but has no disk behind it.
    pub(crate) fn has_direct_io(&self) -> bool {
        let opened = File::options().read(true).custom_flags(libc::O_DIRECT).open(self.lock_path());
        let kind = opened.and_then(|file| Ok(rustix::fs::fstatfs(file)?.f_type));
        kind.is_ok_and(|kind| kind != libc::TMPFS_MAGIC)
    }
}

pub(super) fn read_identity(directory: &Path) -> Result<Option<Identity>, BrokerError> {
    match read_file(directory, IDENTITY) {
        Err(error @ BrokerError::Identity { .. }) => {
            read_file(directory, IDENTITY_COPY).ok().flatten().map(Some).ok_or(error)
        }
        result => result,
    }
}

/// The last line. A changed directory id would pass for a new disk, whose replicas are all void.
fn checksum_line(text: &str) -> String {
    format!("checksum = \"{:08x}\"\n", millrace_protocol::crc32c(text.as_bytes()))
}

pub(super) fn read_file(directory: &Path, name: &str) -> Result<Option<Identity>, BrokerError> {
    let path = directory.join(name);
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
        Err(cause) if cause.raw_os_error() == Some(libc::EIO) => {
            return Err(bad(format!("cannot be read ({cause})")));
        }
        Err(cause) => return Err(unusable(&path)(cause)),
    };
    let damaged = |error: toml::de::Error| bad(format!("is damaged ({})", error.message().trim()));
    let table: toml::Table = text.parse().map_err(damaged)?;
    let (body, last) = text.split_at(text.rfind("checksum = ").unwrap_or(0));
    if last != checksum_line(body) {
        return Err(bad("is damaged (its checksum is wrong)".into()));
    }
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
        port: file.port,
        has_joined: file.joined,
        observers: file.observers,
        is_clearing: file.clearing,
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
        port: identity.port,
        joined: identity.has_joined,
        clearing: identity.is_clearing,
        observers: identity.observers.clone(),
        internal_port: identity.internal_port,
        observer_port: identity.observer_port,
    });
    let text = text.map_err(io::Error::other)?;
    // As a comment, since after a table it would belong to that.
    let text = format!("{text}# ");
    let text = format!("{text}{}", checksum_line(&text));
    replace_durably(&directory.join(IDENTITY), text.as_bytes())?;
    replace_durably(&directory.join(IDENTITY_COPY), text.as_bytes())
}

/// After a crash the file is either as it was or holds all of `bytes`. It may be repeated after
/// any failure, since each attempt writes a new draft.
pub(crate) fn replace_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(DRAFT);
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(path.parent().expect("it lies in the data directory"))?.sync_all()
}
