//! The control thread: start-up, accepting, metadata and shutdown. Nothing here is on the data path.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future;
use millrace_metadata::message::Identity;
use millrace_metadata::{Address, Cluster, ReplicaId};
use millrace_observer::{Link, LinkConfig, Observer, ObserverConfig, serve_identity};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::disk::LocalDisk;
use crate::executor::{Cores, Message, Shared};
use crate::startup::data_dir::{self, DataDir};
use crate::startup::listeners::{listen, listen_internally, local_address, reachable_name};
use crate::startup::machine::{self, Resources};
use crate::{BrokerError, Settings};

/// Runs a broker until SIGTERM or SIGINT. `on_ready` gets the address for clients.
pub fn run(settings: &Settings, on_ready: impl FnOnce(&Address)) -> Result<(), BrokerError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(BrokerError::system("start the control thread"))?.block_on(async {
        let watch = |kind| signal(kind).map_err(BrokerError::system("watch for signals"));
        let (mut terminate, mut interrupt) =
            (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);
        let stop = async move {
            future::select(Box::pin(terminate.recv()), Box::pin(interrupt.recv())).await;
        };
        serve(settings, on_ready, stop).await
    })
}

async fn serve(
    settings: &Settings,
    on_ready: impl FnOnce(&Address),
    stop: impl Future<Output = ()>,
) -> Result<(), BrokerError> {
    machine::check_io_uring()?;
    let resources = Resources::plan(settings)?;
    let mut data_dir = DataDir::claim(&settings.data_dir)?;
    let known = data_dir.identity().clone();
    let listeners = listen(&settings.host, settings.port, "--port")?;
    let bound = local_address(&listeners[0])?;
    let internal = listen_internally(
        bound.ip(),
        settings.internal_port,
        known.internal_port,
        "--internal-port",
    )?;
    let listener = listen_internally(
        bound.ip(),
        settings.observer_port,
        known.observer_port,
        "--observer-port",
    )?;
    let (internal_port, observer_at) =
        (local_address(&internal)?.port(), local_address(&listener)?);

    let mut client_address = settings
        .advertise
        .clone()
        .unwrap_or_else(|| Address::new(reachable_name(&settings.host), 0));
    if client_address.port == 0 {
        client_address.port = bound.port();
    }
    let internal_host = match bound.ip().is_unspecified() {
        true => client_address.host.clone(),
        false => bound.ip().to_string(),
    };
    let internal_address = Address::new(&internal_host, internal_port);

    let advertise = Some(Address::new(internal_host, observer_at.port()));
    let observer =
        Observer::start(ObserverConfig { data_dir: data_dir.observer(), listener, advertise })
            .await?;
    let connecting = Link::connect(LinkConfig {
        observer: dialable(observer_at).into(),
        cluster_id: known.cluster_id,
        broker_id: settings.broker_id.or(known.broker_id),
        directory: known.directory,
        client_address: client_address.clone(),
        internal_address: internal_address.clone(),
        rack: None,
        cores: resources.cpus.len() as u16,
    });
    let link = tokio::select! {
        link = connecting => link?,
        error = observer.failure() => return Err(error.into()),
    };
    let (cluster_id, broker_id) = (Some(link.cluster_id()), Some(link.broker_id()));
    let (internal_port, observer_port) = (Some(internal_port), Some(observer_at.port()));
    data_dir.remember(data_dir::Identity {
        cluster_id,
        broker_id,
        internal_port,
        observer_port,
        ..known
    })?;

    let disk = LocalDisk { direct: data_dir.has_direct_io() };
    let shared = Arc::new(Shared::new(settings, &resources, &link, disk));
    let mut changes = link.cluster();
    let cluster = changes.borrow_and_update().clone();
    let cores = Cores::start(&shared, &resources, &data_dir.path, |logs| {
        match logs
            .iter()
            .map(|log| ReplicaId(log.0))
            .max()
            .filter(|id| *id >= cluster.next_replica_id())
        {
            Some(unknown) => Err(BrokerError::MetadataTooOld(unknown)),
            None => Ok(cluster.clone()),
        }
    })
    .await?;

    if !disk.direct {
        tracing::warn!(
            "the file system of {} has no direct I/O, so the page cache is used, which is slower; \
             ext4 and XFS have it",
            data_dir.path.display()
        );
    }
    tracing::info!(
        "broker {} of cluster {} has CPUs {:?}, {} MiB of memory for each, and its data in {}",
        link.broker_id(),
        link.cluster_id(),
        resources.cpus,
        resources.core_memory_bytes >> 20,
        data_dir.path.display()
    );
    tracing::info!("internal listener on {internal_address}, observer on {}", observer.address());
    on_ready(&client_address);

    let identity = Identity { broker_id, cluster_id, client_address };
    let accepting = listeners.into_iter().map(|each| accept(each, &shared, resources.connections));
    let serving = async {
        tokio::select! {
            () = stop => {}
            error = future::try_join_all(accepting) => return error.map(drop),
            Err(cause) = serve_identity(internal, identity) => {
                return Err(BrokerError::system("serve the internal listener")(cause));
            }
        }
        tracing::info!("stopping");
        // Requests in flight may still need metadata, and each other's cores.
        shared.ask_every_core(Message::Drain).await;
        Ok(())
    };
    tokio::select! {
        result = serving => result?,
        () = publish(changes, &shared) => {}
        error = observer.failure() => return Err(error.into()),
        error = link.failure() => return Err(error.into()),
    }
    cores.stop(&shared).await;
    drop(link);
    observer.shutdown().await;
    Ok(())
}

fn dialable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    address
}

/// Every core takes on its partitions before any core routes to them.
async fn publish(mut changes: watch::Receiver<Arc<Cluster>>, shared: &Shared) {
    while changes.changed().await.is_ok() {
        let cluster = changes.borrow_and_update().clone();
        shared.ask_every_core(|done| Message::Assign(cluster.clone(), done)).await;
        shared.ask_every_core(|done| Message::Route(cluster.clone(), done)).await;
        shared.published.send_replace(cluster.version());
    }
    // The link's failure says why.
    std::future::pending().await
}

/// Gives each connection to the core that has the fewest.
async fn accept(listener: TcpListener, shared: &Shared, limit: usize) -> Result<(), BrokerError> {
    const QUIET: Duration = Duration::from_secs(10);
    let listener =
        tokio::net::TcpListener::from_std(listener).map_err(BrokerError::system("listen"))?;
    let mut quiet_until = Instant::now();
    loop {
        let counts = || shared.cores.iter().map(|core| core.connections.load(Ordering::Relaxed));
        let problem = match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) if counts().sum::<usize>() < limit => {
                let (core, _) =
                    counts().enumerate().min_by_key(|(_, count)| *count).unwrap_or_default();
                shared.cores[core].connections.fetch_add(1, Ordering::Relaxed);
                shared.cores[core].mailbox.deliver(Message::Connection(stream)).await;
                continue;
            }
            Ok(_) => format!("{limit} are open; --max-connections raises the limit"),
            Err(error) => {
                tokio::time::sleep(Duration::from_millis(10)).await;
                error.to_string()
            }
        };
        if Instant::now() >= quiet_until {
            quiet_until = Instant::now() + QUIET;
            tracing::warn!("refusing connections: {problem}");
        }
    }
}
