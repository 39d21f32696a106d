//! The Rust client beside librdkafka: records for each second of the client's CPU time.

mod own;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use millrace_bench::broker::Broker;
use millrace_bench::process::{Process, children_cpu_time};
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, build, machine};
use millrace_client::{Admin, Client, NewTopic};

const PARTITIONS: i32 = 16;

#[derive(Debug)]
struct Workload {
    record_bytes: usize,
    records: usize,
    codec: &'static str,
}

const WORKLOADS: [Workload; 3] = [
    Workload { record_bytes: 100, records: 4_000_000, codec: "none" },
    Workload { record_bytes: 1024, records: 1_000_000, codec: "none" },
    Workload { record_bytes: 1024, records: 500_000, codec: "lz4" },
];

/// Compares the Rust client's producer and consumer with librdkafka's, against one broker.
///
/// It needs a C compiler, and librdkafka with its headers.
#[derive(Debug, Parser)]
struct Options {
    /// The broker to use, in place of a fresh release build.
    #[arg(long, value_name = "PATH")]
    broker: Option<PathBuf>,
    /// Where librdkafka's include/ and lib/ are, if not with the system's.
    #[arg(long, value_name = "DIRECTORY")]
    librdkafka: Option<PathBuf>,
    /// A directory on the disk to use.
    #[arg(long, value_name = "DIRECTORY")]
    disk: Option<PathBuf>,
    /// The median of this many runs counts.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    #[command(subcommand)]
    side: Option<Side>,
}

#[derive(Debug, Subcommand)]
enum Side {
    /// Each side runs as a process of its own, whose whole CPU time counts.
    #[command(hide = true)]
    Own(own::Job),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    cpu: Duration,
    elapsed: Duration,
}

fn compile_peer(prefix: Option<&Path>, directory: &Path) -> Result<PathBuf> {
    let (source, program) = (directory.join("peer.c"), directory.join("peer"));
    std::fs::write(&source, include_str!("peer.c"))?;
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-Wall", "-Wextra", "-o"]).args([&program, &source]);
    if let Some(prefix) = prefix.map(Path::canonicalize).transpose()? {
        let prefix = prefix.display();
        compiler.args([format!("-isystem{prefix}/include"), format!("-L{prefix}/lib")]);
        compiler.arg(format!("-Wl,-rpath,{prefix}/lib"));
    }
    if !compiler.arg("-lrdkafka").status()?.success() {
        return Err("install librdkafka-dev, or give --librdkafka".into());
    }
    Ok(program)
}

/// Words from a small vocabulary, which compress about as well as logs do.
fn values(record_bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || Vec::from_iter((0..random.usize(3..20)).map(|_| random.alphanumeric() as u8));
    let vocabulary: Vec<_> = (0..500).map(|_| word()).collect();
    let text = std::iter::repeat_with(|| random.choice(&vocabulary)).flatten().flatten();
    text.copied().take(own::VALUES * record_bytes).collect()
}

fn measure(command: &mut Command, input: &[u8]) -> Result<Cost> {
    let (before, started) = (children_cpu_time()?, Instant::now());
    let mut process = Process::spawn(command.stdin(Stdio::piped()))?;
    process.0.stdin.take().expect("standard input is piped").write_all(input)?;
    if !process.0.wait()?.success() {
        return Err(format!("{command:?} failed").into());
    }
    Ok(Cost { cpu: children_cpu_time()? - before, elapsed: started.elapsed() })
}

async fn compare(options: Options) -> Result<Verdict> {
    let program = options.broker.map_or_else(|| build::release("broker"), Ok)?;
    let directory = machine::directory_on_disk(options.disk.as_deref())?;
    let peer = compile_peer(options.librdkafka.as_deref(), directory.path())?;
    print!("librdkafka {}", String::from_utf8(Command::new(&peer).output()?.stdout)?);
    let [broker_cpu, client_cpu] = machine::two_cpus()?;
    let broker = Broker::start(&program, &directory.path().join("data"), broker_cpu)?;
    machine::pin(client_cpu)?;
    let admin = Admin::new(&Client::connect(broker.address.as_str()).await?);
    let sides = [(std::env::current_exe()?, Some("own")), (peer, None)];

    let mut verdict = Verdict::default();
    for Workload { record_bytes, records, codec } in WORKLOADS {
        let input = values(record_bytes);
        let mut costs: [[Vec<Cost>; 2]; 2] = Default::default();
        for round in 0..options.rounds {
            let topic = |side: usize| format!("{record_bytes}-{codec}-{round}-{side}");
            for (role, costs) in ["produce", "consume"].into_iter().zip(&mut costs) {
                for (side, (program, word)) in sides.iter().enumerate() {
                    // Both consumers read the same batches, which librdkafka wrote.
                    let topic = if role == "produce" { topic(side) } else { topic(1) };
                    if role == "produce" {
                        admin.create_topic(NewTopic::new(&*topic).partitions(PARTITIONS)).await?;
                    }
                    let mut command = Command::new(program);
                    command.args(word).args([role, &broker.address, &topic]);
                    command.args(
                        [PARTITIONS as usize, records, record_bytes].map(|it| it.to_string()),
                    );
                    costs[side].push(measure(command.arg(codec), &input)?);
                }
            }
            for side in 0..sides.len() {
                admin.delete_topic(&topic(side)).await?;
            }
        }
        for (role, costs) in ["produce", "consume"].into_iter().zip(costs) {
            let [own, peer] = costs.map(|mut costs| {
                costs.sort_unstable();
                costs[costs.len() / 2]
            });
            let rate = |time: Duration| records as f64 / time.as_secs_f64() / 1e6;
            let [own_rate, peer_rate] = [own.cpu, peer.cpu].map(rate);
            let measured = format!(
                "{own_rate:.2} against {peer_rate:.2} million per CPU-second, ratio {:.2} ({:.2} against {:.2} million/s)",
                own_rate / peer_rate,
                rate(own.elapsed),
                rate(peer.elapsed),
            );
            verdict.add(&format!("{role} {record_bytes} B {codec}"), own.cpu <= peer.cpu, measured);
        }
    }
    broker.stop()?;
    Ok(verdict)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut options = Options::parse();
    match options.side.take() {
        None => Verdict::conclude(compare(options).await),
        Some(Side::Own(job)) => own::run(job)
            .await
            .map_or_else(|error| Verdict::conclude(Err(error)), |()| ExitCode::SUCCESS),
    }
}
