//! A broker's connections to the observers: a session with the leader, and heartbeats to all.

mod admin;
mod connection;
mod heartbeats;
mod search;

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use admin::{Admin, AdminError, Results, Versioned};
use millrace_metadata::message::Heartbeat;
use millrace_metadata::{
    Address, BrokerEpoch, BrokerId, Cluster, ClusterId, DirectoryId, Incarnation, Listener,
    RegisterError, Registered, Registration,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::admin::Call;
use self::connection::Connection;
use self::heartbeats::{Gate, Heart};
use self::search::{Search, View};
use crate::{Position, Refusal, Trust, WireError, random_id};

/// Requests waiting to be sent. When it is full, callers wait.
const QUEUE: usize = 64;

/// How long requests wait for a new leader before they are refused. One election fits in it.
const HOLD: Duration = Duration::from_millis(1800);

#[derive(Clone, Debug)]
pub struct LinkConfig {
    /// Where to look. One of these that holds another cluster is an error.
    pub observers: Vec<Address>,
    /// The members that the broker knew of when it last ran.
    pub remembered: Vec<Address>,
    /// The longest pause between calls to an observer that cannot be reached.
    pub retry_interval: Duration,
    /// The cluster that the broker's data belongs to, if it has ever joined one.
    pub cluster_id: Option<ClusterId>,
    /// `None` takes the id that this directory had before, or else a new one.
    pub broker_id: Option<BrokerId>,
    /// Drawn with [`random_id`] and made durable before the first connection.
    pub directory: DirectoryId,
    pub client_address: Address,
    /// Beside the main one.
    pub listeners: Vec<Listener>,
    pub internal_address: Address,
    pub rack: Option<String>,
    pub cores: u16,
    /// Whether recovery cut an unfinished write.
    pub was_cut: bool,
    pub trust: Trust,
}

/// What trying again cannot cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Refused(#[from] RegisterError),
    #[error("cannot use {address} as the observer: {cause}; check the address")]
    NotAnObserver { address: Address, cause: String },
    #[error("cannot join the observer at {address}: {refusal}")]
    Untrusted { address: Address, refusal: Refusal },
    #[error(
        "the observer is back at term and version {observer}, after this broker saw {broker}: \
         give the observer its latest directory"
    )]
    WentBack { observer: Position, broker: Position },
}

/// One incarnation of a broker. It follows the leading observer by itself until it is dropped.
pub struct Link {
    registered: Registered,
    cluster: watch::Receiver<Arc<Cluster>>,
    view: watch::Sender<View>,
    gate: Gate,
    admin: Admin,
    trust: Trust,
    failure: watch::Receiver<Option<LinkError>>,
    _task: JoinSet<()>,
}

impl Link {
    /// Registers the broker. While no leader can be reached, it says so once and keeps trying.
    pub async fn connect(config: LinkConfig) -> Result<Self, LinkError> {
        let view = watch::Sender::new(View::new(config.remembered));
        let trust = config.trust;
        let search = Search {
            trust: trust.clone(),
            given: config.observers,
            retry_interval: config.retry_interval,
            view: view.clone(),
        };
        let mut registration = Registration {
            cluster_id: config.cluster_id,
            broker_id: config.broker_id,
            directory: config.directory,
            incarnation: Incarnation::new(random_id()),
            reconnecting: false,
            client_address: config.client_address,
            listeners: config.listeners,
            internal_address: config.internal_address,
            rack: config.rack,
            cores: config.cores,
            was_cut: config.was_cut,
        };
        let (connection, registered, first) =
            search.join(&registration, Position::default()).await?;
        let Registered { cluster_id, broker_id, .. } = registered;
        registration.cluster_id = Some(cluster_id);
        registration.broker_id = Some(broker_id);
        registration.reconnecting = true;

        let (calls, queue) = mpsc::channel(QUEUE);
        let (publish, cluster) = watch::channel(Arc::new(first));
        let (fail, failure) = watch::channel(None);
        let gate = Arc::new(OnceLock::new());
        let heart = Heart {
            beat: Heartbeat { cluster_id, broker_id, incarnation: registration.incarnation },
            trust: trust.clone(),
            gate: gate.clone(),
            view: view.clone(),
            cluster: cluster.clone(),
        };
        let (mut task, changes) = (JoinSet::new(), cluster.clone());
        task.spawn(async move {
            let error = tokio::select! {
                Err(error) = maintain(connection, &search, &registration, queue, &publish) => error,
                error = until_ousted(changes, heart.beat) => error.into(),
                never = heart.run() => match never {},
            };
            fail.send_replace(Some(error));
        });
        let admin = Admin::new(calls);
        Ok(Self { registered, cluster, view, gate, admin, trust, failure, _task: task })
    }

    pub fn cluster_id(&self) -> ClusterId {
        self.registered.cluster_id
    }

    pub fn broker_id(&self) -> BrokerId {
        self.registered.broker_id
    }

    pub fn broker_epoch(&self) -> BrokerEpoch {
        self.registered.epoch
    }

    /// Includes this registration from the start, and its version only rises.
    pub fn cluster(&self) -> watch::Receiver<Arc<Cluster>> {
        self.cluster.clone()
    }

    /// The quorum's members, as its leader last gave them.
    pub fn observers(&self) -> Vec<Address> {
        self.view.borrow().members.clone()
    }

    /// Resolves once [`Link::observers`] differs from `known`.
    pub async fn until_observers_differ(&self, known: &[Address]) {
        let _ = self.view.subscribe().wait_for(|view| view.members != known).await.is_ok();
    }

    /// From now on a heartbeat is sent only while `is_healthy` holds. Only the first call counts.
    pub fn beat_while(&self, is_healthy: impl Fn() -> bool + Send + Sync + 'static) {
        let _ = self.gate.set(Box::new(is_healthy));
    }

    pub fn admin(&self) -> Admin {
        self.admin.clone()
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Resolves if the link has given up for good. The broker should then stop serving.
    pub async fn failure(&self) -> LinkError {
        let mut failure = self.failure.clone();
        let error = failure.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        error.expect("the link's task ends only with an error")
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Link").field("registered", &self.registered).finish_non_exhaustive()
    }
}

/// Resolves once the cluster has released this broker, or given its id to another process.
async fn until_ousted(mut changes: watch::Receiver<Arc<Cluster>>, us: Heartbeat) -> RegisterError {
    loop {
        match changes.borrow_and_update().broker(us.broker_id) {
            Some(broker) if broker.is_released() => return RegisterError::Released,
            Some(broker) if broker.incarnation == us.incarnation => {}
            _ => return RegisterError::Superseded,
        }
        if changes.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

async fn maintain(
    mut connection: Connection,
    search: &Search,
    registration: &Registration,
    mut queue: mpsc::Receiver<Call>,
    publish: &watch::Sender<Arc<Cluster>>,
) -> Result<Infallible, LinkError> {
    let mut view = search.view.subscribe();
    loop {
        let (observer, term) = (connection.address.clone(), connection.term);
        // A leader that froze closes nothing. The others' answers to heartbeats tell of its heir.
        let replaced = async { view.wait_for(|view| view.term > term).await.is_ok() };
        let cause = tokio::select! {
            cause = connection.run(&mut queue, publish) => cause,
            _ = replaced => WireError::Deposed,
        };
        tracing::warn!("lost the observer at {observer}: {cause}");

        // Callers have no timers of ours to wake them, so none is left waiting for a leader.
        let refuse_calls = async {
            tokio::time::sleep(HOLD).await;
            while let Some(call) = queue.recv().await {
                let _ = call.reply.send(Err(AdminError::Unavailable));
            }
            std::future::pending::<Infallible>().await
        };
        let seen = Position::new(term, publish.borrow().version());
        let joined = tokio::select! {
            joined = search.join(registration, seen) => joined?,
            never = refuse_calls => match never {},
        };
        connection = joined.0;
        publish.send_replace(Arc::new(joined.2));
        tracing::info!("reconnected to the observer at {}", connection.address);
    }
}
