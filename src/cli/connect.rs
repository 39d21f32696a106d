//! The flags that say how to reach the cluster.

use std::time::Duration;

use millrace::values;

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
