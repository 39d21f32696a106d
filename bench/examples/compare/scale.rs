//! What a record costs with more partitions, connections, data, replicas and cores.

use millrace_bench::cluster::{Cluster, TOPIC};
use millrace_bench::{Result, machine};
use millrace_loadgen::{Options, Preset};
use tempfile::NamedTempFile;

use crate::floods::{cpu_us, records_per_s, shaped};
use crate::latency::fill;
use crate::stage::{Own, Stage};
use crate::system::{Sample, sample};
use crate::table::{Table, Target, median, rounded};

const GIB_OF_RECORDS: u64 = 1 << 20;

fn add_ratio(table: &mut Table, what: &str, pairs: &[[Sample; 2]], target: Target) {
    let [base, grown] = [0, 1].map(|at| median(pairs, |pair| pair[at].cpu_us));
    let what = format!("{what}: CPU a record, {} µs over {}", rounded(grown), rounded(base));
    table.own(&what, grown / base, target);
}

/// Keeps a broker, and runs a load on it at each call.
fn sampler(stage: &Stage, own: Own, load: Options) -> impl Fn() -> Result<Sample> {
    move || {
        // All of it, or the closure would keep the system and let the broker go.
        let own = &own;
        stage.settle(&own.system)?;
        own.system.sample(&load)
    }
}

pub(crate) fn tenfold(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let measure =
        |load: &Options| stage.settle(&own.system).and_then(|()| own.system.measure(load));
    let [keyed, tiny] = [Preset::Keyed, Preset::Tiny].map(|it| shaped(stage, &own.system, it));
    measure(&keyed)?;
    for (what, base, grown) in [
        (
            "`keyed` with 2,880 new partitions",
            &keyed,
            Options { partitions: Some(2880), ..keyed.clone() },
        ),
        ("`tiny` with 160 partitions", &tiny, Options { partitions: Some(160), ..tiny.clone() }),
        ("`tiny` with 500 connections", &tiny, Options { producers: 500, ..tiny.clone() }),
    ] {
        let pairs = stage.repeat(|| Ok([measure(base)?, measure(&grown)?]))?;
        add_ratio(table, what, &pairs, Target::under(1.5));
    }
    drop(own);

    // Unlike new ones, these have their files before the clock starts.
    let in_use = |partitions| -> Result<_> {
        let own = stage.start(&[])?;
        let partitions = Some(partitions);
        let load = Options { partitions, ..shaped(stage, &own.system, Preset::Keyed) };
        own.system.create(&load)?;
        let sample = sampler(stage, own, load);
        sample().and_then(|_| sample())?;
        Ok(sample)
    };
    let (few, many) = (in_use(288)?, in_use(2880)?);
    let pairs = stage.repeat(|| Ok([few()?, many()?]))?;
    add_ratio(table, "`keyed` with 2,880 partitions in use", &pairs, Target::under(1.5));
    drop((few, many));

    let stocked = |gibibytes: u64| -> Result<_> {
        let own = stage.start(&[])?;
        let load = shaped(stage, &own.system, Preset::Tiny);
        own.system.create(&load)?;
        fill(&load, gibibytes * GIB_OF_RECORDS)?;
        Ok(sampler(stage, own, load))
    };
    let (little, much) = (stocked(1)?, stocked(10)?);
    let pairs = stage.repeat(|| Ok([little()?, much()?]))?;
    add_ratio(table, "`tiny` with 10 GiB stored, not 1", &pairs, Target::under(1.5));
    Ok(())
}

/// The brokers, the observers and the load share both CPUs and the one disk.
pub(crate) fn replicas(stage: &Stage, table: &mut Table) -> Result<()> {
    for (name, preset) in [("tiny", Preset::Tiny), ("keyed", Preset::Keyed), ("bulk", Preset::Bulk)]
    {
        machine::confine(&[stage.broker_cpu, stage.load_cpu])?;
        let mut cluster = Cluster::without_brokers(&stage.site, 3)?;
        for cpu in [stage.broker_cpu, stage.load_cpu, stage.broker_cpu] {
            cluster.add_broker(&["--cores", &cpu.to_string()])?;
        }
        let options = Options { duration: Some(stage.duration), verify: false, ..cluster.load() };
        // Idempotent, since the balancer may move a leader.
        let load = Options { is_bare: false, ..preset.shape(&options) };
        cluster.create(TOPIC, load.partitions.expect("a workload has its own"), 3)?;
        machine::pin(stage.load_cpu)?;
        let gauges = Vec::from_iter(cluster.brokers.iter().map(|it| it.process.gauge()));
        let rounds = stage.repeat(|| sample(&gauges, &load))?;
        let what = format!("`{name}` with three replicas");
        table.own(&format!("{what}: records/s"), median(&rounds, records_per_s), Target::None);
        let what = format!("{what}: CPU µs a record, over all brokers");
        table.own(&what, median(&rounds, cpu_us), Target::None);
    }
    Ok(())
}

/// The second executor shares the load's CPU, so only the cost says anything.
pub(crate) fn executors(stage: &Stage, table: &mut Table) -> Result<()> {
    let one = stage.start(&[])?;
    for (name, preset) in [("tiny", Preset::Tiny), ("keyed", Preset::Keyed)] {
        let (log, cpus) = (NamedTempFile::new()?, [stage.broker_cpu, stage.load_cpu]);
        let two = stage.launch(
            stage.directory()?,
            &cpus,
            &["--log-level", "debug"],
            log.reopen()?.into(),
        )?;
        let pairs = stage.repeat(|| {
            let [one, two] = [&one.system, &two.system].map(|system| {
                stage.settle(system)?;
                system.measure(&shaped(stage, system, preset))
            });
            Ok([one?, two?])
        })?;
        add_ratio(table, &format!("`{name}` on two executors, not one"), &pairs, Target::None);
        two.broker.stop()?;
        let share = crossing_share(&std::fs::read_to_string(log.path())?);
        let share = share.ok_or("the broker did not say how many batches crossed cores")?;
        table.own("The same: % of batches that cross cores", share * 100.0, Target::None);
    }
    Ok(())
}

/// From what each core logs as it stops.
fn crossing_share(log: &str) -> Option<f64> {
    let counts = log.lines().filter_map(|line| {
        let (kept, passed) = line.split_once(" kept ")?.1.split_once(" batches and passed on ")?;
        Some((kept.parse::<f64>().ok()?, passed.parse::<f64>().ok()?))
    });
    let (kept, passed) = counts.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    Some(passed / (kept + passed))
}
