//! Telling every observer that the broker is alive, and hearing from each who leads.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use millrace_metadata::message::{FromObserver, Heartbeat, Service, ToObserver};
use millrace_metadata::{Address, Cluster};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::search::View;
use crate::Trust;
use crate::wire::{self, WireError, within};

/// Waking for heartbeats is most of an idle observer's CPU time.
const INTERVAL: Duration = Duration::from_millis(200);
/// A cluster's only broker is never fenced for silence, so it need not wake as often.
const LONE_INTERVAL: Duration = Duration::from_secs(1);
/// After this a new connection is tried, which gets through a healed network sooner than TCP's
/// own retries do.
const ANSWER_DEADLINE: Duration = Duration::from_secs(2);
/// Well within what a restarted observer allows for the first heartbeat.
const REDIAL: Duration = Duration::from_millis(200);

/// Says whether the broker is healthy. Until it is set, the broker is starting, and is.
pub(super) type Gate = Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>;

#[derive(Clone)]
pub(super) struct Heart {
    pub(super) beat: Heartbeat,
    pub(super) trust: Trust,
    pub(super) gate: Gate,
    pub(super) view: watch::Sender<View>,
    pub(super) cluster: watch::Receiver<Arc<Cluster>>,
}

impl Heart {
    /// Keeps one task for each member of the quorum.
    pub(super) async fn run(&self) -> Infallible {
        let mut changes = self.view.subscribe();
        let (mut tasks, mut running) = (JoinSet::new(), Vec::<(Address, AbortHandle)>::new());
        loop {
            let wanted: Vec<_> = {
                let view = changes.borrow_and_update();
                let reachable = |member: &Address| match &view.alias {
                    Some((listed, reached)) if listed == member => reached.clone(),
                    _ => member.clone(),
                };
                view.members.iter().map(reachable).collect()
            };
            for (_, task) in running.extract_if(.., |(address, _)| !wanted.contains(address)) {
                task.abort();
            }
            while tasks.try_join_next().is_some() {}
            for address in wanted {
                if running.iter().all(|(known, _)| *known != address) {
                    running.push((address.clone(), tasks.spawn(self.clone().serve(address))));
                }
            }
            changes.changed().await.expect("the heart holds a sender");
        }
    }

    async fn serve(mut self, observer: Address) {
        loop {
            let Err(cause) = self.converse(&observer).await;
            cause.report(&observer);
            tracing::trace!("no heartbeats to {observer}: {cause}");
            sleep(REDIAL).await;
        }
    }

    async fn converse(&mut self, observer: &Address) -> Result<Infallible, WireError> {
        let dialing = wire::dial(&self.trust, observer, Service::Observer);
        let (mut reader, mut writer) = within(ANSWER_DEADLINE, dialing).await?;
        loop {
            if self.gate.get().is_none_or(|is_healthy| is_healthy()) {
                writer.send(ToObserver::Heartbeat(self.beat)).await?;
                match within(ANSWER_DEADLINE, reader.receive()).await? {
                    FromObserver::Quorum(it) if it.cluster_id == Some(self.beat.cluster_id) => {
                        self.view.send_if_modified(|view| view.learn(&it));
                    }
                    _ => return Err(WireError::OutOfTurn),
                }
            }
            sleep(INTERVAL).await;
            let has_company = self.cluster.wait_for(|cluster| cluster.brokers().len() > 1);
            let _ = timeout(LONE_INTERVAL - INTERVAL, has_company).await.is_ok();
        }
    }
}
