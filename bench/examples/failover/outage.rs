//! How long writes stop when a leader does.

use std::thread;
use std::time::Duration;

use millrace_bench::cluster::{Cluster, Site};
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, load};
use millrace_loadgen::Options;
use rustix::process::Signal;

const RECORDS_PER_S: u64 = 2000;
const WARM_UP: Duration = Duration::from_secs(2);
/// The fault comes this long after the warm-up, and so within the time measured.
const CALM: Duration = Duration::from_secs(1);
/// Longer than any target. A longer gap still counts in full, as the load waits for what it sent.
const AFTERMATH: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Kill,
    Freeze,
    Server,
}

impl Fault {
    fn target(self) -> Duration {
        Duration::from_secs(match self {
            Self::Kill => 1,
            Self::Freeze => 2,
            Self::Server => 3,
        })
    }

    fn strike(self, cluster: &Cluster<'_>) -> Result<()> {
        let [broker, observer] = cluster.leaders()?;
        match self {
            Self::Kill => broker.signal(Signal::KILL),
            Self::Freeze => broker.signal(Signal::STOP),
            // The observer goes first, so that it cannot act on the broker's end.
            Self::Server => observer.signal(Signal::KILL).and(broker.signal(Signal::KILL)),
        }
    }
}

fn longest_gap(cluster: &Cluster<'_>, fault: Fault) -> Result<Duration> {
    let options = Options { rate: Some(RECORDS_PER_S), warm_up: WARM_UP, ..cluster.load() };
    let (report, ()) = load::during(options, || {
        thread::sleep(WARM_UP + CALM);
        fault.strike(cluster).map(|()| thread::sleep(AFTERMATH))
    })?;
    if report.leader_changes == 0 {
        return Err("the load saw no leader change, so no failover was measured".into());
    }
    let gap = Duration::from_micros(report.longest_gap_us);
    let (records, changes) = (report.acknowledged, report.leader_changes);
    println!("longest gap {gap:.2?}, {changes} leader changes, {records} records verified");
    Ok(gap)
}

pub(crate) fn check(
    verdict: &mut Verdict,
    name: &str,
    site: &Site,
    fault: Fault,
    partitions: usize,
    rounds: u32,
) -> Result<()> {
    let mut worst = Duration::ZERO;
    for _ in 0..rounds {
        worst = worst.max(longest_gap(&Cluster::start(site, partitions)?, fault)?);
    }
    verdict.time_under(&format!("{name} gap"), worst, fault.target());
    Ok(())
}
