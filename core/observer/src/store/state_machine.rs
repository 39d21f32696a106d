//! Applying committed entries to the cluster, and keeping a snapshot of it.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use millrace_metadata::{Cluster, ReplayError};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::sync::Mutex;

use super::blocking;
use super::directory::Directory;
use super::record_file::{Contents, Kind, RecordFile};
use super::stored::SnapshotRecord;
use crate::ObserverError;
use crate::feed::Feed;
use crate::raft::{LogId, Proposal, Snapshot, SnapshotMeta, StoredMembership, Types, Verdict};

#[derive(Debug)]
pub(crate) struct StateMachine {
    /// Of the cluster in `feed`.
    position: SnapshotMeta,
    feed: Feed,
    file: SnapshotFile,
}

#[derive(Clone, Debug)]
struct SnapshotFile {
    directory: Arc<Directory>,
    node_id: u64,
    /// Locked while the file is written: building and installing can overlap.
    saved: Arc<Mutex<Option<Snapshot>>>,
}

#[derive(Debug)]
pub(crate) struct SnapshotBuilder {
    snapshot: Snapshot,
    file: SnapshotFile,
}

impl StateMachine {
    pub(super) fn recover(
        directory: Arc<Directory>,
        node_id: u64,
        contents: Option<&Contents>,
    ) -> Result<Self, ObserverError> {
        let saved = contents.map(load).transpose()?;
        let (position, cluster) =
            saved.clone().map(|saved| (saved.meta, saved.snapshot)).unwrap_or_default();
        let file = SnapshotFile { directory, node_id, saved: Arc::new(Mutex::new(saved)) };
        Ok(Self { position, feed: Feed::new(cluster), file })
    }

    pub(crate) fn feed(&self) -> Feed {
        self.feed.clone()
    }

    pub(super) fn applied(&self) -> Option<LogId> {
        self.position.last_log_id
    }

    fn apply_proposal(&self, Proposal(changes): Proposal) -> io::Result<Verdict> {
        let mut cluster = Cluster::clone(&self.feed.cluster());
        match changes.iter().try_for_each(|change| cluster.replay(change)) {
            Ok(()) => {
                self.feed.advance(cluster, changes);
                Ok(Verdict::Applied)
            }
            Err(ReplayError::OutOfOrder { cluster, change }) if change <= cluster => {
                Ok(Verdict::Outdated)
            }
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

fn load(contents: &Contents) -> Result<Snapshot, ObserverError> {
    let Ok([record]) = <[SnapshotRecord; 1]>::try_from(contents.records()?) else {
        return Err(ObserverError::damaged(&contents.path, "expected one record"));
    };
    record.restore().map_err(|error| ObserverError::damaged(&contents.path, error))
}

impl SnapshotFile {
    /// Keeps a newer snapshot, since the log may already be purged up to it.
    async fn save(&self, snapshot: Snapshot) -> io::Result<()> {
        let mut saved = self.saved.clone().lock_owned().await;
        if saved.as_ref().is_some_and(|saved| saved.meta.last_log_id > snapshot.meta.last_log_id) {
            return Ok(());
        }
        let (directory, node_id) = (self.directory.clone(), self.node_id);
        let work = move || {
            let record = SnapshotRecord::from(&snapshot);
            RecordFile::create(directory, Kind::Snapshot, node_id, &[record])?;
            *saved = Some(snapshot);
            Ok(())
        };
        Ok(blocking(work).await?)
    }
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Arc<Cluster>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.file.save(self.snapshot.clone()).await?;
        Ok(self.snapshot.clone())
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Arc<Cluster>;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.position.last_log_id, self.position.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.next().await.transpose()? {
            let verdict = match entry.payload {
                EntryPayload::Blank => Verdict::Applied,
                EntryPayload::Normal(proposal) => self.apply_proposal(proposal)?,
                EntryPayload::Membership(members) => {
                    self.position.last_membership =
                        StoredMembership::new(Some(entry.log_id), members);
                    Verdict::Applied
                }
            };
            self.position.last_log_id = Some(entry.log_id);
            if let Some(responder) = responder {
                responder.send(verdict);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        let snapshot = Snapshot { meta: self.position.clone(), snapshot: self.feed.cluster() };
        SnapshotBuilder { snapshot, file: self.file.clone() }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        cluster: Arc<Cluster>,
    ) -> io::Result<()> {
        self.file.save(Snapshot { meta: meta.clone(), snapshot: cluster.clone() }).await?;
        self.position = meta.clone();
        self.feed.reset(cluster);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.file.saved.lock().await.clone())
    }
}
