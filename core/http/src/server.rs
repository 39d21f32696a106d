//! Starting and ending the server.

use std::net::IpAddr;
use std::sync::Arc;

use millrace_metadata::Address;
use millrace_security::tls::Reloading;
use tokio::task::JoinSet;

use crate::routes::Routes;
use crate::sources::Sources;
use crate::{Attached, HttpConfig, HttpError, Source, bind, connections};

/// Dropping it closes the port and every connection.
#[derive(Debug)]
pub struct Server {
    url: Option<String>,
    sources: Sources,
    _task: JoinSet<()>,
}

impl Server {
    /// Must be called within a tokio runtime. While nobody connects, it never wakes.
    pub fn start(config: &HttpConfig) -> Result<Self, HttpError> {
        let (sources, mut task) = (Sources::default(), JoinSet::new());
        let Some(listen) = &config.listen else {
            return Ok(Self { url: None, sources, _task: task });
        };
        let tls = config.tls.as_ref().map(|files| Reloading::server(files, None)).transpose()?;
        let bound = bind::bind(listen, config)?;
        if config.needs_login && tls.is_none() && !bound.is_loopback {
            tracing::warn!(
                "HTTP logins cross the network in the clear: give --http-tls-cert and \
                 --http-tls-key"
            );
        }

        let host = match listen.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            true => rustix::system::uname().nodename().to_string_lossy().into_owned(),
            false => listen.host.clone(),
        };
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", Address::new(&host, bound.port));
        let routes = Arc::new(Routes::new(config, host, sources.clone()));
        task.spawn(connections::accept(bound.listeners, tls, routes));
        Ok(Self { url: Some(url), sources, _task: task })
    }

    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    #[must_use = "the source is served only while this is kept"]
    pub fn attach(&self, source: Arc<dyn Source>) -> Attached {
        self.sources.attach(source)
    }
}
