//! The latency gate: starts a broker, loads it, and fails unless every limit is met.

mod cleaning;
mod secure;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::Parser;
use millrace_bench::load::RECORDS_PER_S;
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, build, load, machine};
use millrace_loadgen::{Access, Error, ErrorCode, Options, run};

use crate::cleaning::Cleaning;
use millrace_bench::broker::Broker;

const MAX_P99: Duration = Duration::from_millis(10);
/// The measured time ends with the last acknowledgement, so it is a little over the nominal one.
const MIN_SHARE_OF_RATE: f64 = 0.99;
const MAX_MESSAGE_BYTES: usize = 10 << 20;
const MAX_TIME_TO_READY: Duration = Duration::from_millis(500);
const MAX_IDLE_BYTES: u64 = 64 << 20;
/// Lets start-up's background work finish before memory is read.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// Starts a broker, loads it, and fails unless every limit is met.
#[derive(Debug, Parser)]
#[command(name = "gate")]
struct Flags {
    /// The broker program [default: this checkout's, built for release]
    #[arg(long, value_name = "PATH")]
    broker: Option<PathBuf>,
    /// Where to make the broker's temporary data directory [default: beside this program]
    #[arg(long, value_name = "DIRECTORY")]
    disk: Option<PathBuf>,
    /// How long to measure. Less than the default is only a trial
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Keeps this at work during the load
    #[arg(long, value_name = "CLEANING")]
    during: Option<Cleaning>,
    /// Over TLS, as a user who logs in with SCRAM and is held to ACLs
    #[arg(long, conflicts_with = "during")]
    tls: bool,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Verdict::conclude(gate(Flags::parse()))
}

fn gate(flags: Flags) -> Result<Verdict> {
    let [broker_cpu, load_cpu] = machine::two_cpus()?;
    let data = machine::directory_on_disk(flags.disk.as_deref())?;
    let program = flags.broker.map_or_else(|| build::release("broker"), Ok)?;
    println!(
        "Broker on CPU {broker_cpu}, load on CPU {load_cpu}, data in {}",
        data.path().display()
    );

    // The broker inherits this, so its helper threads stay off the load's CPU as well.
    machine::pin(broker_cpu)?;
    let keys = tempfile::tempdir()?;
    let (broker, access) = match flags.tls {
        true => secure::start(&program, data.path(), keys.path())?,
        false => (Broker::start(&program, data.path(), broker_cpu)?, Access::default()),
    };
    machine::pin(load_cpu)?;

    let mut verdict = Verdict::default();
    verdict.time_under("time to ready", broker.time_to_ready, MAX_TIME_TO_READY);
    thread::sleep(IDLE_TIME);
    let idle_bytes = broker.gauge().resident_bytes()?;
    let measured = format!(
        "{:.1} MiB (limit {} MiB)",
        idle_bytes as f64 / f64::from(1 << 20),
        MAX_IDLE_BYTES >> 20
    );
    verdict.add("idle resident memory", idle_bytes < MAX_IDLE_BYTES, measured);

    let duration = Duration::from_secs(flags.seconds);
    if let Some(cleaning) = flags.during {
        cleaning.write_backlog(&broker, duration)?;
    }
    check_latency(&mut verdict, (&broker, &access), duration, flags.during);
    check_message_limit(&mut verdict, &broker, &access);
    check_direct_io(&mut verdict, &broker)?;
    let status = broker.stop()?;
    verdict.add("stop on SIGTERM", status.success(), status);
    Ok(verdict)
}

fn check_latency(
    verdict: &mut Verdict,
    (broker, access): (&Broker, &Access),
    duration: Duration,
    during: Option<Cleaning>,
) {
    let mut options =
        Options { duration: Some(duration), access: access.clone(), ..load::gate(&broker.address) };
    if let Some(cleaning) = during {
        cleaning.apply_to(&mut options);
    }
    let stolen = machine::stolen_time();
    let report = match run(&options) {
        Ok(report) => report,
        Err(error) => return verdict.add("verified load", false, error),
    };
    println!("\n{report}");
    if let Some((before, after)) = stolen.zip(machine::stolen_time()) {
        println!("A hypervisor withheld the CPUs for {:.1?} meanwhile", after - before);
    }
    let undisturbed = report.broken_connections == 0 && report.resent_batches == 0;
    let measured =
        format!("{} records, {} batches resent", report.acknowledged, report.resent_batches);
    verdict.add("verified load", undisturbed, measured);

    let (rate, needed) = (report.produced.records_per_s, RECORDS_PER_S as f64 * MIN_SHARE_OF_RATE);
    let measured = format!("{rate:.0} records/s for {duration:?} (at least {needed:.0})");
    verdict.add("rate", report.unsent == 0 && rate >= needed, measured);

    if during.is_some() {
        Cleaning::check(verdict, broker, report.acknowledged);
    }

    let latencies = [
        ("produce p99", report.produce),
        ("fetch p99", report.fetch),
        ("end-to-end p99", report.end_to_end),
    ];
    for (name, latency) in latencies {
        match latency {
            Some(latency) => {
                verdict.time_under(name, Duration::from_micros(latency.p99_us), MAX_P99)
            }
            None => verdict.add(name, false, "no samples"),
        }
    }
}

fn check_message_limit(verdict: &mut Verdict, broker: &Broker, access: &Access) {
    let send = |record_size| {
        run(&Options {
            topic: "large".into(),
            partitions: Some(1),
            records: Some(1),
            record_size,
            verify: true,
            quiet: true,
            access: access.clone(),
            ..Options::new(&broker.address)
        })
    };
    match send(MAX_MESSAGE_BYTES) {
        Ok(_) => verdict.add("10 MiB message", true, "read back intact"),
        Err(error) => verdict.add("10 MiB message", false, error),
    }
    match send(MAX_MESSAGE_BYTES + 1) {
        Err(Error::Refused { code, .. }) => {
            verdict.add("one byte more", code == ErrorCode::MESSAGE_TOO_LARGE, code)
        }
        Err(error) => verdict.add("one byte more", false, error),
        Ok(_) => verdict.add("one byte more", false, "accepted"),
    }
}

fn check_direct_io(verdict: &mut Verdict, broker: &Broker) -> Result<()> {
    let files = broker.open_data_files()?;
    match files.iter().find(|file| !file.direct) {
        Some(file) => {
            verdict.add("O_DIRECT", false, format!("{} is buffered", file.path.display()))
        }
        None => {
            verdict.add("O_DIRECT", !files.is_empty(), format!("{} open data files", files.len()))
        }
    }
    Ok(())
}
