//! How the server is to run, and why it cannot.

use std::io;

use millrace_metadata::Address;
use millrace_security::tls::{Identity, TlsError};

pub const DEFAULT_PORT: u16 = 9644;

/// The default listens nowhere.
#[derive(Clone, Debug, Default)]
pub struct HttpConfig {
    pub listen: Option<Listen>,
    pub tls: Option<Identity>,
    /// What a request without a login may call the server, besides its host and `localhost`.
    pub names: Vec<String>,
    pub needs_login: bool,
    /// Whether it may listen beyond loopback without a login.
    pub allows_unauthenticated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listen {
    pub host: String,
    /// 0 takes any free port, and `None` the first free one from [`DEFAULT_PORT`].
    pub port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(
        "HTTP would listen on {0} without authentication: turn on client authentication or a \
         cluster secret, or give --allow-unauthenticated"
    )]
    Unguarded(String),
    #[error("{0} is in use: give --http another port, or no port to take a free one")]
    PortTaken(Address),
    #[error("cannot serve HTTP on {address}: {cause}; check --http")]
    Listen { address: Address, cause: io::Error },
    #[error("{0}; check --http-tls-cert and --http-tls-key")]
    Tls(#[from] TlsError),
}
