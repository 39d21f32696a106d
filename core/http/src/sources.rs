//! What is served: the broker and the observer of this process, as they come and go.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use futures_util::future::BoxFuture;
use millrace_metadata::Cluster;

use crate::Exposition;

/// The first one attached speaks for the process's health and readiness. Anyone may read the
/// reasons that it gives.
pub trait Source: Send + Sync + 'static {
    /// An error means that a restart would help.
    fn health(&self) -> Result<(), String> {
        Ok(())
    }

    fn readiness(&self) -> Result<(), String>;

    /// For its users and ACLs.
    fn cluster(&self) -> Option<Arc<Cluster>>;

    /// Only one scrape runs at a time.
    fn measure(self: Arc<Self>) -> BoxFuture<'static, Exposition>;

    /// For all other paths. It is asked once, and its requests have passed the login.
    fn routes(self: Arc<Self>) -> Option<Router> {
        None
    }
}

type Entry = (Arc<dyn Source>, Option<Router>);

#[derive(Clone, Default)]
pub(crate) struct Sources(Arc<Mutex<Vec<Entry>>>);

/// Its source is served until this is dropped.
pub struct Attached(Sources, Arc<dyn Source>);

impl Sources {
    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn attach(&self, source: Arc<dyn Source>) -> Attached {
        let routes = source.clone().routes();
        self.entries().push((source.clone(), routes));
        Attached(self.clone(), source)
    }

    /// In the order of their attaching.
    pub(crate) fn all(&self) -> Vec<Arc<dyn Source>> {
        self.entries().iter().map(|(source, _)| source.clone()).collect()
    }

    pub(crate) fn routes(&self) -> Option<Router> {
        self.entries().iter().find_map(|(_, routes)| routes.clone())
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.0.entries().retain(|(source, _)| !Arc::ptr_eq(source, &self.1));
    }
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sources").field(&self.entries().len()).finish()
    }
}

impl fmt::Debug for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attached").finish_non_exhaustive()
    }
}
