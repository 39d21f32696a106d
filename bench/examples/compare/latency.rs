//! Latency at a fixed rate, alone and beside other work.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use millrace_bench::{Result, load};
use millrace_loadgen::{Options, Preset, Report, run};

use crate::stage::Stage;
use crate::system::System;
use crate::table::{Table, Target, median, medians};
use crate::{limits, plot};

pub(crate) const MAX_P99_MS: f64 = 10.0;
/// Kafka's own producer lingers for 5 ms.
const LINGER: Duration = Duration::from_millis(2);
const BACKLOG_RECORDS: u64 = 5 << 20;
const LARGE_BYTES: usize = 10 << 20;
const LARGE_PER_S: u64 = 5;
/// With the gate's load, each partition has this much within 40 s.
const RETENTION: [(&str, &str); 2] = [("retention.bytes", "8388608"), ("segment.bytes", "4194304")];

/// Infinite if a system fell so far behind that no measured record reached a consumer.
pub(crate) fn p99_ms(report: &Report) -> f64 {
    report.end_to_end.map_or(f64::INFINITY, |latency| latency.p99_us as f64 / 1e3)
}

pub(crate) fn lingering(load: &Options) -> Options {
    Options { linger: LINGER, ..load.clone() }
}

/// Adds the p99 of a gate's load, and that of the same load with producers that linger.
pub(crate) fn add_both(
    stage: &Stage,
    table: &mut Table,
    (what, gate): (&str, &Options),
    mut p99_ms: impl FnMut(&Options) -> Result<f64>,
) -> Result<()> {
    let rounds = stage.repeat(|| Ok([p99_ms(gate)?, p99_ms(&lingering(gate))?]))?;
    table.own(&format!("{what}: p99, ms"), median(&rounds, |it| it[0]), Target::under(MAX_P99_MS));
    table.own("The same, lingering: p99, ms", median(&rounds, |it| it[1]), Target::None);
    Ok(())
}

pub(crate) fn gate(stage: &Stage, system: &System) -> Options {
    let Options { topic, quiet, timeout, .. } = system.options();
    Options { topic, quiet, timeout, duration: Some(stage.duration), ..load::gate(&system.address) }
}

/// Writes this many records of 1 KiB in large batches, to a topic that exists.
pub(crate) fn fill(topic: &Options, records: u64) -> Result<()> {
    let (partitions, records) = (topic.partitions, Some(records));
    let bulk = Preset::Bulk.shape(topic);
    Ok(run(&Options { partitions, records, duration: None, producers: 1, in_flight: 20, ..bulk })
        .map(drop)?)
}

/// Runs `other` during the gate's load, and gives both reports. The two share a CPU, on which
/// `other` yields, so that the broker is not blamed for it.
fn gate_beside(gate: &Options, other: &Options) -> Result<(Report, Report)> {
    load::during(gate.clone(), || {
        thread::sleep(gate.warm_up);
        let yielding = || {
            rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19)
                .map_err(|error| error.to_string())?;
            run(other).map_err(|error| error.to_string())
        };
        Ok(thread::scope(|scope| scope.spawn(yielding).join()).expect("the load does not panic")?)
    })
}

pub(crate) fn steady(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let (systems, mut loads) = (stage.systems(&own.system), HashMap::new());
    for system in &systems {
        let load = Options { partitions: Some(288), rate: Some(100_000), ..gate(stage, system) };
        system.create(&load)?;
        loads.insert(system.name, load);
    }
    let all = stage.in_turn(&own.system, |system| system.sample(&loads[system.name]));
    systems.iter().try_for_each(|system| system.delete(&loads[system.name]))?;
    let all = all?;
    let what = "100,000 records/s over 288 partitions";
    let rate = medians(&all, |sample| sample.report.produced.records_per_s);
    table.compare(&format!("{what}: records/s reached"), &rate, Target::None);
    let p99 = medians(&all, |sample| p99_ms(&sample.report));
    table.compare(&format!("{what}: end-to-end p99, ms"), &p99, Target::under(MAX_P99_MS));
    let cpu = medians(&all, |sample| sample.cpu_us);
    table.compare(&format!("{what}: CPU µs a record"), &cpu, Target::None);
    let title = "End to end, at 100,000 records/s of 1 KiB over 288 partitions";
    plot::latencies(&stage.out.join("steady.svg"), title, &all, |it| it.report.end_to_end)
}

pub(crate) fn alone(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let (gate, mut floors) = (gate(stage, &own.system), Vec::new());
    own.system.create(&gate)?;
    add_both(stage, table, ("The gate", &gate), |load| {
        if load.linger.is_zero() {
            floors.push(limits::busy_sync_ms(stage)?);
        }
        Ok(p99_ms(&run(load)?))
    })?;
    let what = "20 KiB written and synced each ms, with both CPUs busy: p99, ms";
    table.limit(what, median(&floors, |ms| *ms));
    Ok(())
}

pub(crate) fn backlog(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let (gate, drain) = (gate(stage, &own.system), Preset::Drain.shape(&own.system.options()));
    own.system.create(&gate)?;
    own.system.create(&drain)?;
    fill(&drain, BACKLOG_RECORDS)?;
    stage.settle(&own.system)?;
    let mut rates = Vec::new();
    add_both(stage, table, ("The gate while 5 GiB drain", &gate), |gate| {
        let (gate, drain) = gate_beside(gate, &drain)?;
        rates.push(drain.consumed.mb_per_s);
        Ok(p99_ms(&gate))
    })?;
    table.own("The same: the drain's MB/s", median(&rates, |rate| *rate), Target::None);
    Ok(())
}

pub(crate) fn retention(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let topic_config = RETENTION.map(|(name, value)| (name.into(), value.into())).into();
    let minute = Options { topic_config, warm_up: Duration::ZERO, ..gate(stage, &own.system) };
    let lasting =
        |seconds| Options { duration: Some(Duration::from_secs(seconds)), ..minute.clone() };
    own.system.create(&minute)?;
    run(&lasting(40))?;
    let mut minutes = Vec::new();
    for _ in 0..stage.minutes {
        minutes.push((p99_ms(&run(&lasting(60))?), own.broker.replica_bytes() as f64 / 1e6));
    }
    let what = format!("The gate at the retention limit for {} minutes", stage.minutes);
    let worst = minutes.iter().map(|(p99, _)| *p99).fold(0.0, f64::max);
    table.own(&format!("{what}: the worst minute's p99, ms"), worst, Target::under(MAX_P99_MS));
    let (early, late) = minutes.split_at(minutes.len() / 2);
    let drift = |figure: fn(&(f64, f64)) -> f64| median(late, figure) / median(early, figure);
    table.own("The same: p99, second half over first", drift(|it| it.0), Target::under(1.2));
    table.own(
        "The same: bytes stored, second half over first",
        drift(|it| it.1),
        Target::under(1.2),
    );
    let p99 = p99_ms(&run(&lingering(&lasting(30)))?);
    table.own("The same, lingering for 30 s more: p99, ms", p99, Target::None);
    Ok(())
}

pub(crate) fn large(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let gate = gate(stage, &own.system);
    let large = Options {
        partitions: Some(1),
        record_size: LARGE_BYTES,
        rate: Some(LARGE_PER_S),
        duration: Some(stage.duration),
        ..own.system.options()
    };
    own.system.create(&gate)?;
    own.system.create(&large)?;
    let rounds = stage.repeat(|| {
        let write_ms = LARGE_BYTES as f64 / 1e3 / limits::write_rate(stage)?;
        stage.settle(&own.system)?;
        Ok((write_ms, gate_beside(&gate, &large)?))
    })?;
    let bound = MAX_P99_MS + median(&rounds, |(write_ms, _)| *write_ms);
    let target = Target::AtMost(bound, "10 and one large write".into());
    let p99 = median(&rounds, |(_, (gate, _))| p99_ms(gate));
    table.own("The gate beside five 10 MiB messages a second: p99, ms", p99, target);
    Ok(())
}
