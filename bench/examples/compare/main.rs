//! Measures Millrace beside Apache Kafka and the machine's own limits, and writes a table and plots.

mod crowd;
mod floods;
mod latency;
mod limits;
mod plot;
mod scale;
mod stage;
mod start;
mod system;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use millrace_bench::{Result, machine};

use crate::stage::Stage;
use crate::table::Table;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scene {
    Ping,
    Tiny,
    Keyed,
    Bulk,
    Drain,
    Steady,
    Gate,
    Backlog,
    Retention,
    Large,
    Crowd,
    Start,
    Scale,
    Replicas,
    Executors,
}

/// Measures Millrace beside Apache Kafka and the machine's own limits.
#[derive(Debug, Parser)]
#[command(name = "compare")]
struct Flags {
    /// What to measure [default: everything]
    scenes: Vec<Scene>,
    /// A running Kafka broker, confined to the first CPU [default: compare with the limits alone]
    #[arg(long, value_name = "ADDRESS", requires = "kafka_pid")]
    kafka: Option<String>,
    /// Its process, whose CPU time is read
    #[arg(long, value_name = "PID", requires = "kafka")]
    kafka_pid: Option<u32>,
    /// Where to write comparison.md and the plots
    #[arg(long, value_name = "DIRECTORY", default_value = "target/comparison")]
    out: PathBuf,
    /// Where broker and observer are [default: this checkout's, built for release]
    #[arg(long, value_name = "DIRECTORY")]
    programs: Option<PathBuf>,
    /// Where to make temporary data directories. Kafka's must be on the same disk [default: beside this program]
    #[arg(long, value_name = "DIRECTORY")]
    disk: Option<PathBuf>,
    /// Measurements of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// The length of a measurement
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// How long to stay at the retention limit
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(2..))]
    minutes: u64,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match compare(&Flags::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn compare(flags: &Flags) -> Result<()> {
    let stage = Stage::new(flags)?;
    let mut table = Table::default();
    let scenes = if flags.scenes.is_empty() { Scene::value_variants() } else { &flags.scenes };
    let stolen = machine::stolen_time().unwrap_or_default();
    for scene in scenes {
        let play = match scene {
            Scene::Ping => floods::ping,
            Scene::Tiny => floods::tiny,
            Scene::Keyed => floods::keyed,
            Scene::Bulk => floods::bulk,
            Scene::Drain => floods::drain,
            Scene::Steady => latency::steady,
            Scene::Gate => latency::alone,
            Scene::Backlog => latency::backlog,
            Scene::Retention => latency::retention,
            Scene::Large => latency::large,
            Scene::Crowd => crowd::crowd,
            Scene::Start => start::start,
            Scene::Scale => scale::tenfold,
            Scene::Replicas => scale::replicas,
            Scene::Executors => scale::executors,
        };
        eprintln!("{scene:?}");
        play(&stage, &mut table).map_err(|error| format!("{scene:?}: {error}"))?;
        table.withheld = machine::stolen_time().map_or(Duration::ZERO, |now| now - stolen);
        // After each scene, so that a failure loses nothing before it.
        std::fs::write(flags.out.join("comparison.md"), table.to_string())?;
    }
    println!("{table}");
    Ok(())
}
