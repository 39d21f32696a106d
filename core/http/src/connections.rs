//! Accepting connections, and ending those that keep their place for nothing.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use millrace_security::tls::Reloading;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::TlsAcceptor;

use crate::routes::Routes;

/// One more closes the one that has been silent longest, so that idlers cannot shut a probe out.
pub(crate) const CONNECTIONS: usize = 32;
/// Those that have not logged in are closed first, once there are this many. With no room of
/// their own, probes and new logins would close each other.
const STRANGERS: usize = CONNECTIONS / 4;
/// For the TLS handshake and the first request's headers.
const OPENING: Duration = Duration::from_secs(5);
/// From one request's headers to the next one's, however slowly the response is taken.
const IDLE: Duration = Duration::from_secs(40);
/// Between two connections. It limits the share of the thread that handshakes can take.
const ACCEPT_PAUSE: Duration = Duration::from_millis(2);
/// For a request's line and headers.
const HEADER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
struct Activity {
    latest: Instant,
    patience: Duration,
    has_logged_in: bool,
}

pub(crate) async fn accept(
    mut listeners: Vec<TcpListener>,
    tls: Option<Reloading<ServerConfig>>,
    routes: Arc<Routes>,
) {
    let mut tasks = JoinSet::new();
    let mut open: Vec<(watch::Receiver<Activity>, AbortHandle)> = Vec::new();
    loop {
        let caller = std::future::poll_fn(|context| {
            let mut polls = listeners.iter().map(|listener| listener.poll_accept(context));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        if let Ok((stream, address)) = caller.await {
            while tasks.try_join_next().is_some() {}
            open.retain(|(_, task)| !task.is_finished());
            if open.len() >= CONNECTIONS {
                let strangers = open.iter().filter(|(it, _)| !it.borrow().has_logged_in).count();
                open.sort_by_key(|(activity, _)| {
                    let Activity { latest, has_logged_in, .. } = *activity.borrow();
                    (has_logged_in && strangers >= STRANGERS, latest)
                });
                open.remove(0).1.abort();
            }
            let (activity, watched) = watch::channel(Activity {
                latest: Instant::now(),
                patience: OPENING,
                has_logged_in: false,
            });
            let caller = Caller { address: address.ip(), activity, routes: routes.clone() };
            open.push((watched, tasks.spawn(caller.serve(stream, tls.as_ref().map(acceptor)))));
        }
        // Each is first in turn, so that a flood on one cannot starve another.
        listeners.rotate_left(1);
        sleep(ACCEPT_PAUSE).await;
    }
}

fn acceptor(tls: &Reloading<ServerConfig>) -> TlsAcceptor {
    TlsAcceptor::from(tls.current(|reloaded| match reloaded {
        Ok(()) => tracing::info!("reloaded the certificate for HTTPS"),
        Err(error) => tracing::warn!("keeping the old certificate for HTTPS: {error}"),
    }))
}

#[derive(Clone)]
struct Caller {
    address: IpAddr,
    activity: watch::Sender<Activity>,
    routes: Arc<Routes>,
}

impl Caller {
    async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let _ = stream.set_nodelay(true);
        let talking = async {
            let Some(tls) = tls else { return self.converse(stream).await };
            match tls.accept(stream).await {
                Ok(stream) => self.converse(stream).await,
                Err(error) => tracing::debug!("refused HTTPS to {}: {error}", self.address),
            }
        };
        tokio::select! {
            () = talking => {}
            () = self.until_overdue() => {}
        }
    }

    async fn until_overdue(&self) {
        loop {
            let Activity { latest, patience, .. } = *self.activity.borrow();
            if latest.elapsed() >= patience {
                return;
            }
            sleep_until(latest + patience).await;
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let caller = self.clone();
        let service = service_fn(move |request| {
            let Caller { address, activity, routes } = caller.clone();
            activity.send_modify(|it| (it.latest, it.patience) = (Instant::now(), IDLE));
            let on_login = move || activity.send_modify(|it| it.has_logged_in = true);
            async move { Ok::<_, Infallible>(routes.answer(request, address, on_login).await) }
        });
        let mut http = http1::Builder::new();
        http.max_buf_size(HEADER_BYTES).max_header_size(HEADER_BYTES).half_close(true);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!("closed the HTTP connection of {}: {error}", self.address);
        }
    }
}
