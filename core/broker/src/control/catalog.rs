//! Keeping the names of this broker's replicas in its directory, for `millrace log`.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future;
use millrace_metadata::{BrokerId, Cluster, Version};
use millrace_space::Reserve;
use millrace_storage::Layout;
use millrace_storage::inspect::{Catalog, Label};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::startup::data_dir::{DataDir, replace_durably};

/// The writer of the catalog. The broker never depends on the file, so a failure only warns.
pub(super) struct Cataloguer {
    path: PathBuf,
    reserve: Reserve,
    broker: BrokerId,
    /// What the file lists, or `None` if it is unusable.
    listed: Option<Vec<(u64, Label)>>,
    has_warned: bool,
    /// The metadata that has been dealt with.
    pub done: watch::Sender<Version>,
}

fn read(path: &Path) -> Option<Catalog> {
    match std::fs::read(path) {
        Ok(data) => Catalog::decode(&data, path).ok()?,
        Err(_) => Some(Catalog::default()),
    }
}

impl Cataloguer {
    pub(super) async fn start(directory: &DataDir, broker: BrokerId, cluster: &Cluster) -> Self {
        let path = Layout::new(&directory.path).catalog();
        let copy = path.clone();
        let stored = spawn_blocking(move || read(&copy)).await.ok().flatten();
        // One with later ids is from a cluster that this broker has left.
        let listed =
            stored.filter(|it| it.next_id <= cluster.next_replica_id().0).map(|it| it.logs);
        let done = watch::Sender::default();
        let reserve = directory.reserve.clone();
        let mut started = Self { path, reserve, broker, listed, has_warned: false, done };
        started.update(cluster).await;
        started
    }

    pub(super) async fn follow(mut self, mut changes: watch::Receiver<Arc<Cluster>>) -> Infallible {
        while changes.changed().await.is_ok() {
            let cluster = changes.borrow_and_update().clone();
            self.update(&cluster).await;
        }
        future::pending().await
    }

    /// Writes only when a replica has come or gone, so a change of leader costs no I/O.
    async fn update(&mut self, cluster: &Cluster) {
        let broker = self.broker;
        let held = || {
            cluster.topics_unsorted().flat_map(move |topic| {
                let partitions = topic.partitions().iter();
                partitions.filter_map(move |it| {
                    Some((it.replica_on(broker)?.id.0, &topic.name, it.index))
                })
            })
        };
        let is_listed = self.listed.as_ref().is_some_and(|listed| {
            listed.iter().map(|(id, label)| (*id, &label.topic, label.partition)).eq(held())
        });
        if !is_listed {
            let logs = held()
                .map(|(id, topic, partition)| (id, Label { topic: topic.clone(), partition }));
            let catalog = Catalog { next_id: cluster.next_replica_id().0, logs: logs.collect() };
            let (path, reserve) = (self.path.clone(), self.reserve.clone());
            let write = move || {
                reserve.attempt(|| replace_durably(&path, &catalog.encode())).map(|()| catalog.logs)
            };
            let written = spawn_blocking(write).await.unwrap_or_else(|error| Err(error.into()));
            if let Err(cause) = &written
                && !self.has_warned
            {
                let path = self.path.display();
                tracing::warn!("cannot write {path}, so `millrace log` may lack names: {cause}");
            }
            (self.has_warned, self.listed) = (written.is_err(), written.ok());
        }
        self.done.send_replace(cluster.version());
    }
}
