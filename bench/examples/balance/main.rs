//! The balancer's benchmark: live clusters on this machine, with the default policy.

mod fill;
mod hot;
mod idle;
mod pause;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use millrace_bench::cluster::Site;
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, build};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scene {
    /// A fourth broker joins under load
    Fill,
    /// Every hot partition starts on one core
    Hot,
    /// What a client sees of a move between cores
    Pause,
    /// The observers' memory and CPU with 1,000 idle partitions
    Idle,
}

/// Gives the balancer work, and fails unless every target is met.
#[derive(Debug, Parser)]
#[command(name = "balance")]
struct Flags {
    /// What to measure [default: all of them]
    #[arg(value_name = "SCENE")]
    scenes: Vec<Scene>,
    /// The broker to measure [default: this checkout's, built for release]
    #[arg(long, value_name = "PATH")]
    broker: Option<PathBuf>,
    /// The observer to measure [default: likewise]
    #[arg(long, value_name = "PATH")]
    observer: Option<PathBuf>,
    /// Where to make the temporary data directories [default: beside this program]
    #[arg(long, value_name = "DIRECTORY")]
    disk: Option<PathBuf>,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Verdict::conclude(measure(Flags::parse()))
}

fn measure(Flags { scenes, broker, observer, disk }: Flags) -> Result<Verdict> {
    let broker = broker.map_or_else(|| build::release("broker"), Ok)?;
    let observer = observer.map_or_else(|| build::release("observer"), Ok)?;
    let site = Site { broker, observer, disk };
    let mut verdict = Verdict::default();
    for scene in if scenes.is_empty() { Scene::value_variants() } else { &scenes } {
        let (name, check): (_, fn(&mut Verdict, &Site) -> Result<()>) = match scene {
            Scene::Fill => ("fill", fill::check),
            Scene::Hot => ("hot", hot::check),
            Scene::Pause => ("pause", pause::check),
            Scene::Idle => ("idle", idle::check),
        };
        println!("\n== {name}");
        check(&mut verdict, &site).unwrap_or_else(|error| verdict.add(name, false, error));
    }
    Ok(verdict)
}
