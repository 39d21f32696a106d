//! The committed cluster, and the changes to it as they happen.

use std::sync::{Arc, Mutex, MutexGuard};

use millrace_metadata::{Change, Cluster, Version};
use tokio::sync::broadcast;

/// A broker this many changes behind is disconnected, and gets a snapshot when it returns.
const BACKLOG: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Feed(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    cluster: Arc<Cluster>,
    changes: broadcast::Sender<Arc<Change>>,
}

impl State {
    fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, changes: broadcast::Sender::new(BACKLOG) }
    }
}

impl Feed {
    pub(crate) fn new(cluster: Arc<Cluster>) -> Self {
        Self(Arc::new(Mutex::new(State::new(cluster))))
    }

    pub(crate) fn cluster(&self) -> Arc<Cluster> {
        self.state().cluster.clone()
    }

    /// The cluster now, and exactly the changes after it.
    pub(crate) fn subscribe(&self) -> (Arc<Cluster>, broadcast::Receiver<Arc<Change>>) {
        let state = self.state();
        (state.cluster.clone(), state.changes.subscribe())
    }

    /// Resolves once the cluster is at another version.
    pub(crate) async fn until_past(&self, version: Version) {
        let (cluster, mut changes) = self.subscribe();
        if cluster.version() == version {
            let _ = changes.recv().await;
        }
    }

    pub(crate) fn advance(&self, cluster: Cluster, changes: Vec<Arc<Change>>) {
        let mut state = self.state();
        state.cluster = Arc::new(cluster);
        for change in changes {
            // Fails only when no broker is connected.
            let _ = state.changes.send(change);
        }
    }

    /// Jumps to another version. No changes lead there, so every subscription ends.
    pub(crate) fn reset(&self, cluster: Arc<Cluster>) {
        *self.state() = State::new(cluster);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics while holding the feed")
    }
}
