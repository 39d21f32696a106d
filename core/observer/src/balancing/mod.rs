//! Running the balancer while this observer leads.
//!
//! Nothing but the history outlives a term. The policy, the pins and the moves under way are all in
//! the metadata, and the load is measured again.

mod history;
mod rounds;
mod steering;
pub(crate) mod surveys;
mod words;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::history::History;
use self::steering::Steering;
use crate::console::{self, Decision};
use crate::node::Node;
use crate::operator;

const RETRY: Duration = Duration::from_secs(1);
/// A command may reach a new leader a moment before its balancer has begun.
const BEGINNING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct BalancerConfig {
    /// Set for the cluster once, at start, as `BALANCE POLICY` would.
    pub policy: Option<String>,
    /// How long a broker may be down before its replicas are rebuilt elsewhere.
    pub grace: Duration,
}

impl Default for BalancerConfig {
    fn default() -> Self {
        Self { policy: None, grace: millrace_balancer::Config::default().grace }
    }
}

/// The console's and the page's way to the balancer.
#[derive(Default)]
pub(crate) struct Helm {
    steering: watch::Sender<Option<Arc<Steering>>>,
    history: Mutex<History>,
}

impl Helm {
    pub(crate) async fn steering(&self) -> Result<Arc<Steering>, String> {
        let mut steering = self.steering.subscribe();
        let found = timeout(BEGINNING, steering.wait_for(Option::is_some)).await;
        found.ok().and_then(|found| found.ok()?.clone()).ok_or_else(|| steering::DEPOSED.into())
    }

    /// Without waiting for a new leader's balancer to begin.
    pub(crate) fn steering_now(&self) -> Option<Arc<Steering>> {
        self.steering.borrow().clone()
    }

    pub(crate) fn history(&self) -> Vec<(Duration, Decision)> {
        self.past().recent()
    }

    pub(crate) fn past(&self) -> MutexGuard<'_, History> {
        self.history.lock().expect("nothing panics while holding the history")
    }
}

pub(crate) async fn run(node: &Node, BalancerConfig { policy, grace }: BalancerConfig) {
    tokio::join!(choose_policy(node, policy), serve_terms(node, grace));
}

/// Through whichever observer leads, so that the flag and the console are the same word.
async fn choose_policy(node: &Node, policy: Option<String>) {
    let Some(policy) = policy else { return };
    loop {
        node.until(Node::known_term).await;
        let cluster = node.feed.cluster();
        if cluster.id().is_none() {
            node.feed.until_past(cluster.version()).await;
            continue;
        }
        let line = format!("BALANCE POLICY {policy}");
        if operator::run(node, line, &console::channel().0).await.is_ok() {
            return;
        }
        sleep(RETRY).await;
    }
}

async fn serve_terms(node: &Node, grace: Duration) {
    loop {
        let term = node.until(Node::led_term).await;
        let (steering, triggers) = Steering::new(grace);
        node.helm.steering.send_replace(Some(steering.clone()));
        tokio::select! {
            biased;
            () = node.until_leading(|now| now != Some(term)) => {}
            never = surveys::run(node, &steering) => match never {},
            never = rounds::run(node, &steering, triggers) => match never {},
        }
        node.helm.steering.send_replace(None);
    }
}
