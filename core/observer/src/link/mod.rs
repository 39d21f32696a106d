//! A broker's connection to its observer.

mod admin;
mod connection;

use std::sync::Arc;
use std::time::Duration;

pub use admin::{Admin, AdminError, Versioned};
use millrace_metadata::{
    Address, BrokerEpoch, BrokerId, Cluster, ClusterId, DirectoryId, Incarnation, RegisterError,
    Registered, Registration, Version,
};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::admin::Call;
use self::connection::Connection;
use crate::{WireError, random_id};

/// Requests waiting to be sent. When it is full, callers wait.
const QUEUE: usize = 64;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct LinkConfig {
    pub observer: Address,
    /// The cluster that the broker's data belongs to, if it has ever joined one.
    pub cluster_id: Option<ClusterId>,
    /// `None` takes the id that this directory had before, or else a new one.
    pub broker_id: Option<BrokerId>,
    /// Drawn with [`random_id`] and made durable before the first connection.
    pub directory: DirectoryId,
    pub client_address: Address,
    pub internal_address: Address,
    pub rack: Option<String>,
    pub cores: u16,
}

/// What trying again cannot cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Refused(#[from] RegisterError),
    #[error("cannot use {address} as the observer: {cause}; check the address")]
    NotAnObserver { address: Address, cause: String },
    #[error(
        "the observer is back at metadata version {observer}, after this broker saw {broker}: \
         give the observer its latest directory"
    )]
    WentBack { observer: Version, broker: Version },
}

/// One incarnation of a broker. It reconnects by itself until it is dropped.
#[derive(Debug)]
pub struct Link {
    registered: Registered,
    cluster: watch::Receiver<Arc<Cluster>>,
    admin: Admin,
    failure: watch::Receiver<Option<LinkError>>,
    _task: JoinSet<()>,
}

impl Link {
    /// Registers the broker. While the observer cannot be reached, it says so once and keeps trying.
    pub async fn connect(config: LinkConfig) -> Result<Self, LinkError> {
        let observer = config.observer;
        let mut registration = Registration {
            cluster_id: config.cluster_id,
            broker_id: config.broker_id,
            directory: config.directory,
            incarnation: Incarnation(random_id()),
            reconnecting: false,
            client_address: config.client_address,
            internal_address: config.internal_address,
            rack: config.rack,
            cores: config.cores,
        };
        let (calls, mut queue) = mpsc::channel(QUEUE);
        let (connection, registered, first) = join(&observer, &registration, &mut queue).await?;
        registration.cluster_id = Some(registered.cluster_id);
        registration.broker_id = Some(registered.broker_id);
        registration.reconnecting = true;

        let (publish, cluster) = watch::channel(Arc::new(first));
        let (fail, failure) = watch::channel(None);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let Err(error) = maintain(connection, &observer, &registration, queue, publish).await;
            fail.send_replace(Some(error));
        });
        Ok(Self { registered, cluster, admin: Admin::new(calls), failure, _task: task })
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

    pub fn admin(&self) -> Admin {
        self.admin.clone()
    }

    /// Resolves if the link has given up for good. The broker should then stop.
    pub async fn failure(&self) -> LinkError {
        let mut failure = self.failure.clone();
        let error = failure.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        error.expect("the link's task ends only with an error")
    }
}

async fn maintain(
    mut connection: Connection,
    observer: &Address,
    registration: &Registration,
    mut queue: mpsc::Receiver<Call>,
    publish: watch::Sender<Arc<Cluster>>,
) -> Result<std::convert::Infallible, LinkError> {
    loop {
        let cause = connection.run(&mut queue, &publish).await;
        tracing::warn!("lost the observer at {observer}: {cause}");
        tokio::time::sleep(FIRST_RETRY).await;
        let cluster;
        (connection, _, cluster) = join(observer, registration, &mut queue).await?;
        let seen = publish.borrow().version();
        if cluster.version() < seen {
            return Err(LinkError::WentBack { observer: cluster.version(), broker: seen });
        }
        publish.send_replace(Arc::new(cluster));
        tracing::info!("reconnected to the observer at {observer}");
    }
}

async fn join(
    observer: &Address,
    registration: &Registration,
    queue: &mut mpsc::Receiver<Call>,
) -> Result<(Connection, Registered, Cluster), LinkError> {
    let mut pause = FIRST_RETRY;
    loop {
        match Connection::open(observer, registration).await {
            Ok(answer) => return Ok(answer?),
            // A running broker outlasts whatever has borrowed its observer's port.
            Err(WireError::Message(cause)) if !registration.reconnecting => {
                let (address, cause) = (observer.clone(), cause.to_string());
                return Err(LinkError::NotAnObserver { address, cause });
            }
            Err(cause) if pause == FIRST_RETRY => {
                tracing::warn!(
                    "cannot reach the observer at {observer}: {cause}; will keep trying"
                );
            }
            Err(_) => {}
        }
        // Callers have no timers of ours to wake them, so none is left waiting for the observer.
        let refuse_calls = async {
            while let Some(call) = queue.recv().await {
                let _ = call.reply.send(Err(AdminError::Unavailable));
            }
            std::future::pending::<()>().await;
        };
        let _ = tokio::time::timeout(pause, refuse_calls).await;
        pause = SLOWEST_RETRY.min(pause * 2);
    }
}
