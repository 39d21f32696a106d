//! How a client trusts brokers, and proves who it is.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use millrace_security::scram::Hash;
use millrace_security::tls::{self, Identity};
use millrace_security::{Secret, sasl};
use tokio_rustls::rustls;

use crate::{ClientConfig, Error, ErrorKind, Result};

/// Encrypts every connection, and checks each broker's certificate against its host name.
///
/// The files are in PEM format, and [`Client::connect`](crate::Client::connect) reads them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tls {
    authority: Option<PathBuf>,
    identity: Option<Identity>,
}

impl Tls {
    /// Trusts the system's certificate authorities, and shows no certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts only the authorities in this file.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { authority: Some(path.into()), ..self }
    }

    /// The certificate, with any intermediates, and the unencrypted key to show to brokers that ask.
    pub fn identity_files(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some(Identity { chain: certificate.into(), key: key.into() }), ..self }
    }
}

/// A SASL mechanism. It is displayed as Kafka names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mechanism {
    /// Sends the password itself, so use it only with [`Tls`].
    Plain,
    /// Proves the password without sending it, and has the broker prove that it knows the user.
    #[default]
    ScramSha256,
    /// The same with SHA-512.
    ScramSha512,
}

impl Mechanism {
    fn sasl(self) -> sasl::Mechanism {
        match self {
            Self::Plain => sasl::Mechanism::Plain,
            Self::ScramSha256 => sasl::Mechanism::Scram(Hash::Sha256),
            Self::ScramSha512 => sasl::Mechanism::Scram(Hash::Sha512),
        }
    }
}

impl Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sasl().fmt(f)
    }
}

/// A user and a password, for SASL. `Debug` does not show the password.
#[derive(Clone, Debug)]
#[must_use]
pub struct Login {
    user: String,
    password: Secret,
    mechanism: Mechanism,
}

impl Login {
    /// Logs in with [`Mechanism::ScramSha256`].
    pub fn new(user: impl Into<String>, password: impl AsRef<[u8]>) -> Self {
        Self { user: user.into(), password: Secret::new(password), mechanism: Mechanism::default() }
    }

    /// Logs in with another mechanism.
    pub fn mechanism(self, mechanism: Mechanism) -> Self {
        Self { mechanism, ..self }
    }
}

/// [`Tls`] and [`Login`], ready for use by all of a client's connections.
#[derive(Debug, Default)]
pub(crate) struct Security {
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub login: Option<sasl::Login>,
}

impl Security {
    pub(crate) async fn load(config: &ClientConfig) -> Result<Self> {
        let mut security = Self::default();
        if let Some(Login { user, password, mechanism }) = config.login.clone() {
            check_credentials(&user, &password)?;
            security.login = Some(sasl::Login::new(mechanism.sasl(), user, password));
        }
        if let Some(Tls { authority, identity }) = config.tls.clone() {
            let read = off_thread(move || tls::client(authority.as_deref(), identity.as_ref()));
            let tls = read.await?.map_err(|error| Error::new(ErrorKind::InvalidArgument, error))?;
            security.tls = Some(Arc::new(tls));
        }
        Ok(security)
    }
}

pub(crate) fn check_credentials(user: &str, password: &Secret) -> Result<()> {
    // NUL separates the parts of a PLAIN message.
    for (what, bytes) in [("a user's name", user.as_bytes()), ("a password", password.expose())] {
        if bytes.is_empty() || bytes.contains(&0) {
            let message = format!("{what} cannot be empty, or hold a NUL byte");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
    }
    Ok(())
}

/// For reading files and stretching keys, which would stall every task on the runtime's thread.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| Error::new(ErrorKind::Closed, "the client's runtime has shut down"))
}
