//! How the cluster's processes prove to each other that they belong to it.
//!
//! With a secret or a certificate, every internal connection begins with the [`handshake`]. With
//! neither, it goes straight to its hello.

mod certificates;
mod complaints;
mod error;
mod handshake;
mod line;
mod offer;
mod seal;
mod secrets;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use millrace_metadata::Address;
use millrace_security::Secret;
use millrace_security::tls::Identity;
use tokio::net::TcpStream;

use self::certificates::Certificates;
pub(crate) use self::complaints::{complain, report_refusal_of};
pub use self::error::{Refusal, TrustError};
use self::handshake::Credentials;
pub(crate) use self::line::Stream;
pub use self::line::{Channel, Proved};
pub use self::offer::Means;
pub(crate) use self::offer::{Offer, Purpose};
pub(crate) use self::seal::Seal;
use self::secrets::Secrets;
use crate::wire::{GREETING_DEADLINE, within};
use crate::{Pass, WireError};

/// Where the cluster's secret comes from. It is one line, or two while it is being changed.
#[derive(Clone, Debug)]
pub enum SecretSource {
    /// Read again when it changes.
    File(PathBuf),
    Variable(&'static str, Secret),
}

/// A member's certificate, and the authority whose signature makes a member. They are read again
/// when they change.
#[derive(Clone, Debug)]
pub struct CertificateFiles {
    pub identity: Identity,
    pub authority: PathBuf,
}

/// What this process proves, and demands, on internal connections. By default that is nothing.
#[derive(Clone, Debug, Default)]
pub struct Trust(Option<Arc<Sources>>);

#[derive(Debug)]
struct Sources {
    secrets: Option<Secrets>,
    certificates: Option<Certificates>,
}

impl Sources {
    fn current(&self) -> Credentials {
        Credentials {
            secrets: self.secrets.as_ref().map(Secrets::current),
            tls: self.certificates.as_ref().map(Certificates::current),
        }
    }
}

impl Trust {
    pub fn load(
        secret: Option<SecretSource>,
        files: Option<CertificateFiles>,
    ) -> Result<Self, TrustError> {
        let secrets = secret.map(Secrets::load).transpose()?;
        let certificates = files.map(Certificates::load).transpose()?;
        let is_on = secrets.is_some() || certificates.is_some();
        Ok(Self(is_on.then(|| Arc::new(Sources { secrets, certificates }))))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn has_secret(&self) -> bool {
        self.0.as_ref().is_some_and(|sources| sources.secrets.is_some())
    }

    /// The listener's side of the handshake. It logs a refusal.
    pub async fn admit(&self, stream: TcpStream, pass: &Pass) -> Result<Proved, WireError> {
        stream.set_nodelay(true)?;
        let Some(sources) = &self.0 else { return Ok(Proved::without_proof(stream)) };
        let answering = handshake::answer(stream, pass, || sources.current());
        let proved = within(GREETING_DEADLINE, answering).await?;
        pass.leave();
        Ok(proved)
    }

    /// The caller's side of the handshake, with no deadline.
    pub(crate) async fn dial(&self, to: &Address, purpose: Purpose) -> Result<Proved, WireError> {
        let stream = TcpStream::connect((to.host.as_str(), to.port)).await?;
        stream.set_nodelay(true)?;
        match &self.0 {
            Some(sources) => handshake::call(stream, purpose, &sources.current()).await,
            None => Ok(Proved::without_proof(stream)),
        }
    }

    /// Opens a replication link, and returns once the other broker has accepted `greeting`. It
    /// logs a refusal, and has no deadline.
    pub async fn dial_link(&self, to: &Address, greeting: &[u8]) -> Result<Channel, WireError> {
        let proved = self.dial(to, Purpose::Link).await.inspect_err(|error| error.report(to))?;
        proved.offer_link(greeting).await
    }
}
