//! Answering one request.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::time::{Instant, sleep_until, timeout};

use crate::login::{Denial, Doorman};
use crate::sources::Sources;
use crate::{Exposition, HttpConfig, host, process};

/// Prometheus's default for a scrape.
const DEADLINE: Duration = Duration::from_secs(10);
/// Between two scrapes, since each takes a little from every core.
const SCRAPE_PAUSE: Duration = Duration::from_millis(50);

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
const CHALLENGE: &str = r#"Basic realm="Millrace", charset="UTF-8""#;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";
const SAFE_HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

enum Guard {
    Login(Doorman),
    Names(Vec<String>),
}

pub(crate) struct Routes {
    sources: Sources,
    guard: Guard,
    started: SystemTime,
    /// When the next scrape may begin. The one that runs holds the lock.
    next_scrape: tokio::sync::Mutex<Instant>,
    statuses: Mutex<BTreeMap<u16, u64>>,
}

fn say(status: StatusCode, text: &str) -> Response {
    (status, format!("{text}\n")).into_response()
}

fn verdict(result: Result<(), String>, word: &str) -> Response {
    match result {
        Ok(()) => say(StatusCode::OK, word),
        Err(reason) => say(StatusCode::SERVICE_UNAVAILABLE, &reason),
    }
}

fn challenge(text: &str) -> Response {
    ([(header::WWW_AUTHENTICATE, CHALLENGE)], say(StatusCode::UNAUTHORIZED, text)).into_response()
}

impl Routes {
    pub(crate) fn new(config: &HttpConfig, host: String, sources: Sources) -> Self {
        let guard = match config.needs_login {
            true => Guard::Login(Doorman::new()),
            false => Guard::Names(config.names.iter().cloned().chain([host]).collect()),
        };
        let (started, next_scrape) = (SystemTime::now(), Instant::now().into());
        Self { sources, guard, started, next_scrape, statuses: Mutex::default() }
    }

    /// `on_login` is called once the caller is let in, even where that takes no password.
    pub(crate) async fn answer(
        &self,
        request: Request<Incoming>,
        caller: IpAddr,
        on_login: impl FnOnce(),
    ) -> Response {
        let late = |_| say(StatusCode::SERVICE_UNAVAILABLE, "the answer took too long");
        let mut response =
            timeout(DEADLINE, self.route(request, caller, on_login)).await.unwrap_or_else(late);
        for (name, value) in SAFE_HEADERS {
            let entry = response.headers_mut().entry(HeaderName::from_static(name));
            entry.or_insert(HeaderValue::from_static(value));
        }
        let mut statuses = self.statuses.lock().unwrap_or_else(PoisonError::into_inner);
        *statuses.entry(response.status().as_u16()).or_default() += 1;
        response
    }

    async fn route(
        &self,
        request: Request<Incoming>,
        caller: IpAddr,
        on_login: impl FnOnce(),
    ) -> Response {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let refusal = say(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served");
            return ([(header::ALLOW, "GET, HEAD")], refusal).into_response();
        }
        let first = || self.sources.all().into_iter().next();
        match request.uri().path() {
            "/health" => return verdict(first().map_or(Ok(()), |it| it.health()), "healthy"),
            "/ready" => {
                let readiness = first().map(|it| it.readiness());
                return verdict(readiness.unwrap_or_else(|| Err("starting".into())), "ready");
            }
            _ => {}
        }
        if let Some(refusal) = self.refusal(request.headers(), caller).await {
            return refusal;
        }
        on_login();
        if request.uri().path() == "/metrics" {
            return self.scrape(request.headers()).await;
        }
        match self.sources.routes() {
            Some(routes) => TowerToHyperService::new(routes).call(request).await.into_response(),
            None => say(
                StatusCode::NOT_FOUND,
                "this serves /metrics, /health and /ready; the page is served by observers",
            ),
        }
    }

    async fn refusal(&self, headers: &HeaderMap, caller: IpAddr) -> Option<Response> {
        let doorman = match &self.guard {
            Guard::Login(doorman) => doorman,
            Guard::Names(names) => {
                // A browser always sends the header.
                let name = headers.get(header::HOST)?.to_str().unwrap_or_default();
                let text = "this server does not know that name: call it by its IP address, or \
                            give it the name with --http-names";
                return (!host::is_known(name, names))
                    .then(|| say(StatusCode::MISDIRECTED_REQUEST, text));
            }
        };
        let mut clusters = self.sources.all().into_iter().filter_map(|it| it.cluster());
        let Some(cluster) = clusters.find(|it| it.id().is_some()) else {
            let text = "no login can be checked until this process has joined its cluster";
            return Some(say(StatusCode::SERVICE_UNAVAILABLE, text));
        };
        let login = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
        Some(match doorman.check(login, caller, &cluster).await.err()? {
            Denial::NoLogin => challenge("log in as a user who may Describe the cluster"),
            Denial::WrongLogin => {
                tracing::debug!("refused an HTTP login from {caller}");
                challenge("the user name or password is wrong")
            }
            Denial::NoAcl => say(StatusCode::FORBIDDEN, "this user may not Describe the cluster"),
        })
    }

    async fn scrape(&self, headers: &HeaderMap) -> Response {
        let mut next_scrape = self.next_scrape.lock().await;
        if Instant::now() < *next_scrape {
            sleep_until(*next_scrape).await;
        }
        *next_scrape = Instant::now() + SCRAPE_PAUSE;
        let parts = join_all(self.sources.all().into_iter().map(|it| it.measure())).await;
        let statuses = self.statuses.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let started = self.started;
        let failed_logins = match &self.guard {
            Guard::Login(doorman) => doorman.failures(),
            Guard::Names(_) => 0,
        };
        let encoding = tokio::task::spawn_blocking(move || {
            let mut all = Exposition::default();
            parts.into_iter().for_each(|part| all.append(part));
            let rows = statuses.into_iter().map(|(status, count)| ([status.to_string()], count));
            all.counters("http_responses", "HTTP responses.", ["status"], rows);
            all.counter("http_failed_logins", "Wrong or abandoned HTTP logins.", failed_logins);
            process::describe(&mut all, started);
            all.encode()
        });
        let Ok(text) = encoding.await else {
            return say(StatusCode::SERVICE_UNAVAILABLE, "stopping");
        };
        *next_scrape = Instant::now() + SCRAPE_PAUSE;
        // A browser would save OpenMetrics as a file, and not show it.
        let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        let is_browser = accepted.is_some_and(|types| types.contains("text/html"));
        ([(header::CONTENT_TYPE, if is_browser { TEXT } else { OPEN_METRICS })], text)
            .into_response()
    }
}
