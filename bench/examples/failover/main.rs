//! The cluster benchmark: three observers and three brokers on this machine, at default settings.

mod outage;
mod steady;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use millrace_bench::cluster::Site;
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, build};

use crate::outage::Fault;

const FEW_PARTITIONS: usize = 6;
const MANY_PARTITIONS: usize = 1000;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scenario {
    /// SIGKILL of a leader
    Kill,
    /// The same with 1,000 partitions
    KillMany,
    /// SIGSTOP of a leader
    Freeze,
    /// The same with 1,000 partitions
    FreezeMany,
    /// SIGKILL of a leader and the leading observer together
    Server,
    /// Three replicas at 2,000 records/s of 1 KiB
    Latency,
    /// Saturated CPUs, which must cause no election
    Saturation,
}

/// Starts clusters, loads and breaks them, and fails unless every target is met.
#[derive(Debug, Parser)]
#[command(name = "failover")]
struct Flags {
    /// What to measure [default: all of them]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    /// The directory that holds `broker` and `observer` [default: this checkout's, built for release]
    #[arg(long, value_name = "DIRECTORY")]
    programs: Option<PathBuf>,
    /// Where to make the temporary data directories [default: beside this program]
    #[arg(long, value_name = "DIRECTORY")]
    disk: Option<PathBuf>,
    /// How long latency and saturation last. Less is only a trial [default: 60 and 300]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: Option<u64>,
    /// How often each fault is tried, on a new cluster. The worst gap counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Verdict::conclude(measure(Flags::parse()))
}

fn measure(flags: Flags) -> Result<Verdict> {
    let program = |name| match &flags.programs {
        Some(directory) => Ok(directory.join(name)),
        None => build::release(name),
    };
    let (broker, observer) = (program("broker")?, program("observer")?);
    let site = Site { broker, observer, disk: flags.disk };
    let duration = |default| Duration::from_secs(flags.seconds.unwrap_or(default));
    let scenarios = match flags.scenarios.as_slice() {
        [] => Scenario::value_variants(),
        chosen => chosen,
    };

    let mut verdict = Verdict::default();
    for scenario in scenarios {
        let name = scenario.to_possible_value().expect("none is hidden").get_name().to_owned();
        println!("\n== {name}");
        let mut outage = |fault, partitions| {
            outage::check(&mut verdict, &name, &site, fault, partitions, flags.rounds)
        };
        let result = match scenario {
            Scenario::Kill => outage(Fault::Kill, FEW_PARTITIONS),
            Scenario::KillMany => outage(Fault::Kill, MANY_PARTITIONS),
            Scenario::Freeze => outage(Fault::Freeze, FEW_PARTITIONS),
            Scenario::FreezeMany => outage(Fault::Freeze, MANY_PARTITIONS),
            Scenario::Server => outage(Fault::Server, FEW_PARTITIONS),
            Scenario::Latency => steady::check_latency(&mut verdict, &site, duration(60)),
            Scenario::Saturation => steady::check_saturation(&mut verdict, &site, duration(300)),
        };
        if let Err(error) = result {
            verdict.add(&name, false, error);
        }
    }
    Ok(verdict)
}
