//! A cluster with no faults: its latency, and its calm when the CPUs are saturated.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use millrace_bench::Result;
use millrace_bench::cluster::{Cluster, Site, rows};
use millrace_bench::verdict::Verdict;
use millrace_loadgen::{Options, run};

use crate::FEW_PARTITIONS;

const RECORDS_PER_S: u64 = 2000;
const WARM_UP: Duration = Duration::from_secs(2);
const MAX_P99: Duration = Duration::from_millis(10);
/// The measured time ends with the last acknowledgement, so it is a little over the nominal one.
const MIN_SHARE_OF_RATE: f64 = 0.99;
const SATURATED_PARTITIONS: usize = 64;

/// Each kind of upset, and its words in a log. Looking at the tables would miss a brief one.
const UPSETS: [(&str, &str); 3] = [
    ("observer elections", "now leads the quorum"),
    ("brokers fenced", " is down"),
    ("ISR changes", "changed the in-sync replicas"),
];

pub(crate) fn check_latency(verdict: &mut Verdict, site: &Site, duration: Duration) -> Result<()> {
    let cluster = Cluster::start(site, FEW_PARTITIONS)?;
    let (rate, duration) = (Some(RECORDS_PER_S), Some(duration));
    let report = run(&Options { rate, duration, warm_up: WARM_UP, ..cluster.load() })?;
    println!("{report}");
    let (rate, needed) = (report.produced.records_per_s, RECORDS_PER_S as f64 * MIN_SHARE_OF_RATE);
    let measured = format!("{rate:.0} records/s (at least {needed:.0})");
    verdict.add("rate", report.unsent == 0 && rate >= needed, measured);
    for (name, latency) in [("produce p99", report.produce), ("end-to-end p99", report.end_to_end)]
    {
        let p99 = Duration::from_micros(latency.ok_or("no samples")?.p99_us);
        verdict.time_under(name, p99, MAX_P99);
    }
    Ok(())
}

/// A count for each of [`UPSETS`], and the sum of the leader epochs.
fn upsets(cluster: &Cluster<'_>) -> Result<Vec<(&'static str, u64)>> {
    let all = cluster.ask("LIST ALL")?;
    let epochs = rows(&all, "partitions").iter().filter_map(|row| row["epoch"].as_u64()).sum();
    let logged = UPSETS.iter().map(|(name, text)| Ok((*name, cluster.mentions(text)? as u64)));
    logged.chain([Ok(("leader changes", epochs))]).collect()
}

pub(crate) fn check_saturation(
    verdict: &mut Verdict,
    site: &Site,
    duration: Duration,
) -> Result<()> {
    let cluster = Cluster::start(site, SATURATED_PARTITIONS)?;
    // A request for each small record costs the most CPU for the least disk.
    let options = Options {
        producers: 16,
        consumers: 4,
        record_size: 24,
        batch_records: Some(1),
        partitions_per_request: 1,
        duration: Some(duration),
        ..cluster.load()
    };
    let (before, is_over) = (upsets(&cluster)?, AtomicBool::new(false));
    let cpus = thread::available_parallelism()?.get();
    let report = thread::scope(|scope| {
        // These take whatever the load leaves while it waits for the disk.
        for _ in 0..cpus {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let report = run(&options);
        is_over.store(true, Ordering::Relaxed);
        report
    })?;
    println!("{report}");
    for ((name, before), (_, after)) in before.into_iter().zip(upsets(&cluster)?) {
        verdict.add(name, after == before, format!("{} in {duration:?} (limit 0)", after - before));
    }
    Ok(())
}
