//! The flags that say how to reach the cluster.

use std::time::Duration;

use millrace::values;
use millrace_client::{Client, ClientConfig};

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
}

impl Connect {
    pub(crate) fn config(&self) -> ClientConfig {
        ClientConfig::new(&self.brokers)
            .request_timeout(self.timeout.min(REQUEST_TIMEOUT))
            .retry_timeout(self.timeout)
    }

    /// Tries each address once, so that a wrong one fails quickly.
    pub(crate) async fn client(&self) -> Result<Client, Failure> {
        Client::connect(self.config()).await.map_err(|error| {
            Failure::new(format!(
                "{error}; start a broker, or check --brokers and MILLRACE_BROKERS"
            ))
        })
    }
}
