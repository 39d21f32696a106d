//! What the observers cost while nothing happens.

use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::Result;
use millrace_bench::cluster::{Cluster, Site};
use millrace_bench::verdict::Verdict;

const PARTITIONS: usize = 1000;
const SETTLING: Duration = Duration::from_secs(3);
/// Long enough for several rounds of the balancer, and for a clock that counts hundredths.
const WINDOW: Duration = Duration::from_secs(20);
const MAX_MEBIBYTES: f64 = 32.0;
const MAX_CPU_PERCENT: f64 = 1.0;

pub(crate) fn check(verdict: &mut Verdict, site: &Site) -> Result<()> {
    let cluster = Cluster::start(site, PARTITIONS)?;
    thread::sleep(SETTLING);
    let observers = || cluster.observers.iter().map(|observer| &observer.process);
    let before: Vec<_> = observers().map(|it| it.gauge().cpu_time()).collect::<Result<_>>()?;
    let started = Instant::now();
    thread::sleep(WINDOW);
    let (mut most_mebibytes, mut most_percent) = (0.0_f64, 0.0_f64);
    for (observer, before) in observers().zip(before) {
        let percent =
            (observer.gauge().cpu_time()? - before).div_duration_f64(started.elapsed()) * 100.0;
        let mebibytes = observer.gauge().resident_bytes()? as f64 / f64::from(1 << 20);
        println!("an observer has {mebibytes:.1} MiB and took {percent:.2}% of a CPU");
        (most_mebibytes, most_percent) = (most_mebibytes.max(mebibytes), most_percent.max(percent));
    }
    let measured = format!("{most_mebibytes:.1} MiB (limit {MAX_MEBIBYTES} MiB)");
    verdict.add("observer's memory", most_mebibytes < MAX_MEBIBYTES, measured);
    let measured = format!("{most_percent:.2}% (limit {MAX_CPU_PERCENT}%)");
    verdict.add("observer's CPU", most_percent < MAX_CPU_PERCENT, measured);
    Ok(())
}
