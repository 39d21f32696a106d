//! The broker as the HTTP server sees it, from the process's start to its end.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use millrace_http::{Attached, Exposition, HttpError, Server, Source};
use millrace_metadata::Cluster;
use millrace_observer::{Link, Observer, Trust};
use tokio::sync::watch;

use super::scrape;
use crate::Settings;
use crate::executor::Shared;

/// A core that has not run for this long is not merely slow. An unhealthy broker gets restarted.
const HUNG: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Recovering,
    Joining,
    Serving,
    Stopping,
}

/// One run of the executors.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub shared: Arc<Shared>,
    pub cluster: watch::Receiver<Arc<Cluster>>,
    pub trust: Trust,
}

#[derive(Clone, Debug, Default)]
struct State {
    stage: Stage,
    run: Option<Run>,
}

#[derive(Debug, Default)]
struct Status(Mutex<State>);

#[derive(Debug)]
pub(crate) struct Watch {
    server: Server,
    status: Arc<Status>,
    _attached: Attached,
}

/// The executors are measured until this is dropped.
#[derive(Debug)]
pub(crate) struct Serving(Arc<Status>);

impl Watch {
    pub(crate) fn start(settings: &Settings) -> Result<Self, HttpError> {
        let (server, status) = (Server::start(&settings.http)?, Arc::new(Status::default()));
        Ok(Self { _attached: server.attach(status.clone()), server, status })
    }

    pub(crate) fn url(&self) -> Option<&str> {
        self.server.url()
    }

    pub(crate) fn enter(&self, stage: Stage) {
        self.status.lock().stage = stage;
    }

    /// Serves the embedded observer's metrics and page too.
    pub(crate) fn attach(&self, observer: &Observer) -> Attached {
        self.server.attach(observer.source())
    }

    pub(crate) fn serve(&self, shared: &Arc<Shared>, link: &Link) -> Serving {
        let (shared, cluster, trust) = (shared.clone(), link.cluster(), link.trust().clone());
        let run = Some(Run { shared, cluster, trust });
        *self.status.lock() = State { stage: Stage::Serving, run };
        Serving(self.status.clone())
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        *self.0.lock() = State { stage: Stage::Stopping, run: None };
    }
}

impl Status {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source for Status {
    fn health(&self) -> Result<(), String> {
        match &*self.lock() {
            State { stage: Stage::Serving, run: Some(run) }
                if !run.shared.have_cores_run_within(HUNG) =>
            {
                Err(format!("a core has not run for {HUNG:?}"))
            }
            _ => Ok(()),
        }
    }

    fn readiness(&self) -> Result<(), String> {
        let State { stage, run } = self.lock().clone();
        let reason = match (stage, run) {
            (Stage::Recovering, _) => "recovering its logs",
            (Stage::Joining, _) => "joining its cluster",
            (Stage::Stopping, _) | (_, None) => "stopping",
            (_, Some(run)) if !run.shared.are_cores_responsive() => "a core is stuck",
            (_, Some(run)) if !run.cluster.borrow().is_alive(run.shared.broker) => {
                "the observers take it to be down"
            }
            _ => return Ok(()),
        };
        Err(reason.into())
    }

    fn cluster(&self) -> Option<Arc<Cluster>> {
        self.lock().run.as_ref().map(|run| run.cluster.borrow().clone())
    }

    fn measure(self: Arc<Self>) -> BoxFuture<'static, Exposition> {
        let run = self.lock().run.clone();
        let mut out = Exposition::default();
        out.gauge("ready", "Whether the broker is ready for clients.", self.readiness().is_ok());
        match run {
            Some(run) => scrape::scrape(run, out).boxed(),
            None => std::future::ready(out).boxed(),
        }
    }
}
