//! Sharing syncs at start-up. Recovering a log takes half a dozen, and a device does them one by one.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

/// A sync of the whole file system also waits for other programs' writes, so a start resorts to
/// it only after this many of its own.
const SEPARATE_SYNCS: u64 = 256;
/// And it gives up once one after the first has taken this long.
const PATIENCE: Duration = Duration::from_millis(500);

/// Replaces the syncs of many files with one of their file system, until the broker serves.
#[derive(Debug)]
pub(crate) struct Herd {
    /// Any file there.
    file: Arc<File>,
    device: u64,
    has_ended: AtomicBool,
    asked: AtomicU64,
    /// How many had asked when the last sync began. After a failure nothing is known any more.
    served: Mutex<Result<u64, Arc<io::Error>>>,
}

impl Herd {
    /// `None` on a file system for which `syncfs` may promise less than `fdatasync`.
    pub(crate) fn around(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let kind = rustix::fs::fstatfs(&file).ok()?.f_type;
        let device = rustix::fs::fstat(&file).ok()?.st_dev;
        [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC].contains(&kind).then(|| Self {
            file: Arc::new(file),
            device,
            has_ended: AtomicBool::new(false),
            asked: AtomicU64::new(0),
            served: Mutex::new(Ok(0)),
        })
    }

    pub(crate) fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }

    /// Makes all that was written before durable on the `device`, or else gives `None`.
    pub(crate) async fn sync(
        &self,
        device: impl FnOnce() -> Option<u64>,
    ) -> Option<io::Result<()>> {
        if self.has_ended.load(Ordering::Relaxed) || device()? != self.device {
            return None;
        }
        let ticket = self.asked.fetch_add(1, Ordering::SeqCst);
        if ticket < SEPARATE_SYNCS {
            return None;
        }
        let mut served = self.served.lock().await;
        if served.as_ref().is_ok_and(|served| *served <= ticket) {
            if self.has_ended.load(Ordering::Relaxed) {
                return None;
            }
            let (began, is_first) = (Instant::now(), matches!(*served, Ok(0)));
            let (asked, file) = (self.asked.load(Ordering::SeqCst), self.file.clone());
            // Only the second is sure to empty the device's cache, and to say if that fails.
            let sync = move || rustix::fs::syncfs(&*file).and_then(|()| rustix::fs::fsync(&*file));
            let synced = glommio::executor().spawn_blocking(sync).await;
            *served = synced.map(|()| asked).map_err(|error| Arc::new(error.into()));
            if served.is_ok() && !is_first && began.elapsed() > PATIENCE {
                self.end();
            }
        }
        let failure = |error| io::Error::other(format!("cannot sync the data directory: {error}"));
        Some(served.as_ref().map(drop).map_err(failure))
    }
}
