//! One pipelined connection to one broker.

mod pump;

use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::messages::ApiVersionsRequest;
use millrace_protocol::messages::api_versions::ApiVersion;
use millrace_protocol::{Request, decode_response};
use tokio::net::TcpStream;

use self::pump::Pipe;
use crate::error::check;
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
    /// Connects, and learns which versions the broker serves.
    pub(crate) async fn open(address: &str, config: &ClientConfig) -> Result<Self> {
        let timeout = config.request_timeout;
        let unreachable =
            |kind, cause| Error::new(kind, format!("cannot reach {address}: {cause}"));
        let stream = tokio::time::timeout(timeout, TcpStream::connect(address))
            .await
            .map_err(|_| unreachable(ErrorKind::TimedOut, format!("no answer in {timeout:?}")))?
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|error| unreachable(ErrorKind::Network, error.to_string()))?;

        let owner = Arc::new(Owner(Pipe::start(stream, address, config)));
        let mut connection = Self { owner, versions: Arc::default() };
        // Every broker knows version 0.
        let served =
            connection.send_at(&ApiVersionsRequest::default(), Ok(0), Duration::ZERO).await?;
        check(served.error_code, format_args!("{address} did not list its versions"), None)?;
        connection.versions = served.api_keys.into();
        Ok(connection)
    }

    pub(crate) fn address(&self) -> &str {
        &self.owner.0.address
    }

    pub(crate) fn is_open(&self) -> bool {
        self.owner.0.is_open()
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
            let frame = answer.await.map_err(|_| owner.0.failure())?;
            let decoded = decode_response::<R>(frame, version, MAX_RESPONSE_BYTES);
            decoded.map(|response| response.body).map_err(|error| {
                let error = owner.0.violation(format_args!("its {} answer: {error}", R::NAME));
                owner.0.close(error.clone());
                error
            })
        }
    }
}
