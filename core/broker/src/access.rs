//! How clients may come in. docs/security.md describes it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use millrace_metadata::Address;
use millrace_security::Secret;
use millrace_security::tls::Identity;

/// What a listener asks of its clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Security {
    #[default]
    Plaintext,
    Ssl,
    Mtls,
    SaslPlaintext,
    SaslSsl,
}

impl Security {
    const ALL: [Self; 5] =
        [Self::Plaintext, Self::Ssl, Self::Mtls, Self::SaslPlaintext, Self::SaslSsl];

    fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "plaintext",
            Self::Ssl => "ssl",
            Self::Mtls => "mtls",
            Self::SaslPlaintext => "sasl_plaintext",
            Self::SaslSsl => "sasl_ssl",
        }
    }

    /// A client's `security.protocol`.
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Ssl | Self::Mtls => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::Mtls | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    pub fn authenticates(self) -> bool {
        self == Self::Mtls || self.has_sasl()
    }
}

impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Security {
    type Err = &'static str;

    /// In any case, and with a hyphen or an underscore.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_lowercase().replace('-', "_");
        let found = Self::ALL.into_iter().find(|security| security.name() == name);
        found.ok_or("expected plaintext, ssl, mtls, sasl_plaintext or sasl_ssl")
    }
}

/// A listener besides the main one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtraListener {
    pub name: String,
    pub security: Security,
    pub host: String,
    /// 0 takes any free port.
    pub port: u16,
    /// Port 0 stands for the port that is listened on.
    pub advertise: Option<Address>,
}

/// A user who passes every check on this broker, and is given every right in the cluster.
#[derive(Clone, Debug)]
pub struct Administrator {
    /// Without `User:`.
    pub name: String,
    /// Stored only if the user has none.
    pub password: Option<Secret>,
}

#[derive(Clone, Debug)]
pub struct Access {
    /// The main listener's.
    pub security: Security,
    pub listeners: Vec<ExtraListener>,
    /// For every listener with TLS.
    pub identity: Option<Identity>,
    /// Who signs the certificates of clients on `mtls` listeners.
    pub client_authority: Option<PathBuf>,
    pub admin: Option<Administrator>,
    pub allow_unauthenticated: bool,
    /// For the TLS handshake and the first login together.
    pub login_timeout: Duration,
    /// How long a SASL login lasts.
    pub max_session: Option<Duration>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            security: Security::Plaintext,
            listeners: Vec::new(),
            identity: None,
            client_authority: None,
            admin: None,
            allow_unauthenticated: false,
            login_timeout: Duration::from_secs(10),
            max_session: None,
        }
    }
}

impl Access {
    /// Whether any listener's security `is_wanted`.
    pub fn any(&self, is_wanted: impl Fn(Security) -> bool) -> bool {
        is_wanted(self.security) || self.listeners.iter().any(|it| is_wanted(it.security))
    }

    /// Whether authentication is on, which makes ACLs hold on every listener.
    pub fn authenticates(&self) -> bool {
        self.any(Security::authenticates)
    }
}
