//! Starting and stopping an observer.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::{Address, Cluster};
use millrace_space::Reserve;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::console::{Answer, Sink};
use crate::node::Node;
use crate::proposer::Proposer;
use crate::quorum::{self, Caller, Network};
use crate::raft::{self, Raft};
use crate::store::{Released, Store, blocking};
use crate::{
    BalancerConfig, ObserverError, Trust, balancing, listener, liveness, operator, session,
};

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
    pub start: Start,
    pub balancer: BalancerConfig,
    pub trust: Trust,
}

/// How an observer finds its quorum. But for `Recover`, one that has a quorum returns to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    /// Founds one at once.
    Alone,
    /// Founds one unless a member of an existing one is calling.
    FoundUnlessCalled,
    /// Joins that of these observers, however long they take to come up.
    Follow(Vec<Address>),
    /// Gives up on the other members, and carries the cluster on as the only voter.
    Recover,
}

/// A running observer. Dropping it stops it without waiting.
pub struct Observer {
    node: Arc<Node>,
    tasks: JoinSet<()>,
    /// Ends only with an error.
    seat: Mutex<JoinSet<ObserverError>>,
    released: Released,
    patience: Patience,
}

/// While it lives, a write to a full disk waits for space.
struct Patience(Reserve);

impl Drop for Patience {
    fn drop(&mut self) {
        self.0.stop_waiting();
    }
}

impl Observer {
    /// A quorum's only voter returns once it has applied all that was ever committed. Any other
    /// observer returns at once, and serves brokers when it leads.
    ///
    /// A new quorum has no metadata until the first broker that has no data registers.
    pub async fn start(config: ObserverConfig) -> Result<Self, ObserverError> {
        Self::start_with(config, ENTRIES_PER_SNAPSHOT).await
    }

    pub(crate) async fn start_with(
        ObserverConfig { data_dir, listener, advertise, start, balancer, trust }: ObserverConfig,
        entries_per_snapshot: u64,
    ) -> Result<Self, ObserverError> {
        let bound = listener.local_addr().map_err(ObserverError::Listener)?;
        let address = advertise.unwrap_or_else(|| bound.into());
        let listener = listener::adopt(listener).map_err(ObserverError::Listener)?;

        let path = data_dir.clone();
        let mut store = blocking(move || Store::open(&path)).await?;
        let patience = Patience(store.reserve.clone());
        if start == Start::Recover
            && !store.rebuild_quorum(&address).await.map_err(ObserverError::io(&data_dir))?
        {
            return Err(ObserverError::NothingToRecover(data_dir));
        }
        let Store { node_id, log, machine, released, .. } = store;
        let feed = machine.feed();
        let caller = Arc::new(Caller::new(node_id, address, trust, log.clone()));
        let (config, network) = (raft::config(entries_per_snapshot), Network(caller.clone()));
        let raft = Raft::new(node_id, config, network, log.clone(), machine).await;
        let raft = raft.map_err(ObserverError::raft)?;
        let (proposer, proposing) = Proposer::new(raft.clone(), feed.clone(), log);
        let (liveness, leads, contact, helm, reshaping) = Default::default();
        let node = Arc::new(Node {
            raft,
            feed,
            proposer,
            caller,
            liveness,
            leads,
            contact,
            helm,
            reshaping,
        });
        if let Err(error) = lead_if_alone(&node, &start).await {
            drop(patience);
            let _ = node.raft.shutdown().await;
            return Err(error);
        }

        let (mut tasks, mut seat) = (JoinSet::new(), JoinSet::new());
        tasks.spawn(proposing);
        let this = node.clone();
        tasks.spawn(async move {
            tokio::join!(quorum::watch_membership(&this), liveness::watch_brokers(&this));
        });
        let this = node.clone();
        tasks.spawn(async move { balancing::run(&this, balancer).await });
        let this = node.clone();
        let converse = move |stream, pass| session::converse(stream, pass, this.clone());
        tasks.spawn(async move { match listener::serve(listener, converse).await {} });
        let this = node.clone();
        seat.spawn(async move {
            let targets = if let Start::Follow(targets) = start { targets } else { Vec::new() };
            let Err(error) = quorum::keep_seat(&this, &targets).await;
            error
        });
        Ok(Self { node, tasks, seat: Mutex::new(seat), released, patience })
    }

    /// Where brokers reach it.
    pub fn address(&self) -> &Address {
        &self.node.caller.address
    }

    /// What this observer knows to be committed.
    pub fn cluster(&self) -> Arc<Cluster> {
        self.node.feed.cluster()
    }

    /// Its metrics, health, readiness and page, for an HTTP server.
    pub fn source(&self) -> Arc<dyn millrace_http::Source> {
        crate::web::Web::new(&self.node)
    }

    #[cfg(test)]
    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    /// Resolves once the quorum has a leader and a broker is heard from.
    pub async fn until_brokers_connect(&self) {
        let is_heard = |broker: &millrace_metadata::Broker| {
            broker.is_alive() && self.node.liveness.beats(broker.incarnation) > 0
        };
        while self.node.leader().is_none() || !self.cluster().brokers().any(is_heard) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Runs a console's line, on the leader if that is another observer. A WATCH runs until it is
    /// dropped.
    pub async fn command(&self, line: String, sink: Sink) -> Answer {
        operator::run(&self.node, line, &sink).await
    }

    /// Resolves if the observer can commit nothing more, as after a failed write, or has
    /// no place in its quorum. Each cause is reported once.
    pub async fn failure(&self) -> ObserverError {
        let mut metrics = self.node.raft.metrics();
        let mut seat = self.seat.lock().await;
        loop {
            if let Err(fatal) = &metrics.borrow_watched().running_state {
                return ObserverError::raft(fatal);
            }
            tokio::select! {
                Some(ended) = seat.join_next() => return ended.unwrap_or_else(ObserverError::raft),
                changed = metrics.changed() => if changed.is_err() {
                    return ObserverError::raft("its task ended");
                },
            }
        }
    }

    /// Passes the lead on, if this observer has it and another can take it.
    pub async fn step_down(&self) {
        quorum::step_down(&self.node).await;
    }

    /// Closes the listener and the connections, and returns once the directory is unlocked.
    pub async fn shutdown(self) {
        let Self { node, mut tasks, seat, released, patience } = self;
        drop(patience);
        tasks.shutdown().await;
        seat.into_inner().shutdown().await;
        let _ = node.raft.shutdown().await;
        node.caller.hang_up();
        drop(node);
        let _ = released.await;
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").field("address", self.address()).finish_non_exhaustive()
    }
}

async fn lead_if_alone(node: &Node, start: &Start) -> Result<(), ObserverError> {
    let raft = &node.raft;
    let voters = raft.with_raft_state(|state| {
        state.membership_state.effective().voter_ids().collect::<Vec<_>>()
    });
    match voters.await.map_err(ObserverError::raft)?[..] {
        [] if *start == Start::Alone => quorum::found(node).await?,
        // The only voter has nobody to wait for.
        [only] if only == node.id() => {
            raft.trigger().elect(false).await.map_err(ObserverError::raft)?;
        }
        _ => return Ok(()),
    }
    let leading = node.until_leading(|term| term.is_some());
    tokio::time::timeout(RECOVERY_DEADLINE, leading).await.map_err(ObserverError::raft)
}
