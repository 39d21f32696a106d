//! One pipelined connection to one broker.

mod login;
mod pipe;
mod pump;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::Request;
use millrace_protocol::messages::ApiVersionsRequest;
use millrace_protocol::messages::api_versions::ApiVersion;
use tokio::time::Instant;

use self::pipe::Pipe;
use self::stream::Stream;
use crate::error::check;
use crate::security::Security;
use crate::{ClientConfig, Error, ErrorKind, Result};

/// For a response's frame, and again for what decoding it allocates.
const MAX_RESPONSE_BYTES: usize = 512 << 20;

/// How one request differs from the usual.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    /// How long the broker may hold the request on purpose. It is added to the timeout.
    pub wait: Duration,
    pub max_version: i16,
}

impl Default for Call {
    fn default() -> Self {
        Self { wait: Duration::ZERO, max_version: i16::MAX }
    }
}

/// Closes the socket once no handle and no awaited answer is left.
#[derive(Debug)]
struct Owner(Arc<Pipe>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close(Error::new(ErrorKind::Closed, "the connection was dropped"));
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Connection {
    owner: Arc<Owner>,
    versions: Arc<[ApiVersion]>,
}

impl Connection {
    /// Connects, learns which versions the broker serves, and logs in.
    pub(crate) async fn open(
        address: &str,
        config: &ClientConfig,
        security: &Security,
    ) -> Result<Self> {
        let stream = Stream::open(address, security, config.request_timeout).await?;
        let owner = Arc::new(Owner(pump::start(stream, address, config)));
        let mut connection = Self { owner, versions: Arc::default() };
        // Every broker knows version 0.
        let served =
            connection.send_at(&ApiVersionsRequest::default(), Ok(0), Duration::ZERO).await?;
        check(served.error_code, format_args!("{address} did not list its versions"), None)?;
        connection.versions = served.api_keys.into();
        if let Some(login) = &security.login {
            connection.log_in(login.clone()).await?;
        }
        Ok(connection)
    }

    pub(crate) fn address(&self) -> &str {
        &self.owner.0.address
    }

    pub(crate) fn is_open(&self) -> bool {
        self.owner.0.is_open()
    }

    /// Takes a response's `throttle_time_ms`, for which the broker now reads nothing.
    pub(crate) fn throttle(&self, time_ms: i32) {
        if let Ok(time_ms @ 1..) = u64::try_from(time_ms) {
            tracing::debug!("{} throttles this client for {time_ms} ms", self.address());
            let until = &mut self.owner.0.state.lock().throttled_until;
            *until = (*until).max(Some(Instant::now() + Duration::from_millis(time_ms)));
        }
    }

    /// When records may be sent or fetched again, if that is not now.
    pub(crate) fn throttled_until(&self) -> Option<Instant> {
        self.owner.0.state.lock().throttled_until.filter(|until| Instant::now() < *until)
    }

    /// Whether `R` can be sent at `version` or later.
    pub(crate) fn serves<R: Request>(&self, version: i16) -> bool {
        self.version_up_to::<R>(i16::MAX).is_ok_and(|highest| highest >= version)
    }

    /// The highest version of `R` that both sides speak.
    fn version_up_to<R: Request>(&self, limit: i16) -> Result<i16> {
        let common = self.versions.iter().find(|api| api.api_key == R::KEY).and_then(|api| {
            let highest = api.max_version.min(*R::VERSIONS.end()).min(limit);
            (highest >= api.min_version.max(*R::VERSIONS.start())).then_some(highest)
        });
        common.ok_or_else(|| {
            let message = format!("{} serves no usable version of {}", self.address(), R::NAME);
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    /// Queues the request at once, so requests leave in the order of these calls.
    pub(crate) fn send<R: Request>(
        &self,
        request: &R,
    ) -> impl Future<Output = Result<R::Response>> + Send + use<R> {
        self.send_with(request, Call::default())
    }

    pub(crate) fn send_with<R: Request>(
        &self,
        request: &R,
        call: Call,
    ) -> impl Future<Output = Result<R::Response>> + Send + use<R> {
        self.send_at(request, self.version_up_to::<R>(call.max_version), call.wait)
    }

    fn send_at<R: Request>(
        &self,
        request: &R,
        version: Result<i16>,
        wait: Duration,
    ) -> impl Future<Output = Result<R::Response>> + Send + use<R> {
        let owner = self.owner.clone();
        let queued =
            version.and_then(|version| Ok((version, owner.0.push(request, version, wait)?)));
        async move {
            let (version, answer) = queued?;
            owner.0.receive::<R>(answer, version).await
        }
    }
}
