//! How long a large group takes to settle after its last member joins.

mod board;
mod classic;
mod consumer;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{io, thread};

use clap::Parser;
use millrace_bench::broker::Broker;
use millrace_bench::link::Link;
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, build, machine};
use millrace_protocol::messages::create_topics::CreatableTopic;
use millrace_protocol::messages::{CreateTopicsRequest, FindCoordinatorRequest};

use crate::board::{Board, check};

const TOPIC: &str = "shared";
const PARTITIONS: usize = 1000;
const MEMBERS: usize = 100;
/// The broker's default for the consumer protocol, which classic members use too.
const HEARTBEAT: Duration = Duration::from_secs(1);
const ALLOWANCE: Duration = Duration::from_millis(500);

/// Starts a broker, and fails unless each kind of group settles in time.
#[derive(Debug, Parser)]
#[command(name = "groups")]
struct Flags {
    /// The broker program [default: this checkout's, built for release]
    #[arg(long, value_name = "PATH")]
    broker: Option<PathBuf>,
}

struct Member<'a> {
    number: usize,
    group: &'a str,
    link: Link,
    board: &'a Board,
}

type Protocol = fn(Member<'_>) -> io::Result<()>;

/// Each with the rounds that it needs: a partition that must first be given up takes two.
const PROTOCOLS: [(&str, u32, Protocol); 4] = [
    ("eager", 1, |member| classic::run(member, false)),
    ("cooperative", 2, |member| classic::run(member, true)),
    ("uniform", 2, |member| consumer::run(member, "uniform")),
    ("range", 2, |member| consumer::run(member, "range")),
];

fn main() -> ExitCode {
    Verdict::conclude(measure(Flags::parse()))
}

fn measure(flags: Flags) -> Result<Verdict> {
    let [broker_cpu, load_cpu] = machine::two_cpus()?;
    let data = machine::directory_on_disk(None)?;
    let program = flags.broker.map_or_else(|| build::release("broker"), Ok)?;
    machine::pin(broker_cpu)?;
    let broker = Broker::start(&program, data.path(), broker_cpu)?;
    machine::pin(load_cpu)?;

    let mut link = Link::connect(&broker.address)?;
    let (name, num_partitions) = (TOPIC.into(), PARTITIONS as i32);
    let topic =
        CreatableTopic { name, num_partitions, replication_factor: 1, ..Default::default() };
    let created = link.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() })?;
    check(created.topics[0].error_code)?;
    let find =
        FindCoordinatorRequest { coordinator_keys: vec!["any".into()], ..Default::default() };
    check(link.call(&find)?.coordinators[0].error_code)?;

    let mut verdict = Verdict::default();
    for (name, rounds, protocol) in PROTOCOLS {
        let times = settle(&broker.address, name, protocol)?;
        for (scene, time) in ["together", "one more"].into_iter().zip(times) {
            verdict.time_under(&format!("{name}, {scene}"), time, HEARTBEAT * rounds + ALLOWANCE);
        }
    }
    broker.stop()?;
    Ok(verdict)
}

/// All but one member start together. The last joins just after they have settled, when their next
/// heartbeats are furthest off.
fn settle(address: &str, group: &str, protocol: Protocol) -> Result<[Duration; 2]> {
    let board = &Board::default();
    thread::scope(|scope| {
        let join = |numbers: std::ops::Range<usize>| -> Result<Duration> {
            let count = numbers.end;
            for number in numbers {
                let member = Member { number, group, link: Link::connect(address)?, board };
                scope.spawn(move || protocol(member).unwrap_or_else(|error| board.fail(&error)));
            }
            let last_join = Instant::now();
            Ok(board.until_settled(count)?.saturating_duration_since(last_join))
        };
        let times = join(0..MEMBERS - 1).and_then(|first| Ok([first, join(MEMBERS - 1..MEMBERS)?]));
        board.end();
        times
    })
}
