//! How long a new broker takes to get its share of the data.

use std::time::{Duration, Instant};

use millrace_bench::broker::replica_bytes;
use millrace_bench::cluster::{Cluster, Site, is_healthy, rows, until};
use millrace_bench::verdict::Verdict;
use millrace_bench::{Result, load};
use millrace_loadgen::{Options, run};

const PARTITIONS: usize = 48;
/// Of 1 KiB. The fourth broker's share is a copy of three quarters of them.
const BACKLOG_RECORDS: u64 = 400_000;
const RECORDS_PER_S: u64 = 2000;
/// A move must be worth its cost, so the balancer may stop a little short of an even share.
const MIN_PART_OF_SHARE: f64 = 0.9;
const LIMIT: Duration = Duration::from_secs(60);

/// Waits until the fourth broker has its share, and shows its progress.
fn until_filled(cluster: &Cluster<'_>) -> Result<()> {
    let mut shown = [0; 2];
    let share = (3 * PARTITIONS) as f64 / 4.0;
    until("the fourth broker is filled", || {
        let all = cluster.ask("LIST ALL")?;
        let fourth = rows(&all, "brokers").iter().find(|row| row["id"] == 4);
        let count = |column| fourth.and_then(|row| row[column].as_u64()).unwrap_or(0);
        let counts @ [replicas, leaders] = ["replicas", "leaders"].map(count);
        if std::mem::replace(&mut shown, counts) != counts {
            println!("the fourth broker has {replicas} replicas of {share}, and leads {leaders}");
        }
        Ok((replicas as f64 >= share * MIN_PART_OF_SHARE && is_healthy(&all)).then_some(()))
    })
}

pub(crate) fn check(verdict: &mut Verdict, site: &Site) -> Result<()> {
    let mut cluster = Cluster::start(site, PARTITIONS)?;
    run(&Options {
        records: Some(BACKLOG_RECORDS),
        consumers: 0,
        verify: false,
        ..cluster.load()
    })?;
    let options = Options { rate: Some(RECORDS_PER_S), ..cluster.load() };
    let (report, time) = load::during(options, || {
        let started = Instant::now();
        cluster.add_broker(&[])?;
        until_filled(&cluster)?;
        let time = started.elapsed();
        let megabytes = replica_bytes(&cluster.brokers[3].data) / 1_000_000;
        println!("it holds {megabytes} MB");
        Ok(time)
    })?;
    println!("{report}");
    verdict.time_under("fourth broker filled", time, LIMIT);
    Ok(())
}
