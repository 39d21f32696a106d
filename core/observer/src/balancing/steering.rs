//! One term's balancer. It plans on a blocking thread, since Raft and liveness share this one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_balancer::{
    Balancer, Config, DEFAULT_POLICY, PlanError, PlannedMove, Policy, Registry,
};
use millrace_metadata::message::LoadReport;
use millrace_metadata::{BrokerId, Cluster, PartitionKey, Rearrangement};
use tokio::sync::{Mutex, Notify, mpsc, oneshot, watch};
use tokio::time::timeout_at;

use super::words;
use crate::console::{Decision, Usage};

pub(super) const DEPOSED: &str = "the leading observer changed: try again";

/// Consoles whose BALANCE has not been taken up yet. Further ones wait.
const TRIGGERS: usize = 16;

pub(super) type Trigger = oneshot::Sender<Result<Vec<Decision>, String>>;

pub(crate) struct Steering {
    state: Arc<Mutex<State>>,
    triggers: mpsc::Sender<Trigger>,
    /// Apart from the state, so that it can be read while a plan is being made.
    problem: watch::Sender<Option<String>>,
    /// A report may bring the balancer's deadline forward.
    reported: Notify,
}

struct State {
    balancer: Balancer,
    free_bytes: BTreeMap<BrokerId, u64>,
}

impl Steering {
    pub(super) fn new(grace: Duration) -> (Arc<Self>, mpsc::Receiver<Trigger>) {
        let balancer = Balancer::new(Config { grace, ..Config::default() });
        let state = State { balancer, free_bytes: BTreeMap::new() };
        let (triggers, triggered) = mpsc::channel(TRIGGERS);
        let state = Arc::new(Mutex::new(state));
        let (problem, reported) = Default::default();
        (Arc::new(Self { state, triggers, problem, reported }), triggered)
    }

    pub(crate) async fn trigger(&self) -> Result<Vec<Decision>, String> {
        let (reply, begun) = oneshot::channel();
        let _ = self.triggers.send(reply).await;
        begun.await.unwrap_or_else(|_| Err(DEPOSED.into()))
    }

    pub(crate) async fn plan(&self, cluster: Arc<Cluster>) -> Result<Vec<Decision>, String> {
        self.think(cluster, |balancer, cluster, policy| {
            let plan = balancer.plan(cluster, policy, Instant::now())?;
            let describe =
                |it: PlannedMove| words::decision(cluster, it.partition, &it.step, it.reason);
            Ok(plan.moves.into_iter().map(describe).collect())
        })
        .await
    }

    /// Of the brokers that are alive.
    pub(crate) async fn usage(&self, cluster: &Cluster) -> Usage {
        let state = self.state.lock().await;
        let mut free_bytes = state.free_bytes.clone();
        free_bytes.retain(|&broker, _| cluster.is_alive(broker));
        let partitions = cluster.topics_unsorted().flat_map(|topic| topic.partitions());
        let ids = partitions.flat_map(|partition| &partition.replicas).map(|replica| replica.id);
        let replicas = ids.map(|id| (id, state.balancer.load_of(id))).collect();
        Usage { free_bytes, replicas, problem: self.problem() }
    }

    /// Why the last run failed.
    pub(crate) fn problem(&self) -> Option<String> {
        self.problem.borrow().clone()
    }

    pub(super) async fn take_report(&self, broker: BrokerId, report: LoadReport, arrived: Instant) {
        let mut state = self.state.lock().await;
        state.balancer.handle_load(broker, &report, arrived);
        state.free_bytes.insert(broker, report.free_bytes);
        self.reported.notify_one();
    }

    /// The steps to propose now.
    pub(super) async fn poll(
        &self,
        cluster: Arc<Cluster>,
        is_triggered: bool,
    ) -> Result<Vec<(Rearrangement, Decision)>, String> {
        self.think(cluster, move |balancer, cluster, policy| {
            if is_triggered {
                balancer.trigger();
            }
            let steps = balancer.poll(cluster, policy, Instant::now())?;
            let describe = |(it, reason): (Rearrangement, String)| {
                let decision = words::decision(cluster, it.partition, &it.step, reason);
                (it, decision)
            };
            Ok(steps.into_iter().map(describe).collect())
        })
        .await
    }

    pub(super) async fn handle_refused(&self, partitions: &[PartitionKey]) {
        let (mut state, now) = (self.state.lock().await, Instant::now());
        partitions.iter().for_each(|&partition| state.balancer.handle_refused(partition, now));
    }

    /// Resolves when the balancer wants to be polled.
    pub(super) async fn until_deadline(&self) {
        loop {
            let deadline = self.state.lock().await.balancer.deadline();
            // It has none before its first poll.
            let Some(deadline) = deadline else { return };
            if timeout_at(deadline.into(), self.reported.notified()).await.is_err()
                || deadline <= Instant::now()
            {
                return;
            }
        }
    }

    /// Logs each problem once, however often it comes back in a row.
    pub(super) fn set_problem(&self, problem: Option<&String>) {
        let before = self.problem.send_replace(problem.cloned());
        if let Some(problem) = problem.filter(|_| problem != before.as_ref()) {
            tracing::warn!("the balancer failed, and will keep trying: {problem}");
        }
    }

    async fn think<T: Send + 'static>(
        &self,
        cluster: Arc<Cluster>,
        work: impl FnOnce(&mut Balancer, &Cluster, &dyn Policy) -> Result<T, PlanError> + Send + 'static,
    ) -> Result<T, String> {
        let mut state = self.state.clone().lock_owned().await;
        let thinking = tokio::task::spawn_blocking(move || {
            let (registry, name) = (Registry::default(), &cluster.balancing().policy);
            let policy = registry.get(name).ok_or_else(|| {
                format!("this observer has no policy {name:?}: upgrade it, or use BALANCE POLICY {DEFAULT_POLICY}")
            })?;
            work(&mut state.balancer, &cluster, &*policy).map_err(|error| error.to_string())
        });
        thinking.await.map_err(|error| error.to_string())?
    }
}
