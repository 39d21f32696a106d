//! The handle to a cluster that producers, consumers and admins share.

mod metadata;
mod offsets;
mod pool;

use std::sync::Arc;

use millrace_protocol::messages::{FindCoordinatorRequest, MetadataRequest};
use tokio::runtime::Handle;
use tokio::time::Instant;

use self::metadata::Known;
pub(crate) use self::metadata::{Broker, MAX_AGE, TopicView};
use self::pool::Pool;
use crate::backoff::Backoff;
use crate::connection::Call;
use crate::error::check;
use crate::lock::Lock;
use crate::security::Security;
use crate::{ClientConfig, Error, ErrorKind, Result};

#[derive(Debug)]
struct Shared {
    config: ClientConfig,
    security: Security,
    runtime: Handle,
    known: Lock<Known>,
    pool: Pool,
}

/// A connection to a cluster. Clones are cheap, and share sockets and what is known of leaders.
///
/// It reconnects by itself, and follows leaders as they move.
#[derive(Clone, Debug)]
pub struct Client(Arc<Shared>);

impl Client {
    /// Reaches one of the bootstrap brokers, and learns of the others from it.
    ///
    /// This tries each address once, so that a wrong one fails quickly. It must run on a tokio
    /// runtime with I/O and time enabled, where the client's background work then runs too.
    pub async fn connect(config: impl Into<ClientConfig>) -> Result<Self> {
        let config = config.into();
        let pool = Pool::new(config.checked_addresses()?);
        let (security, runtime) = (Security::load(&config).await?, Handle::current());
        let known = Lock::default();
        let client = Self(Arc::new(Shared { config, security, runtime, known, pool }));
        let first = client.any_connection().await?;
        match client.metadata(&MetadataRequest::default()).await {
            Ok(_) => Ok(client),
            // A broker that requires a login hangs up on any other request, and gives no reason.
            Err(error) if error.kind() == ErrorKind::Network && client.config().login.is_none() => {
                let probe =
                    async { client.open(first.address()).await.ok()?.demand_for_login().await };
                Err(probe.await.unwrap_or(error))
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn config(&self) -> &ClientConfig {
        &self.0.config
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// Repeats `attempt` while its failure may pass, until the retry timeout.
    pub(crate) async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let deadline = Instant::now() + self.config().retry_timeout;
        let mut backoff = Backoff::new();
        loop {
            match attempt().await {
                Err(error) if error.is_retriable() && Instant::now() < deadline => {
                    tracing::debug!(%error, "retrying");
                }
                result => return result,
            }
            tokio::time::sleep_until(deadline.min(Instant::now() + backoff.next())).await;
        }
    }

    /// Asks which broker coordinates `group`.
    pub(crate) async fn coordinator(&self, group: &str) -> Result<i32> {
        self.find_coordinator(Coordinated::Group, group).await
    }

    pub(crate) async fn find_coordinator(&self, kind: Coordinated, key: &str) -> Result<i32> {
        kind.check(key)?;
        let request = FindCoordinatorRequest {
            key: key.to_owned(),
            key_type: kind as i8,
            ..Default::default()
        };
        let call = Call { max_version: 3, ..Call::default() };
        let found = self.any_connection().await?.send_with(&request, call).await?;
        let noun = if kind == Coordinated::Group { "group" } else { "transactional id" };
        let what = format_args!("cannot find the coordinator of {noun} {key}");
        check(found.error_code, what, found.error_message.as_deref())
            .inspect_err(|_| self.doubt())?;
        let broker = Broker { id: found.node_id, host: found.host, port: found.port };
        self.0.known.lock().brokers.insert(broker.id, broker);
        Ok(found.node_id)
    }
}

/// What has a coordinator, numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coordinated {
    Group = 0,
    Transaction = 1,
}

impl Coordinated {
    /// The wire cannot carry a longer id, and a shortened one would name another.
    pub(crate) fn check(self, id: &str) -> Result<()> {
        if (1..=i16::MAX as usize).contains(&id.len()) {
            return Ok(());
        }
        let noun = if self == Self::Group { "a group's id" } else { "a transactional id" };
        Err(Error::new(ErrorKind::InvalidArgument, format!("{noun} must have 1 to 32767 bytes")))
    }
}

pub(crate) fn check_group_id(id: &str) -> Result<()> {
    Coordinated::Group.check(id)
}
