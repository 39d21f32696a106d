//! The Millrace broker.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use millrace::values::{self, CpuList, number};
use millrace_broker::Settings;
use millrace_metadata::limits::PARTITIONS_PER_TOPIC;
use millrace_metadata::{Address, BrokerId};
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A message broker that speaks Kafka's protocol.
#[derive(Debug, Parser)]
#[command(name = "broker", version)]
#[command(
    after_help = "Each setting is also an environment variable: --data-dir is MILLRACE_DATA_DIR."
)]
struct Flags {
    /// This broker's id [default: the one it had before, or else a new one]
    #[arg(long, value_name = "ID", value_parser = number::<i32>(0..=i32::MAX.into()))]
    broker_id: Option<i32>,
    /// The name or IP address to listen on
    #[arg(long, default_value = "localhost", value_parser = values::host)]
    host: String,
    /// The port for clients; 0 takes a free one
    #[arg(long, default_value = "9092", value_parser = number::<u16>(0..=65535))]
    port: u16,
    /// The address that clients are told to use [default: the host and port]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = values::address)]
    advertise: Option<Address>,
    /// Where the data is kept
    #[arg(long, value_name = "DIR", default_value = "millrace-data")]
    data_dir: PathBuf,
    /// The number of partitions of a new topic, unless its creator gives one
    #[arg(long, value_name = "COUNT", default_value = "1")]
    #[arg(value_parser = number::<i32>(1..=PARTITIONS_PER_TOPIC as i64))]
    partitions: i32,
    /// The CPUs to run one executor on each, such as 0,2-3 [default: all that may be used]
    #[arg(long, value_name = "CPUS", value_parser = values::cpu_list)]
    cores: Option<CpuList>,
    /// The budget for buffers and cache, such as 2GiB [default: a quarter of the machine's or
    /// cgroup's memory, at most 1GiB a core]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<usize>,
    /// The port for other brokers and observers [default: a free one, which is remembered]
    #[arg(long, value_name = "PORT", value_parser = number::<u16>(0..=65535))]
    internal_port: Option<u16>,
    /// The embedded observer's port [default: a free one, which is remembered]
    #[arg(long, value_name = "PORT", value_parser = number::<u16>(0..=65535))]
    observer_port: Option<u16>,
    /// Client connections beyond this many are closed at once
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    #[arg(value_parser = number::<usize>(1..=10_000_000))]
    max_connections: usize,
    /// A connection with no request for this long is closed
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = values::duration)]
    idle_timeout: Duration,
    /// off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let flags: Flags = millrace::options::parse()?;
    millrace::logging::start(flags.log_level);
    let settings = Settings {
        broker_id: flags.broker_id.map(BrokerId),
        host: flags.host,
        port: flags.port,
        advertise: flags.advertise,
        internal_port: flags.internal_port,
        observer_port: flags.observer_port,
        data_dir: flags.data_dir,
        partitions: flags.partitions,
        cpus: flags.cores.map(|list| list.0),
        memory_bytes: flags.memory,
        max_connections: flags.max_connections,
        idle_timeout: flags.idle_timeout,
    };
    Ok(millrace_broker::run(&settings, |address| {
        let _ = writeln!(std::io::stdout(), "Millrace is ready on {address}");
    })?)
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
