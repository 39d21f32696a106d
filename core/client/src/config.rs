//! How to reach a cluster.

use std::time::Duration;

use crate::{Error, ErrorKind, Login, Result, Tls};

const DEFAULT_PORT: u16 = 9092;
/// Timeouts are cut to this, so that each fits the wire's 32 bits of milliseconds.
pub(crate) const LONGEST: Duration = Duration::from_secs(20 * 24 * 60 * 60);

/// The settings of a [`Client`](crate::Client). A string of addresses converts to one.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientConfig {
    bootstrap: String,
    pub(crate) client_id: String,
    pub(crate) request_timeout: Duration,
    pub(crate) retry_timeout: Duration,
    pub(crate) tls: Option<Tls>,
    pub(crate) login: Option<Login>,
}

impl ClientConfig {
    /// `bootstrap` names one broker or more, as `host:port,host:port`. The port defaults to 9092.
    pub fn new(bootstrap: impl Into<String>) -> Self {
        Self {
            bootstrap: bootstrap.into(),
            client_id: "millrace".to_owned(),
            request_timeout: Duration::from_secs(5),
            retry_timeout: Duration::from_secs(30),
            tls: None,
            login: None,
        }
    }

    /// The name by which brokers know this client. Default: `millrace`.
    pub fn client_id(self, client_id: impl Into<String>) -> Self {
        Self { client_id: client_id.into(), ..self }
    }

    /// How long a broker may be silent while it owes an answer. Default: 5 s.
    pub fn request_timeout(self, timeout: Duration) -> Self {
        Self { request_timeout: timeout.min(LONGEST), ..self }
    }

    /// How long an operation is retried through failures that may pass. Default: 30 s.
    pub fn retry_timeout(self, timeout: Duration) -> Self {
        Self { retry_timeout: timeout.min(LONGEST), ..self }
    }

    /// Connects with TLS. Default: plain TCP.
    ///
    /// ```
    /// use millrace_client::{ClientConfig, Login, Tls};
    ///
    /// let config = ClientConfig::new("broker.example.com:9093")
    ///     .tls(Tls::new().ca_file("ca.pem"))
    ///     .login(Login::new("ann", "open sesame"));
    /// assert!(!format!("{config:?}").contains("sesame"));
    /// ```
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Logs in on every connection, and again before a session ends. Default: no login.
    pub fn login(self, login: Login) -> Self {
        Self { login: Some(login), ..self }
    }

    /// Checks the settings, and gives the bootstrap addresses as `host:port`.
    pub(crate) fn checked_addresses(&self) -> Result<Vec<String>> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
        if self.request_timeout.is_zero() {
            return invalid("the request timeout must be more than zero");
        }
        if self.client_id.len() > i16::MAX as usize {
            return invalid("the client id is longer than 32,767 bytes");
        }
        let listed = self.bootstrap.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let addresses = listed.map(address).collect::<Result<Vec<_>>>()?;
        if addresses.is_empty() { invalid("no broker address was given") } else { Ok(addresses) }
    }
}

fn address(entry: &str) -> Result<String> {
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if !entry.ends_with(']') => (host, port.parse().ok()),
        _ => (entry, Some(DEFAULT_PORT)),
    };
    let is_bracketed = host.starts_with('[') && host.ends_with(']');
    match port {
        Some(port @ 1..)
            if is_bracketed || !(host.is_empty() || host.contains([':', '/', ' '])) =>
        {
            Ok(format!("{host}:{port}"))
        }
        _ => Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("{entry:?} is not a broker's address: write host:port, or [::1]:port"),
        )),
    }
}

impl From<&str> for ClientConfig {
    fn from(bootstrap: &str) -> Self {
        Self::new(bootstrap)
    }
}

impl From<String> for ClientConfig {
    fn from(bootstrap: String) -> Self {
        Self::new(bootstrap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_get_a_port_or_are_refused() {
        let read = |list| ClientConfig::new(list).checked_addresses();
        assert_eq!(
            read("a, b:1,[::1],[::1]:2,").unwrap(),
            ["a:9092", "b:1", "[::1]:9092", "[::1]:2"]
        );
        for bad in ["", " , ", ":1", "a:", "a:0", "a:65536", "::1", "kafka://a:1", "a:1 b:2"] {
            assert_eq!(read(bad).unwrap_err().kind(), ErrorKind::InvalidArgument, "{bad}");
        }
    }
}
