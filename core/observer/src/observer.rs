//! Starting and stopping an observer.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::{Address, Cluster};
use openraft::async_runtime::WatchReceiver;
use openraft::{BasicNode, ChangeMembers, ReadPolicy};
use tokio::task::JoinSet;

use crate::feed::Feed;
use crate::network::Network;
use crate::proposer::Proposer;
use crate::raft::{self, Raft};
use crate::store::{Released, Store, blocking};
use crate::{ObserverError, listener, session};

const ENTRIES_PER_SNAPSHOT: u64 = 1000;

/// A lone voter needs only a few syncs to recover. This is for a disk that has hung.
const RECOVERY_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct ObserverConfig {
    /// For the observer alone. Created if need be.
    pub data_dir: PathBuf,
    pub listener: std::net::TcpListener,
    /// Where others reach the listener, if not at the address that it is bound to.
    pub advertise: Option<Address>,
}

/// A running observer. Dropping it stops it without waiting.
pub struct Observer {
    address: Address,
    raft: Raft,
    feed: Feed,
    tasks: JoinSet<()>,
    released: Released,
}

impl Observer {
    /// Returns once all that was ever committed has been applied and brokers can connect.
    ///
    /// An empty directory gives an observer without a cluster. The first broker that has no data
    /// founds one.
    pub async fn start(config: ObserverConfig) -> Result<Self, ObserverError> {
        Self::start_with(config, ENTRIES_PER_SNAPSHOT).await
    }

    pub(crate) async fn start_with(
        ObserverConfig { data_dir, listener, advertise }: ObserverConfig,
        entries_per_snapshot: u64,
    ) -> Result<Self, ObserverError> {
        let bound = listener.local_addr().map_err(ObserverError::Listener)?;
        let address = advertise.unwrap_or_else(|| bound.into());
        let listener = listener::adopt(listener).map_err(ObserverError::Listener)?;

        let Store { node_id, log, machine, released } =
            blocking(move || Store::open(&data_dir)).await?;
        let feed = machine.feed();
        let raft =
            Raft::new(node_id, raft::config(entries_per_snapshot), Network, log.clone(), machine)
                .await
                .map_err(ObserverError::raft)?;
        if let Err(error) = take_the_lead(&raft, node_id, &address).await {
            let _ = raft.shutdown().await;
            return Err(error);
        }

        let mut tasks = JoinSet::new();
        let (proposer, proposing) = Proposer::new(raft.clone(), feed.clone(), log);
        tasks.spawn(proposing);
        let served = feed.clone();
        let converse = move |stream| session::converse(stream, proposer.clone(), served.clone());
        tasks.spawn(async move { match listener::serve(listener, converse).await {} });
        Ok(Self { address, raft, feed, tasks, released })
    }

    /// Where brokers reach it.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What is committed now.
    pub fn cluster(&self) -> Arc<Cluster> {
        self.feed.cluster()
    }

    /// Resolves if the observer can commit nothing more, as after a write to a full disk.
    pub async fn failure(&self) -> ObserverError {
        let mut metrics = self.raft.metrics();
        loop {
            if let Err(fatal) = &metrics.borrow_watched().running_state {
                return ObserverError::raft(fatal);
            }
            if metrics.changed().await.is_err() {
                return ObserverError::raft("its task ended");
            }
        }
    }

    /// Closes the listener and the connections, and returns once the directory is unlocked.
    pub async fn shutdown(self) {
        let Self { raft, mut tasks, released, .. } = self;
        tasks.shutdown().await;
        let _ = raft.shutdown().await;
        drop(raft);
        let _ = released.await;
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").field("address", &self.address).finish_non_exhaustive()
    }
}

async fn take_the_lead(raft: &Raft, node_id: u64, address: &Address) -> Result<(), ObserverError> {
    let node = BasicNode::new(address);
    let this_node = BTreeMap::from([(node_id, node.clone())]);
    if raft.is_initialized().await.map_err(ObserverError::raft)? {
        // The only voter has nobody to wait for.
        raft.trigger().elect(false).await.map_err(ObserverError::raft)?;
    } else {
        raft.initialize(this_node.clone()).await.map_err(ObserverError::raft)?;
    }
    let metrics =
        raft.wait_for_recovery(Some(RECOVERY_DEADLINE)).await.map_err(ObserverError::raft)?;
    raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(ObserverError::raft)?;

    if metrics.membership_config.membership().get_node(&node_id) != Some(&node) {
        let moved = ChangeMembers::SetNodes(this_node);
        raft.change_membership(moved, true).await.map_err(ObserverError::raft)?;
    }
    Ok(())
}
