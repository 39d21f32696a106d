//! Cores with equal numbers of partitions, of which one has all the hot ones.

use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::cluster::{Cluster, Site, TOPIC};
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, load, machine};
use millrace_loadgen::Options;

const EXECUTORS: usize = 4;
const PARTITIONS_PER_CORE: usize = 32;
/// The broker deals connections to its cores in turn, so each gets as many.
const PRODUCERS: usize = 4 * EXECUTORS;
const RECORDS_PER_S: u64 = 2000;
const WARM_UP: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(5);
/// The last window closes this long after the balancer is resumed.
const TIME_ALLOWED: Duration = Duration::from_secs(30);
const MAX_RATIO: f64 = 1.15;
/// With less, the scene would show little.
const MIN_RATIO_BEFORE: f64 = 1.5;
/// On a saturated CPU the scheduler evens the threads' times, whatever the balancer does.
const MAX_CPU_USE: f64 = 0.8;

/// What the executors did in one window.
#[derive(Clone, Copy, Debug)]
struct Use {
    /// The busiest one's CPU time over the mean.
    ratio: f64,
    /// The part of their CPU that they took together.
    total: f64,
}

fn watch(cluster: &Cluster<'_>, label: &str) -> Result<Use> {
    let times = || -> Result<Vec<_>> {
        let broker = &cluster.brokers[0].process;
        (0..EXECUTORS).map(|core| broker.gauge().cpu_time_of(&format!("core-{core}"))).collect()
    };
    let (before, started) = (times()?, Instant::now());
    thread::sleep(WINDOW);
    let (after, window) = (times()?, started.elapsed());
    let spent = after.into_iter().zip(before).map(|(after, before)| after.saturating_sub(before));
    let parts = Vec::from_iter(spent.map(|time| time.div_duration_f64(window)));
    let total: f64 = parts.iter().sum();
    let ratio = parts.iter().copied().fold(0.0, f64::max) / (total / EXECUTORS as f64);
    let percents = Vec::from_iter(parts.iter().map(|part| part * 100.0));
    println!(
        "{label:>10}: executors at {percents:4.1?} % of a CPU, the busiest {ratio:.2} times the mean"
    );
    Ok(Use { ratio, total })
}

/// Puts the load's topic on core 0 and an idle one on the others, and pins nothing.
fn skew(cluster: &Cluster<'_>) -> Result<()> {
    cluster.ask("BALANCE PAUSE")?;
    for (topic, cores) in [(TOPIC, 0..1), ("cold", 1..EXECUTORS)] {
        let partitions = cores.len() * PARTITIONS_PER_CORE;
        cluster.create(topic, partitions, 1)?;
        for (partition, core) in (0..partitions).zip(cores.cycle()) {
            cluster.ask(&format!("MOVE {topic} {partition} BROKER 1 CORE {core}"))?;
            cluster.ask(&format!("MOVE {topic} {partition} AUTO"))?;
        }
    }
    Ok(())
}

fn before_and_after(site: &Site) -> Result<(u64, [Use; 2])> {
    let [broker_cpu, load_cpu] = machine::two_cpus()?;
    let mut cluster = Cluster::without_brokers(site, 1)?;
    cluster.add_broker(&["--cores", &vec![broker_cpu.to_string(); EXECUTORS].join(",")])?;
    machine::pin(load_cpu)?;
    skew(&cluster)?;
    // A request for each record makes each a commit, which is its owner's work. Consumers would
    // add only to the connections' work, so the records are verified afterwards.
    let options =
        Options { producers: PRODUCERS, consumers: 0, rate: Some(RECORDS_PER_S), ..cluster.load() };
    let (report, uses) = load::during(options, || {
        thread::sleep(WARM_UP);
        let before = watch(&cluster, "paused")?;
        cluster.ask("BALANCE RESUME")?;
        let mut after = before;
        for window in 1..=TIME_ALLOWED.as_secs() / WINDOW.as_secs() {
            after = watch(&cluster, &format!("up to {} s", window * WINDOW.as_secs()))?;
        }
        Ok([before, after])
    })?;
    println!("{report}");
    Ok((report.unsent, uses))
}

pub(crate) fn check(verdict: &mut Verdict, site: &Site) -> Result<()> {
    // On a thread of its own, so that the later scenes are not pinned.
    let outcome = thread::scope(|scope| {
        scope.spawn(|| before_and_after(site).map_err(|error| error.to_string())).join()
    });
    let (unsent, [before, after]) = outcome.expect("the scene does not panic")?;
    let measured = format!("{:.2} times the mean (at least {MIN_RATIO_BEFORE})", before.ratio);
    verdict.add("busiest core before", before.ratio >= MIN_RATIO_BEFORE, measured);
    let measured = format!("{:.2} times the mean (limit {MAX_RATIO})", after.ratio);
    verdict.add("busiest core after", after.ratio <= MAX_RATIO, measured);
    let [percent, limit] = [after.total, MAX_CPU_USE].map(|part| part * 100.0);
    let measured = format!("{percent:.0}% used (limit {limit}%), {unsent} records unsent");
    verdict.add("CPU not saturated", after.total < MAX_CPU_USE && unsent == 0, measured);
    Ok(())
}
