use std::path::PathBuf;
use std::time::Duration;

use millrace_http::HttpConfig;
use millrace_metadata::{Address, BrokerId};
use millrace_observer::Trust;

use crate::Access;

/// Kafka's.
pub const DEFAULT_PORT: u16 = 9092;

/// How a broker is to run. docs/configuration.md describes each setting.
#[derive(Clone, Debug)]
pub struct Settings {
    /// With none, the broker returns to the cluster that its directory has joined, or else embeds
    /// an observer.
    pub observers: Vec<Address>,
    pub retry_interval: Duration,
    pub rack: Option<String>,
    pub broker_id: Option<BrokerId>,
    pub host: String,
    /// 0 takes any free port. `None` is [`DEFAULT_PORT`] for a standalone broker; in a cluster it is
    /// the port that the broker had before, or else the first free one from there.
    pub port: Option<u16>,
    /// Port 0 stands for the port that is listened on.
    pub advertise: Option<Address>,
    pub internal_port: Option<u16>,
    pub observer_port: Option<u16>,
    /// For the embedded observer to set at start.
    pub policy: Option<String>,
    pub data_dir: PathBuf,
    pub partitions: i32,
    pub auto_create_topics: bool,
    /// One executor for each entry. `None` is every CPU that the process may use.
    pub cpus: Option<Vec<usize>>,
    pub memory_bytes: Option<usize>,
    pub max_connections: usize,
    pub idle_timeout: Duration,
    /// Bytes a second, for all cores together. 0 turns scrubbing off.
    pub scrub_rate: usize,
    pub scrub_interval: Duration,
    pub groups: millrace_coordinator::Config,
    pub access: Access,
    /// As given. A standalone broker that asks for logins makes a secret if it has none.
    pub trust: Trust,
    pub http: HttpConfig,
}
