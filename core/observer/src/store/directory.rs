//! Owning a directory, and changing its files durably.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use millrace_space::{Amount, Reserve};
use tokio::sync::oneshot;

use crate::ObserverError;

/// A process that was just killed holds its lock for a moment.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// What the log can grow by on a disk that another program has filled: some thousands of changes.
const RESERVE: Amount = Amount { bytes: 4 << 20, files: 4 };

/// Resolves once nothing can write to the directory any more, and it is unlocked.
pub(crate) type Released = oneshot::Receiver<()>;

#[derive(Debug)]
pub(super) struct Directory {
    path: PathBuf,
    pub(super) reserve: Reserve,
    /// The longest file so far. A replacement lies beside it for a moment.
    longest: AtomicU64,
    /// Holds the lock, and so is dropped before `_released`.
    handle: File,
    _released: oneshot::Sender<()>,
}

impl Directory {
    /// Creates the directory if need be.
    pub(super) fn lock(path: &Path) -> Result<(Self, Released), ObserverError> {
        let path = std::path::absolute(path).map_err(ObserverError::io(path))?;
        create(&path).map_err(ObserverError::io(&path))?;
        let handle = File::open(&path).map_err(ObserverError::io(&path))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match handle.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                Err(TryLockError::WouldBlock) => return Err(ObserverError::Locked(path)),
                Err(TryLockError::Error(cause)) => return Err(ObserverError::Io { path, cause }),
            }
        }
        // The last owner may have died between a rename and its sync.
        sync(&handle, &path);
        let (_released, released) = oneshot::channel();
        let (reserve, longest) = (Reserve::within(&path), AtomicU64::new(0));
        Ok((Self { path, reserve, longest, handle, _released }, released))
    }

    pub(super) fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// After a crash the file is either as it was or holds all of `bytes`.
    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> Result<File, ObserverError> {
        let (draft, path) = (self.path_of(&format!("{name}.new")), self.path_of(name));
        let mut options = File::options();
        // Users' credentials are in it, and passwords can be guessed against those.
        options.write(true).create(true).truncate(true).mode(0o600);
        let write =
            || options.open(&draft).and_then(|mut file| file.write_all(bytes).map(|()| file));
        let file = self.reserve.insist(&draft, write).map_err(ObserverError::io(&draft))?;
        sync(&file, &draft);
        self.reserve
            .insist(&path, || fs::rename(&draft, &path))
            .map_err(ObserverError::io(&path))?;
        sync(&self.handle, &self.path);
        self.restock(bytes.len() as u64);
        Ok(file)
    }

    /// Retakes what the reserve has given up, and makes it cover a file of this length.
    pub(super) fn restock(&self, length: u64) {
        let longest = self.longest.fetch_max(length, Ordering::Relaxed).max(length);
        self.reserve.keep(RESERVE + Amount::of_bytes(longest >> 20 << 20), Amount::NONE);
    }
}

fn create(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create(parent)?;
    fs::create_dir_all(path)?;
    sync(&File::open(parent)?, parent);
    Ok(())
}

/// Stops the process on failure: the kernel may have dropped the unwritten pages, and would
/// report a second attempt as a success.
pub(super) fn sync(file: &File, path: &Path) {
    if let Err(cause) = file.sync_all() {
        let path = path.display();
        let _ = writeln!(io::stderr(), "cannot sync {path}: {cause}; check the disk, then restart");
        std::process::exit(1);
    }
}
