//! One run of the executors: recovering, registering, serving, and handing over.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, future, stream};
use millrace_metadata::message::{Identity, Invitation};
use millrace_metadata::{Cluster, RegisterError, ReplicaId, Version};
use millrace_observer::{Link, LinkError};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::catalog::Cataloguer;
use super::site::Site;
use super::{Ending, Notice, accept, administrator, calls, joining};
use crate::BrokerError;
use crate::connection::Listener;
use crate::disk::LocalDisk;
use crate::executor::{Cores, Message, Shared};
use crate::herd::Herd;
use crate::metrics::Stage;
use crate::startup::data_dir;

/// How long a stop waits for its partitions to get other leaders. One election of observers fits.
const HAND_OVER_DEADLINE: Duration = Duration::from_secs(3);
/// How long a new replica waits for its name to be on disk. A slow disk must not hold up metadata.
const CATALOG_DEADLINE: Duration = Duration::from_millis(250);

pub(super) async fn run_executors(site: &mut Site<'_>) -> Result<Ending, BrokerError> {
    site.watch.enter(Stage::Recovering);
    let reserve = site.data_dir.reserve.clone();
    let herd = Herd::around(&site.data_dir.lock_path()).map(Arc::new);
    let disk = LocalDisk { direct: site.data_dir.has_direct_io(), reserve, herd };
    let has_served = site.data_dir.identity().broker_id.is_some();
    let recovered = Cores::recover(&disk, &site.resources, &site.data_dir.path, has_served).await?;
    site.watch.enter(Stage::Joining);
    let link = match joining::register(site, &recovered).await? {
        ControlFlow::Continue(link) => link,
        ControlFlow::Break(ending) => {
            recovered.abandon();
            return Ok(ending);
        }
    };
    site.watch.enter(Stage::Recovering);
    let (cluster_id, broker_id) = (Some(link.cluster_id()), Some(link.broker_id()));
    let observers = link.observers();
    let identity = data_dir::Identity { cluster_id, broker_id, ..site.identity(&observers) };
    site.data_dir.remember(identity).await?;

    let entrance = site.entrance.clone();
    let (shared, called) =
        Shared::new(site.settings, &site.resources, &link, disk.clone(), entrance);
    let shared = Arc::new(shared);
    let mut changes = link.cluster();
    let cluster = changes.borrow_and_update().clone();
    let newest = recovered.logs.iter().map(|log| ReplicaId(log.0)).max();
    if let Some(unknown) = newest.filter(|id| *id >= cluster.next_replica_id()) {
        return Err(BrokerError::MetadataTooOld(unknown));
    }
    shared.published.send_replace(cluster.version());
    let catalog = Cataloguer::start(&site.data_dir, link.broker_id(), &cluster).await;
    let catalogued = catalog.done.subscribe();
    let cores = recovered.serve(&shared, cluster).await?;
    disk.herd.iter().for_each(|herd| herd.end());
    let watched = shared.clone();
    link.beat_while(move || watched.are_cores_responsive());

    // Clients who come early wait in the backlog, since a refused login is never tried again.
    let serving = async {
        let is_ready = tokio::select! {
            biased;
            appointed = administrator::appoint(&link, &shared) => appointed.map(|()| true)?,
            // Serving ends at once, in the way that either of these calls for.
            () = site.stop.wait() => false,
            _ = link.failure() => false,
        };
        let _watched = site.watch.serve(&shared, &link);
        if is_ready {
            announce(site, &link, &disk);
        }
        serve(site, &link, &shared, called).await
    };
    let internal = accept::callers(std::slice::from_ref(&site.internal));
    let identify = || identity_in(site, &link);
    let ending = tokio::select! {
        ending = serving => ending?,
        never = catalog.follow(changes.clone()) => match never {},
        never = publish(changes, catalogued, &shared) => match never {},
        never = calls::serve_internal(internal, &site.trust, identify, Some(&shared)) => match never {},
        Err(error) = remember_observers(site, &link) => return Err(error),
    };
    cores.stop(&shared).await;
    Ok(ending)
}

fn announce(site: &Site<'_>, link: &Link, disk: &LocalDisk) {
    let path = site.data_dir.path.display();
    if !disk.direct {
        tracing::warn!(
            "the file system of {path} has no direct I/O, so the page cache is used, which is \
             slower; ext4 and XFS have it"
        );
    }
    tracing::info!(
        "broker {} of cluster {} has CPUs {:?}, {} MiB of memory for each, and its data in {path}",
        link.broker_id(),
        link.cluster_id(),
        site.resources.cpus,
        site.resources.core_memory_bytes >> 20,
    );
    let internal = &site.internal_address;
    match site.embedded.as_ref().map(|embedded| &embedded.advertised) {
        Some(observer) => tracing::info!("internal listener on {internal}, observer on {observer}"),
        None => tracing::info!("internal listener on {internal}"),
    }
    for Listener { name, security, advertised, .. } in &site.entrance.listeners[1..] {
        tracing::info!("listener {name} ({security}) on {advertised}");
    }
    (site.notify)(Notice::Ready(&site.client_address));
    if let Some(url) = site.watch.url() {
        (site.notify)(Notice::Watching(url));
    }
}

/// Only a standalone broker without topics is free to leave while it serves. Its internal topics do
/// not count: they cannot be deleted, and offsets and transactions go with the topics that they are for.
fn identity_in(site: &Site<'_>, link: &Link) -> Identity {
    let cluster = link.cluster().borrow().clone();
    let is_standalone =
        site.embedded.is_some() && cluster.brokers().len() == 1 && link.observers().len() == 1;
    Identity {
        broker_id: Some(link.broker_id()),
        cluster_id: Some(link.cluster_id()),
        client_address: site.client_address.clone(),
        holds_data: !is_standalone || cluster.topics_unsorted().any(|topic| !topic.is_internal()),
    }
}

/// Returns with the cores drained.
async fn serve(
    site: &Site<'_>,
    link: &Link,
    shared: &Shared,
    mut called: mpsc::Receiver<std::net::TcpStream>,
) -> Result<Ending, BrokerError> {
    let callers = stream::poll_fn(|context| called.poll_recv(context)).filter_map(|stream| {
        let adopted =
            stream.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(stream));
        future::ready(adopted.ok())
    });
    let identify = || identity_in(site, link);
    let is_news = |invitation: &Invitation| invitation.cluster_id != link.cluster_id();
    let invited = calls::until_invited(callers, &site.trust, identify, is_news);
    let stopping = async {
        site.stop.wait().await;
        tracing::info!("stopping");
        site.watch.enter(Stage::Stopping);
        // Clients are served meanwhile, so that they learn of the new leaders from here.
        hand_over(link, shared).await;
    };
    let ending = tokio::select! {
        () = stopping => Ending::Stopped,
        invitation = invited => Ending::Adopted(invitation),
        never = accept::clients(&site.doors, shared, site.resources.connections) => match never {},
        error = link.failure() => match error {
            LinkError::Refused(RegisterError::Released) => {
                // The cores delete their replicas on seeing the release.
                until_published(link, shared).await;
                Ending::Released
            }
            error => return Err(error.into()),
        },
    };
    site.watch.enter(Stage::Stopping);
    // Requests in flight may still need metadata, and each other's cores.
    shared.ask_every_core(Message::Drain).await;
    Ok(match ending {
        Ending::Adopted(_) if identify().holds_data => {
            tracing::warn!("staying standalone, since a topic was created as CONNECT arrived");
            Ending::Released
        }
        ending => ending,
    })
}

async fn hand_over(link: &Link, shared: &Shared) {
    if link.cluster().borrow().brokers().all(|it| it.id == shared.broker || !it.is_alive()) {
        return;
    }
    let handing = async {
        while link.admin().hand_over().await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
        until_published(link, shared).await;
    };
    if timeout(HAND_OVER_DEADLINE, handing).await.is_err() {
        tracing::warn!("no observer answered, so this broker stops without handing over");
    }
}

async fn until_published(link: &Link, shared: &Shared) {
    let latest = link.cluster().borrow().version();
    let _ = shared.published.subscribe().wait_for(|version| *version >= latest).await.is_ok();
}

/// Every core takes on its partitions before any core routes to them.
async fn publish(
    mut changes: watch::Receiver<Arc<Cluster>>,
    mut catalogued: watch::Receiver<Version>,
    shared: &Shared,
) -> Infallible {
    while changes.changed().await.is_ok() {
        let cluster = changes.borrow_and_update().clone();
        let moving = shared.ask_every_core(|done| Message::Assign(cluster.clone(), done)).await;
        let named = catalogued.wait_for(|version| *version >= cluster.version());
        let _ = timeout(CATALOG_DEADLINE, named).await.is_ok();
        let route = if moving.contains(&true) { Message::Reroute } else { Message::Route };
        shared.ask_every_core(|done| route(cluster.clone(), done)).await;
        shared.published.send_replace(cluster.version());
    }
    // The link's failure says why.
    future::pending().await
}

/// The observers that the broker was started with may all be gone by its next start.
async fn remember_observers(site: &Site<'_>, link: &Link) -> Result<Infallible, BrokerError> {
    loop {
        let observers = link.observers();
        site.data_dir.remember(site.identity(&observers)).await?;
        link.until_observers_differ(&observers).await;
    }
}
