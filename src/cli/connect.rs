//! The flags that say how to reach the cluster, and as whom.

use std::time::Duration;

use millrace::values;
use millrace_client::{Client, ClientConfig, ErrorKind, Login, Mechanism, Tls};
use millrace_loadgen::Access;
use millrace_security::sasl;
use millrace_security::scram::Hash;

use super::Failure;

/// A silent broker is given up on after this, so that there is time left to try another.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connect {
    /// Brokers to ask for the rest of the cluster
    #[arg(short, long, global = true, value_name = "HOST:PORT,...")]
    #[arg(env = "MILLRACE_BROKERS", default_value = "localhost:9092")]
    brokers: String,
    /// How long to keep trying while the cluster does not answer
    #[arg(long, global = true, value_name = "TIME", value_parser = values::duration)]
    #[arg(default_value = "30s")]
    timeout: Duration,
    #[command(flatten)]
    pub access: Access,
}

impl Connect {
    pub(crate) fn config(&self) -> Result<ClientConfig, Failure> {
        let mut config = ClientConfig::new(&self.brokers)
            .request_timeout(self.timeout.min(REQUEST_TIMEOUT))
            .retry_timeout(self.timeout);
        if self.access.uses_tls() {
            let mut tls = Tls::new();
            if let Some(path) = &self.access.tls_ca {
                tls = tls.ca_file(path);
            }
            if let Some(identity) = self.access.identity().map_err(Failure::new)? {
                tls = tls.identity_files(identity.chain, identity.key);
            }
            config = config.tls(tls);
        }
        if let Some((named, user, password)) = self.access.credentials().map_err(Failure::new)? {
            config = config.login(Login::new(user, password.expose()).mechanism(mechanism(named)));
        }
        Ok(config)
    }

    /// Tries each address once, so that a wrong one fails quickly.
    pub(crate) async fn client(&self) -> Result<Client, Failure> {
        Client::connect(self.config()?).await.map_err(|error| {
            let is_named = self.access.user.is_some();
            let cure = match error.kind() {
                ErrorKind::NotAuthenticated if !is_named => "give --user and --password-file",
                ErrorKind::NotAuthenticated => "check --user, the password and --mechanism",
                ErrorKind::Tls if !self.access.uses_tls() => "give --tls, or --tls-ca",
                ErrorKind::Tls | ErrorKind::InvalidArgument if self.access.uses_tls() => {
                    "check --brokers, --tls-ca, --tls-cert and --tls-key"
                }
                _ => "start a broker, or check --brokers and MILLRACE_BROKERS",
            };
            Failure::new(format!("{error}; {cure}"))
        })
    }
}

pub(super) fn mechanism(named: sasl::Mechanism) -> Mechanism {
    match named {
        sasl::Mechanism::Plain => Mechanism::Plain,
        sasl::Mechanism::Scram(Hash::Sha256) => Mechanism::ScramSha256,
        sasl::Mechanism::Scram(Hash::Sha512) => Mechanism::ScramSha512,
    }
}
