//! The Millrace broker.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use millrace::access::AccessFlags;
use millrace::slots::{self, Slot};
use millrace::trust::TrustFlags;
use millrace::values::{self, CpuList, ObserverList, number};
use millrace::watching::WatchFlags;
use millrace_broker::{Allocator, DEFAULT_PORT, Settings};
use millrace_coordinator::Config;
use millrace_metadata::limits::PARTITIONS_PER_TOPIC;
use millrace_metadata::{Address, BrokerId};
use millrace_observer::console::known_policy;
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// A message broker that speaks Kafka's protocol.
#[derive(Debug, Parser)]
#[command(name = "broker", version)]
#[command(
    after_help = "Each setting is also an environment variable: --data-dir is MILLRACE_DATA_DIR."
)]
struct Flags {
    /// Observers of the cluster to join, as HOST:PORT; the others are learned [default: those that
    /// the data directory remembers, or else an embedded one]
    #[arg(value_name = "OBSERVER,...", value_parser = values::observer_list)]
    addresses: Vec<ObserverList>,
    /// The same, for a file or the environment
    #[arg(long, value_name = "OBSERVER,...", value_parser = values::observer_list)]
    observers: Option<ObserverList>,
    /// The longest pause between calls to an observer that cannot be reached
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = values::duration)]
    retry_interval: Duration,
    /// A partition's replicas are kept in different racks where possible
    #[arg(long, value_name = "NAME")]
    rack: Option<String>,
    /// This broker's id [default: the one it had before, or else a new one]
    #[arg(long, value_name = "ID", value_parser = number::<i32>(0..=i32::MAX.into()))]
    broker_id: Option<i32>,
    /// The name or IP address to listen on
    #[arg(long, default_value = "localhost", value_parser = values::host)]
    host: String,
    /// The port for clients; 0 takes a free one [default: 9092, or in a cluster the first free one
    /// from there]
    #[arg(long, value_parser = number::<u16>(0..=65535))]
    port: Option<u16>,
    /// The address that clients are told to use [default: the host and port]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = values::address)]
    advertise: Option<Address>,
    /// Where the data is kept [default: millrace-data, or with an observer's address
    /// millrace-cluster/broker-PORT]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The number of partitions of a new topic, unless its creator gives one
    #[arg(long, value_name = "COUNT", default_value = "1")]
    #[arg(value_parser = number::<i32>(1..=PARTITIONS_PER_TOPIC as i64))]
    partitions: i32,
    /// Whether a client that asks about an unknown topic may create it
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    auto_create_topics: bool,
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
    /// Set the balancing policy at start, if the observer is embedded [default: the one that the
    /// cluster has, at first load]
    #[arg(long, value_name = "NAME", value_parser = known_policy)]
    policy: Option<String>,
    /// Client connections beyond this many are closed at once
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    #[arg(value_parser = number::<usize>(1..=10_000_000))]
    max_connections: usize,
    /// A connection with no request for this long is closed
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = values::duration)]
    idle_timeout: Duration,
    /// How much stored data is read each second in search of damage; 0 turns that off
    #[arg(long, value_name = "SIZE", default_value = "4MiB", value_parser = values::size)]
    scrub_rate: usize,
    /// How long after a replica was last searched for damage it is searched again
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = values::duration)]
    scrub_interval: Duration,
    /// How long a new classic group waits for one more member [default: 200ms]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    group_join_delay: Option<Duration>,
    /// How often members on the consumer protocol send a heartbeat [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    group_heartbeat_interval: Option<Duration>,
    /// A member on the consumer protocol that is silent for this long is removed [default: 45s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    group_session_timeout: Option<Duration>,
    /// How long a group's offsets outlive their use [default: 168h]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    offsets_retention: Option<Duration>,
    /// The longest timeout that a producer may ask for its transactions [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    transaction_max_timeout: Option<Duration>,
    /// How long a transactional id outlives its last transaction [default: 168h]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    transactional_id_expiry: Option<Duration>,
    /// off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    #[command(flatten)]
    watch: WatchFlags,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    trust: TrustFlags,
}

fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// The port and the data directory of a broker that was given observers and no directory.
fn place(flags: &Flags) -> Result<(Option<u16>, PathBuf, Option<Slot>), String> {
    Ok(match (flags.broker_id, flags.port) {
        (Some(id), port) => (port, slots::directory(&format!("broker-id-{id}")), None),
        (None, Some(port @ 1..)) => (Some(port), slots::directory(&format!("broker-{port}")), None),
        (None, any) => {
            // The broker binds the port again. The slot keeps other brokers off it meanwhile.
            let (slot, _) = Slot::take("broker", &flags.host, DEFAULT_PORT, &[])?;
            let port = any.unwrap_or(slot.port);
            if any.is_none() {
                say(&slot);
            }
            (Some(port), slot.directory.clone(), Some(slot))
        }
    })
}

fn groups(flags: &Flags) -> Result<Config, &'static str> {
    let usual = Config::default();
    let config = Config {
        join_delay: flags.group_join_delay.unwrap_or(usual.join_delay),
        heartbeat_interval: flags.group_heartbeat_interval.unwrap_or(usual.heartbeat_interval),
        session_timeout: flags.group_session_timeout.unwrap_or(usual.session_timeout),
        offsets_retention: flags.offsets_retention.unwrap_or(usual.offsets_retention),
        transaction_max_timeout: (flags.transaction_max_timeout)
            .unwrap_or(usual.transaction_max_timeout),
        transactional_id_expiry: (flags.transactional_id_expiry)
            .unwrap_or(usual.transactional_id_expiry),
        ..usual
    };
    if config.heartbeat_interval >= config.session_timeout {
        return Err("--group-heartbeat-interval must be shorter than --group-session-timeout");
    }
    Ok(config)
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let flags: Flags = millrace::options::parse("MILLRACE")?;
    millrace::logging::start(flags.log_level, flags.watch.log_format);
    let (access, trust) = (flags.access.settings()?, flags.trust.load()?);
    let needs_login = access.authenticates() || trust.is_on();
    let http =
        flags.watch.http(flags.port == Some(0), needs_login, access.allow_unauthenticated)?;
    let groups = groups(&flags)?;
    let lists = match &flags.addresses[..] {
        [] => flags.observers.as_slice(),
        given => given,
    };
    let observers: Vec<_> = lists.iter().flat_map(|list| list.0.clone()).collect();
    let (port, data_dir, _slot) = match flags.data_dir.clone() {
        Some(data_dir) => (flags.port, data_dir, None),
        None if observers.is_empty() => (flags.port, "millrace-data".into(), None),
        None => place(&flags)?,
    };
    let settings = Settings {
        observers,
        retry_interval: flags.retry_interval,
        rack: flags.rack,
        broker_id: flags.broker_id.map(BrokerId),
        host: flags.host,
        port,
        advertise: flags.advertise,
        internal_port: flags.internal_port,
        observer_port: flags.observer_port,
        policy: flags.policy,
        data_dir,
        partitions: flags.partitions,
        auto_create_topics: flags.auto_create_topics,
        cpus: flags.cores.map(|list| list.0),
        memory_bytes: flags.memory,
        max_connections: flags.max_connections,
        idle_timeout: flags.idle_timeout,
        scrub_rate: flags.scrub_rate,
        scrub_interval: flags.scrub_interval,
        groups,
        access,
        trust,
        http,
    };
    Ok(millrace_broker::run(&settings, |notice| say(notice))?)
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
