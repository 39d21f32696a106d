//! The control thread: start-up, accepting, metadata and shutdown. Nothing here is on the data path.

mod accept;
mod administrator;
mod calls;
mod catalog;
mod joining;
mod report;
mod serving;
mod site;
mod trust;

use std::fmt;

use futures_util::future;
use millrace_metadata::Address;
use millrace_metadata::message::Invitation;
use millrace_observer::{Observer, ObserverError};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::site::Site;
use crate::startup::machine;
use crate::{BrokerError, Settings};

/// What the operator should see whatever the log level.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// This and the next two have the address for clients.
    Joining(&'a Address),
    /// Repeated whenever the broker joins a cluster again.
    Ready(&'a Address),
    Released(&'a Address),
    /// The URL of the metrics, and of the page if there is one.
    Watching(&'a str),
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joining(address) => write!(f, "Millrace is joining a cluster as {address}"),
            Self::Ready(address) => write!(f, "Millrace is ready on {address}"),
            Self::Released(address) => {
                write!(f, "Millrace is disconnected: CONNECT {address} takes it back")
            }
            Self::Watching(url) => write!(f, "Watch it at {url}"),
        }
    }
}

/// Why one run of the executors ended.
enum Ending {
    Stopped,
    Released,
    /// The broker holds nothing, and is to start afresh in another cluster.
    Adopted(Invitation),
}

/// Whether SIGTERM or SIGINT has arrived.
struct Stop(watch::Receiver<bool>);

impl Stop {
    fn on_signals() -> Result<Self, BrokerError> {
        let watch = |kind| signal(kind).map_err(BrokerError::system("watch for signals"));
        let (mut terminate, mut interrupt) =
            (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);
        let (arrived, stop) = watch::channel(false);
        tokio::spawn(async move {
            future::select(Box::pin(terminate.recv()), Box::pin(interrupt.recv())).await;
            arrived.send_replace(true);
        });
        Ok(Self(stop))
    }

    async fn wait(&self) {
        let _ = self.0.clone().wait_for(|has_arrived| *has_arrived).await.is_ok();
    }
}

/// Runs a broker until SIGTERM or SIGINT.
pub fn run(settings: &Settings, notify: impl Fn(Notice<'_>)) -> Result<(), BrokerError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(BrokerError::system("start the control thread"))?;
    let result = runtime.block_on(async {
        let stop = Stop::on_signals()?;
        machine::check_io_uring()?;
        let mut site = Site::claim(settings, &notify, stop)?;
        while let Some(invitation) = stay_in_cluster(&mut site).await? {
            site.change_cluster(invitation)?;
        }
        Ok(())
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Returns the invitation to another cluster, or `None` to stop. The embedded observer outlives a
/// release of its broker, since it may be a voter still.
async fn stay_in_cluster(site: &mut Site<'_>) -> Result<Option<Invitation>, BrokerError> {
    let observer = site.start_observer().await?;
    let attached = observer.as_ref().map(|observer| site.watch.attach(observer));
    let working = async {
        loop {
            match serving::run_executors(site).await? {
                Ending::Stopped => return Ok::<_, BrokerError>(None),
                Ending::Adopted(invitation) => return Ok(Some(invitation)),
                Ending::Released => {}
            }
        }
    };
    let invitation = tokio::select! {
        ended = working => ended?,
        error = failure(observer.as_ref()) => return Err(error.into()),
    };
    drop(attached);
    if let Some(observer) = observer {
        observer.step_down().await;
        observer.shutdown().await;
    }
    Ok(invitation)
}

async fn failure(observer: Option<&Observer>) -> ObserverError {
    let Some(observer) = observer else { return future::pending().await };
    loop {
        match observer.failure().await {
            ObserverError::Removed => {
                tracing::info!("the embedded observer is no longer in the quorum");
            }
            error => return error,
        }
    }
}
