//! A configuration that follows its files.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustls::ServerConfig;

use super::{Identity, TlsError};

/// A failure can pass with no change to the files, as when a certificate becomes valid or
/// descriptors come free. So it is tried again after this long.
const RETRY: Duration = Duration::from_secs(3);

/// A file's inode, length and time of change, behind any links.
type Stamp = Option<(u64, u64, i64, i64)>;
type Load<T> = Box<dyn Fn() -> Result<T, TlsError> + Send + Sync>;

/// It looks at the files whenever it is asked, so it needs no timer. Ask off the data path.
pub struct Reloading<T> {
    files: Vec<PathBuf>,
    load: Load<T>,
    latest: Mutex<Latest<T>>,
}

struct Latest<T> {
    stamps: Vec<Stamp>,
    loaded: Arc<T>,
    /// When the last load failed, and why.
    failure: Option<(Instant, String)>,
}

impl Reloading<ServerConfig> {
    /// See [`server`](super::server).
    pub fn server(identity: &Identity, client_authority: Option<&Path>) -> Result<Self, TlsError> {
        let (identity, authority) = (identity.clone(), client_authority.map(Path::to_owned));
        let files = [&identity.chain, &identity.key].into_iter().chain(&authority).cloned();
        Self::new(files.collect(), move || super::server(&identity, authority.as_deref()))
    }
}

impl<T> Reloading<T> {
    pub fn new(
        files: Vec<PathBuf>,
        load: impl Fn() -> Result<T, TlsError> + Send + Sync + 'static,
    ) -> Result<Self, TlsError> {
        let latest =
            Mutex::new(Latest { stamps: stamps(&files), loaded: Arc::new(load()?), failure: None });
        Ok(Self { files, load: Box::new(load), latest })
    }

    /// The last that could be loaded. `report` hears of each change of the files, and of a retry
    /// that ends differently.
    pub fn current(&self, report: impl FnOnce(Result<(), TlsError>)) -> Arc<T> {
        self.current_at(Instant::now(), report)
    }

    pub(crate) fn current_at(
        &self,
        now: Instant,
        report: impl FnOnce(Result<(), TlsError>),
    ) -> Arc<T> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        // Taken first, so that a change during the load is seen the next time.
        let found = stamps(&self.files);
        let has_changed = found != latest.stamps;
        if has_changed || latest.failure.as_ref().is_some_and(|(at, _)| now >= *at + RETRY) {
            let result = (self.load)().map(|loaded| latest.loaded = Arc::new(loaded));
            let cause = result.as_ref().err().map(TlsError::to_string);
            let is_news = has_changed || cause != latest.failure.take().map(|(_, cause)| cause);
            latest.failure = cause.map(|cause| (now, cause));
            latest.stamps = found;
            if is_news {
                report(result);
            }
        }
        latest.loaded.clone()
    }
}

fn stamps(files: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |it: std::fs::Metadata| (it.ino(), it.len(), it.ctime(), it.ctime_nsec());
    files.iter().map(|path| std::fs::metadata(path).ok().map(stamp)).collect()
}

impl<T> fmt::Debug for Reloading<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloading").field("files", &self.files).finish_non_exhaustive()
    }
}
