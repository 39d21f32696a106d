//! The flags for TLS and logging in. `millrace` has these very ones.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::BoolishValueParser;
use millrace_security::Secret;
use millrace_security::sasl::{Login, Mechanism};
use millrace_security::scram::Hash;
use millrace_security::tls::{self, Identity, server_name};
use rustls::{ClientConfig, ClientConnection};

use crate::Error;

const HEADING: &str = "TLS and login";
const PASSWORD_VARIABLE: &str = "MILLRACE_PASSWORD";

// The default is plain TCP with no login.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Access {
    /// Use TLS, and trust the system's authorities. Any other --tls flag implies it
    #[arg(long, global = true, env = "MILLRACE_TLS", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    pub tls: bool,
    /// Trust only the certificate authorities in this file
    #[arg(long, global = true, env = "MILLRACE_TLS_CA", value_name = "FILE", help_heading = HEADING)]
    pub tls_ca: Option<PathBuf>,
    /// A certificate to show to the brokers
    #[arg(long, global = true, env = "MILLRACE_CLIENT_CERT", value_name = "FILE")]
    #[arg(help_heading = HEADING)]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, global = true, env = "MILLRACE_CLIENT_KEY", value_name = "FILE")]
    #[arg(help_heading = HEADING)]
    pub tls_key: Option<PathBuf>,
    /// Log in as this user
    #[arg(long, global = true, env = "MILLRACE_USER", value_name = "NAME", help_heading = HEADING)]
    pub user: Option<String>,
    /// scram-sha-256, scram-sha-512 or plain [default: scram-sha-256]
    #[arg(long, global = true, env = "MILLRACE_MECHANISM", value_name = "NAME")]
    #[arg(help_heading = HEADING)]
    pub mechanism: Option<Mechanism>,
    /// A file with the user's password, unless that is in MILLRACE_PASSWORD
    #[arg(long, global = true, env = "MILLRACE_PASSWORD_FILE", value_name = "FILE")]
    #[arg(help_heading = HEADING)]
    pub password_file: Option<PathBuf>,
    /// For a program that has the password already. It is never a flag, which others could read.
    #[arg(skip)]
    pub password: Option<Secret>,
}

impl Access {
    /// The variables that say who a client is, as opposed to whom it trusts.
    pub const IDENTITY_VARIABLES: [&str; 6] = [
        PASSWORD_VARIABLE,
        "MILLRACE_PASSWORD_FILE",
        "MILLRACE_USER",
        "MILLRACE_MECHANISM",
        "MILLRACE_CLIENT_CERT",
        "MILLRACE_CLIENT_KEY",
    ];

    pub fn uses_tls(&self) -> bool {
        self.tls || self.tls_ca.is_some() || self.tls_cert.is_some() || self.tls_key.is_some()
    }

    pub fn identity(&self) -> Result<Option<Identity>, String> {
        match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(chain), Some(key)) => Ok(Some(Identity { chain, key })),
            (None, None) => Ok(None),
            _ => Err("--tls-cert and --tls-key go together; give both".into()),
        }
    }

    /// The mechanism, the user and the password, which this reads.
    pub fn credentials(&self) -> Result<Option<(Mechanism, &str, Secret)>, String> {
        let Some(user) = self.user.as_deref().filter(|user| !user.is_empty()) else {
            return match self.password_file.is_some() || self.mechanism.is_some() {
                true => Err("a login needs a name; give --user, or set MILLRACE_USER".into()),
                false => Ok(None),
            };
        };
        let password = match &self.password {
            Some(password) => Some(password.clone()),
            None => Secret::load(self.password_file.as_deref(), PASSWORD_VARIABLE)
                .map_err(|error| format!("no password for {user}: {error}"))?,
        };
        let password = password.ok_or_else(|| {
            format!("no password for {user}; give --password-file, or set {PASSWORD_VARIABLE}")
        })?;
        Ok(Some((self.mechanism.unwrap_or(Mechanism::Scram(Hash::Sha256)), user, password)))
    }

    pub(crate) fn load(&self) -> Result<Security, String> {
        let identity = self.identity()?;
        let tls = self.uses_tls().then(|| tls::client(self.tls_ca.as_deref(), identity.as_ref()));
        let login = self.credentials()?;
        Ok(Security {
            tls: tls.transpose().map_err(|error| error.to_string())?.map(Arc::new),
            login: login.map(|(mechanism, user, password)| Login::new(mechanism, user, password)),
        })
    }
}

/// What every connection of a run is opened with. The first login stretches the password for them
/// all, so that never stalls the load.
#[derive(Clone, Debug)]
pub(crate) struct Security {
    tls: Option<Arc<ClientConfig>>,
    pub login: Option<Login>,
}

impl Security {
    pub(crate) fn tls_to(&self, address: &str) -> Result<Option<ClientConnection>, Error> {
        let Some(config) = &self.tls else { return Ok(None) };
        let nameless = || Error::Tls(format!("no certificate can have the name in {address}"));
        let connection =
            ClientConnection::new(config.clone(), server_name(address).ok_or_else(nameless)?);
        connection.map(Some).map_err(|error| Error::Tls(error.to_string()))
    }
}
