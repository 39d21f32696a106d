use std::path::PathBuf;
use std::time::Duration;

use millrace_metadata::{Address, BrokerId};

/// How a broker is to run. docs/configuration.md describes each setting.
#[derive(Clone, Debug)]
pub struct Settings {
    pub broker_id: Option<BrokerId>,
    pub host: String,
    /// 0 takes a free port.
    pub port: u16,
    /// Port 0 stands for the port that is listened on.
    pub advertise: Option<Address>,
    pub internal_port: Option<u16>,
    pub observer_port: Option<u16>,
    pub data_dir: PathBuf,
    pub partitions: i32,
    /// One executor for each entry. `None` is every CPU that the process may use.
    pub cpus: Option<Vec<usize>>,
    pub memory_bytes: Option<usize>,
    pub max_connections: usize,
    pub idle_timeout: Duration,
}
