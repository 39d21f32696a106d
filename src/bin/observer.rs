//! A member of Millrace's control quorum with its console, or the console alone.

use std::error::Error;
use std::io::Write;
use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use millrace::slots::{self, Slot};
use millrace::trust::{self, TrustFlags};
use millrace::values::{self, OBSERVER_PORT, ObserverList};
use millrace::watching::WatchFlags;
use millrace_http::Server;
use millrace_metadata::Address;
use millrace_observer::console::{self, Ended, known_policy};
use millrace_observer::{
    BalancerConfig, Observer, ObserverConfig, ObserverError, Start, Trust, check_welcome, send_line,
};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

/// A process that was just killed holds its port for a moment.
const PREDECESSOR: Duration = Duration::from_secs(2);
/// How long a CREATE waits for the first broker, so that a script can be piped to a new observer.
const BROKER_PATIENCE: Duration = Duration::from_secs(5);
/// Lets the answer to REMOVE OBSERVER out before the removed observer ends.
const FAREWELL: Duration = Duration::from_millis(500);

/// Keeps a Millrace cluster's metadata, elects its leaders, and takes commands on standard input.
#[derive(Debug, Parser)]
#[command(name = "observer", version)]
#[command(after_help = "Each setting with a value is also an environment variable: --data-dir is \
                        MILLRACE_OBSERVER_DATA_DIR.")]
struct Flags {
    /// Join the quorum of these observers, as HOST:PORT
    #[arg(short, long, value_name = "OBSERVER,...", value_parser = values::observer_list)]
    follow: Option<ObserverList>,
    /// Where to listen; port 0 takes a free one [default port: the first free one from 5555]
    #[arg(long, value_name = "HOST[:PORT]", default_value = "localhost")]
    #[arg(value_parser = values::listen_address)]
    listen: (String, Option<u16>),
    /// The address that brokers and observers are told to use [default: the one listened on]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = values::address)]
    advertise: Option<Address>,
    /// Where the metadata is kept [default: millrace-cluster/observer-PORT]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Give up on the other observers, and carry the cluster on from this one's copy. Only for when
    /// a majority is lost for good; leave it out of later starts
    #[arg(long, conflicts_with = "follow")]
    recover: bool,
    /// Set the cluster's balancing policy at start, as BALANCE POLICY does [default: the one that it
    /// has, at first load]
    #[arg(long, value_name = "NAME", value_parser = known_policy)]
    policy: Option<String>,
    /// How long a broker may be down before its replicas are rebuilt elsewhere [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    grace: Option<Duration>,
    /// Be only a console, for the observer at this address
    #[arg(long, value_name = "HOST:PORT", value_parser = values::observer)]
    #[arg(conflicts_with_all = ["follow", "recover"])]
    connect: Option<Address>,
    /// Run one command and exit, with status 1 on ERR [default for --connect: localhost:5555]
    #[arg(short, long, value_name = "COMMAND", conflicts_with_all = ["follow", "recover"])]
    command: Option<String>,
    /// Print answers as JSON
    #[arg(long)]
    json: bool,
    /// off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// Listen beyond loopback though anyone who reaches the port may then command the cluster
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_value = "false", default_missing_value = "true")]
    allow_unauthenticated: bool,
    #[command(flatten)]
    watch: WatchFlags,
    #[command(flatten)]
    trust: TrustFlags,
}

fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

fn place(flags: &Flags) -> Result<(TcpListener, PathBuf, Option<Slot>), Box<dyn Error>> {
    let (host, port) = &flags.listen;
    // The observer to follow may not be up yet, and must find its port free.
    let targets = flags.follow.iter().flat_map(|list| &list.0);
    let reserved: Vec<_> = targets.map(|target| target.port).collect();
    match (*port, flags.data_dir.clone()) {
        (Some(port), data_dir) => {
            let listener = slots::listen(host, port, PREDECESSOR)?.ok_or_else(|| {
                let address = Address::new(host, port);
                format!("{address} is in use by another program: stop that, or change --listen")
            })?;
            let name = format!("observer-{}", listener.local_addr()?.port());
            Ok((listener, data_dir.unwrap_or_else(|| slots::directory(&name)), None))
        }
        (None, Some(data_dir)) => {
            let ports = (OBSERVER_PORT..=u16::MAX).filter(|port| !reserved.contains(port));
            let mut free = ports.map(|port| slots::listen(host, port, Duration::ZERO));
            let listener = free.find_map(Result::transpose).ok_or("no port is free")??;
            Ok((listener, data_dir, None))
        }
        (None, None) => {
            let (slot, listener) = Slot::take("observer", host, OBSERVER_PORT, &reserved)?;
            say(&slot);
            Ok((listener, slot.directory.clone(), Some(slot)))
        }
    }
}

fn advertised(flags: &Flags, port: u16) -> std::io::Result<Address> {
    let host = &flags.listen.0;
    Ok(match flags.advertise.clone() {
        Some(Address { host, port: 0 }) => Address::new(host, port),
        Some(address) => address,
        None if host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) => {
            Address::new(std::fs::read_to_string("/proc/sys/kernel/hostname")?.trim(), port)
        }
        None => Address::new(host, port),
    })
}

async fn observe(flags: Flags, trust: Trust) -> Result<(), Box<dyn Error>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    trust::guard(&trust, &flags.listen.0, flags.allow_unauthenticated)?;
    let (listener, data_dir, _slot) = place(&flags)?;
    let takes_any_port = flags.listen.1 == Some(0);
    let http = flags.watch.http(takes_any_port, trust.is_on(), flags.allow_unauthenticated)?;
    let http = Server::start(&http)?;
    let advertise = Some(advertised(&flags, listener.local_addr()?.port())?);
    let start = match flags.follow {
        Some(ObserverList(targets)) => Start::Follow(targets),
        None if flags.recover => Start::Recover,
        None => Start::FoundUnlessCalled,
    };
    let grace = flags.grace.unwrap_or(BalancerConfig::default().grace);
    let balancer = BalancerConfig { policy: flags.policy, grace };
    let config = ObserverConfig { data_dir, listener, advertise, start, balancer, trust };
    let observer = Observer::start(config).await?;
    let _attached = http.attach(observer.source());
    if flags.recover {
        say("Rebuilt the quorum with this observer as its only voter");
    }
    say(format_args!("Observer is listening on {}", observer.address()));
    if let Some(url) = http.url() {
        say(format_args!("Watch it at {url}"));
    }

    let is_ready = tokio::sync::SetOnce::new();
    let greeting = async {
        observer.until_brokers_connect().await;
        say("Observer is ready for commands");
        let _ = is_ready.set(());
        std::future::pending().await
    };
    let send = async |line: String, sink| {
        if line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("create")) {
            let _ = tokio::time::timeout(BROKER_PATIENCE, is_ready.wait()).await;
        }
        observer.command(line, sink).await
    };
    let talking = async {
        if console::interact(send, flags.json, &mut interrupt).await == Ended::EndOfInput {
            interrupt.recv().await;
        }
    };
    let failing = async {
        let error = observer.failure().await;
        if let ObserverError::Removed = error {
            tokio::time::sleep(FAREWELL).await;
        }
        error
    };
    tokio::select! {
        () = greeting => {}
        () = talking => {}
        _ = terminate.recv() => {}
        error = failing => match error {
            ObserverError::Removed => tracing::warn!(target: "millrace", "{error}"),
            error => return Err(error.into()),
        },
    }
    observer.step_down().await;
    observer.shutdown().await;
    Ok(())
}

/// Returns false if there is a `command`, and it failed.
async fn converse(
    trust: &Trust,
    address: &Address,
    command: Option<&str>,
    json: bool,
) -> Result<bool, Box<dyn Error>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let send = async |line, sink| send_line(trust, address, line, sink).await;
    Ok(match command {
        Some(line) => console::one(send, line, json, &mut interrupt).await,
        None => {
            check_welcome(trust, address).await?;
            console::interact(send, json, &mut interrupt).await;
            true
        }
    })
}

fn run() -> Result<bool, Box<dyn Error>> {
    let flags: Flags = millrace::options::parse("MILLRACE_OBSERVER")?;
    millrace::logging::start(flags.log_level, flags.watch.log_format);
    let trust = flags.trust.load()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = if flags.connect.is_some() || flags.command.is_some() {
        let address = flags.connect.unwrap_or_else(|| Address::new("localhost", OBSERVER_PORT));
        runtime.block_on(converse(&trust, &address, flags.command.as_deref(), flags.json))
    } else {
        runtime.block_on(observe(flags, trust)).map(|()| true)
    };
    // A read of standard input may still be waiting.
    runtime.shutdown_background();
    result
}

fn main() -> ExitCode {
    match run() {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
