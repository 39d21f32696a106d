//! What an observer serves over HTTP: metrics, health, readiness and the page.
//!
//! Nothing here runs unless it is asked for. What the page needs from brokers is gathered on
//! demand, shared by all who are looking, and let go soon after.

mod assets;
mod census;
mod groups;
mod memo;
mod metrics;
mod moves;
mod overview;
mod query;
mod quorum;
mod rates;
#[cfg(test)]
mod tests;
mod topics;

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::future::BoxFuture;
use millrace_http::{Exposition, Source};
use millrace_metadata::Cluster;
use openraft::async_runtime::WatchReceiver;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::memo::Memo;
use self::query::Query;
use self::rates::Rates;
use crate::console::{Groups, Usage};
use crate::node::Node;

const STOPPED: &str = "the observer has stopped";
/// However many are looking, brokers are asked for their vitals no more often than this.
const VITALS_LIFE: Duration = Duration::from_millis(900);
/// The same for what grows with the number of partitions.
const SURVEY_LIFE: Duration = Duration::from_millis(1900);
/// The balancer's figures are locked while it plans, and the page does without them meanwhile.
const PLANNING: Duration = Duration::from_millis(500);

pub(crate) struct Web {
    /// Weak, since the observer's directory stays locked for as long as the node lives.
    node: Weak<Node>,
    rates: Mutex<Rates>,
    overview: Memo<Bytes>,
    usage: Memo<Usage>,
    groups: Memo<Groups>,
}

type Reply = Result<Response, (StatusCode, &'static str)>;

impl Web {
    pub(crate) fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            node: Arc::downgrade(node),
            rates: Mutex::default(),
            overview: Memo::new(VITALS_LIFE),
            usage: Memo::new(SURVEY_LIFE),
            groups: Memo::new(SURVEY_LIFE),
        })
    }

    fn node(&self) -> Result<Arc<Node>, (StatusCode, &'static str)> {
        self.node.upgrade().ok_or((StatusCode::SERVICE_UNAVAILABLE, STOPPED))
    }

    /// Empty on a follower.
    async fn usage(&self, node: &Node) -> Arc<Usage> {
        let measure = async {
            let Some(steering) = node.helm.steering_now() else { return Usage::default() };
            timeout(PLANNING, steering.usage(&node.feed.cluster())).await.unwrap_or_default()
        };
        self.usage.get(measure).await
    }

    async fn groups(&self, node: &Node) -> Arc<Groups> {
        self.groups.get(Groups::gather(node, &node.feed.cluster())).await
    }
}

impl Source for Web {
    fn health(&self) -> Result<(), String> {
        let metrics = self.node.upgrade().ok_or(STOPPED)?.raft.metrics();
        let is_running = metrics.borrow_watched().running_state.is_ok();
        is_running.then_some(()).ok_or_else(|| "Raft has stopped: see the observer's log".into())
    }

    fn readiness(&self) -> Result<(), String> {
        self.health()?;
        Ok(self.node.upgrade().ok_or(STOPPED)?.check_contact()?)
    }

    fn cluster(&self) -> Option<Arc<Cluster>> {
        Some(self.node.upgrade()?.feed.cluster())
    }

    fn measure(self: Arc<Self>) -> BoxFuture<'static, Exposition> {
        Box::pin(async move {
            match self.node.upgrade() {
                Some(node) => metrics::measure(&node).await,
                None => Exposition::default(),
            }
        })
    }

    fn routes(self: Arc<Self>) -> Option<Router> {
        let api = Router::new()
            .route("/api/overview", get(overview))
            .route("/api/topics", get(topics))
            .route("/api/partitions", get(partitions))
            .route("/api/groups", get(groups))
            .route("/api/offsets", get(offsets));
        Some(api.with_state(self).merge(assets::routes()))
    }
}

fn json(body: Bytes) -> Reply {
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// For work that grows with the number of partitions, since Raft and liveness share this thread.
async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is stopping, and this task with it.
        Err(_) => std::future::pending().await,
    }
}

async fn compose(work: impl FnOnce() -> Value + Send + 'static) -> Reply {
    json(apart(move || work().to_string().into()).await)
}

async fn overview(State(web): State<Arc<Web>>) -> Reply {
    let node = web.node()?;
    let gather = async {
        let (usage, mut rates) = (web.usage(&node).await, web.rates.lock().await);
        Bytes::from(overview::gather(&node, &usage, &mut rates).await.to_string())
    };
    json(Bytes::clone(&*web.overview.get(gather).await))
}

async fn topics(State(web): State<Arc<Web>>, query: Query) -> Reply {
    let node = web.node()?;
    let (usage, cluster) = (web.usage(&node).await, node.feed.cluster());
    compose(move || topics::list(&cluster, &usage, &query)).await
}

async fn partitions(State(web): State<Arc<Web>>, query: Query) -> Reply {
    let node = web.node()?;
    let (usage, cluster) = (web.usage(&node).await, node.feed.cluster());
    compose(move || topics::partitions(&cluster, &usage, &query)).await
}

async fn groups(State(web): State<Arc<Web>>, query: Query) -> Reply {
    let groups = web.groups(&*web.node()?).await;
    compose(move || groups::list(&groups, &query)).await
}

async fn offsets(State(web): State<Arc<Web>>, query: Query) -> Reply {
    let groups = web.groups(&*web.node()?).await;
    compose(move || groups::offsets(&groups, &query)).await
}
