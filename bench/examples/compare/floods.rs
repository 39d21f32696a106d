//! The five named workloads.

use millrace_bench::{Result, machine};
use millrace_loadgen::{Latency, Options, Preset};

use crate::stage::Stage;
use crate::system::{Sample, System};
use crate::table::Target::{self, AtLeast, AtMost};
use crate::table::{Table, median, medians};
use crate::{latency, limits, plot};

/// Kafka has a heap of 1 GiB, and 1 GiB of page cache for the records.
const DRAIN_MEMORY: [&str; 2] = ["--memory", "2GiB"];

pub(crate) fn shaped(stage: &Stage, system: &System, preset: Preset) -> Options {
    preset.shape(&Options { duration: Some(stage.duration), ..system.options() })
}

pub(crate) fn records_per_s(sample: &Sample) -> f64 {
    sample.report.produced.records_per_s
}

pub(crate) fn cpu_us(sample: &Sample) -> f64 {
    sample.cpu_us
}

fn acknowledgement(sample: &Sample) -> Latency {
    sample.report.produce.expect("the load has producers")
}

pub(crate) fn ping(stage: &Stage, table: &mut Table) -> Result<()> {
    let (own, mut floors) = (stage.start(&[])?, Vec::new());
    let all = stage.in_turn(&own.system, |system| {
        if system.name == own.system.name {
            floors.push((limits::sync_ms(stage)?, limits::echo_ms(stage)?));
        }
        system.measure(&shaped(stage, system, Preset::Ping))
    })?;
    let (sync, echo) = (median(&floors[1..], |it| it.0), median(&floors[1..], |it| it.1));
    table.limit("One block's write and fdatasync, ms", sync);
    table.limit("A loopback echo between the two CPUs, ms", echo);

    let p50 = medians(&all, |sample| acknowledgement(sample).p50_us as f64 / 1e3);
    let target = AtMost(1.5 * (sync + echo), "1.5 × (sync + echo)".into());
    table.compare("`ping`: acknowledgement p50, ms", &p50, target);
    let p99 = medians(&all, |sample| acknowledgement(sample).p99_us as f64 / 1e3);
    let target = Target::beside(AtMost, 0.5, p99.get(1), "half of Kafka's");
    table.compare("`ping`: acknowledgement p99, ms", &p99, target);
    let delivery = medians(&all, |sample| latency::p99_ms(&sample.report));
    table.compare("`ping`: end-to-end p99, ms", &delivery, Target::None);
    let title = "Acknowledgement of one record at a time";
    plot::latencies(&stage.out.join("ping.svg"), title, &all, |sample| sample.report.produce)
}

fn flood(stage: &Stage, preset: Preset) -> Result<[Vec<f64>; 2]> {
    let own = stage.start(&[])?;
    let all =
        stage.in_turn(&own.system, |system| system.measure(&shaped(stage, system, preset)))?;
    Ok([medians(&all, records_per_s), medians(&all, cpu_us)])
}

pub(crate) fn tiny(stage: &Stage, table: &mut Table) -> Result<()> {
    let [rate, cpu] = flood(stage, Preset::Tiny)?;
    let target = Target::beside(AtLeast, 5.0, rate.get(1), "5 × Kafka's");
    table.compare("`tiny`: records/s", &rate, target);
    let target = Target::beside(AtMost, 0.1, cpu.get(1), "a tenth of Kafka's");
    table.compare("`tiny`: CPU µs a record", &cpu, target);
    Ok(())
}

pub(crate) fn keyed(stage: &Stage, table: &mut Table) -> Result<()> {
    let [rate, cpu] = flood(stage, Preset::Keyed)?;
    let bound = rate.get(1).zip(rate.get(2)).map(|(plain, sync)| (2.5 * plain).max(25.0 * sync));
    let words = "2.5 × Kafka's, and 25 × with fsync";
    table.compare("`keyed`: records/s", &rate, Target::beside(AtLeast, 1.0, bound.as_ref(), words));
    table.compare("`keyed`: CPU µs a record", &cpu, Target::None);
    Ok(())
}

pub(crate) fn bulk(stage: &Stage, table: &mut Table) -> Result<()> {
    let own = stage.start(&[])?;
    let written = || machine::bytes_written(own.data.path()).map_or(f64::NAN, |it| it as f64);
    let mut rates = Vec::new();
    let all = stage.in_turn(&own.system, |system| {
        if system.name == own.system.name {
            rates.push(limits::write_rate(stage)?);
            stage.settle(&own.system)?;
        }
        let load = shaped(stage, system, Preset::Bulk);
        system.with_topic(&load, || {
            let before = written();
            let sample = system.sample(&load)?;
            stage.settle(&own.system)?;
            let bytes = sample.report.acknowledged as f64 * load.record_size as f64;
            Ok((sample, (written() - before) / bytes))
        })
    })?;
    let limit = median(&rates[1..], |rate| *rate);
    table.limit("Synced writes over fresh blocks, MB/s", limit);

    let rate = medians(&all, |(sample, _)| sample.report.produced.mb_per_s);
    table.compare("`bulk`: MB/s", &rate, AtLeast(0.9 * limit, "90% of the disk's".into()));
    let cpu = medians(&all, |(sample, _)| sample.cpu_us);
    let target = Target::beside(AtMost, 1.0 / 3.0, cpu.get(1), "a third of Kafka's");
    table.compare("`bulk`: CPU µs a record", &cpu, target);
    let written = medians(&all, |(_, written)| *written);
    table.compare("`bulk`: bytes written for each byte", &written, Target::under(1.1));
    Ok(())
}

pub(crate) fn drain(stage: &Stage, table: &mut Table) -> Result<()> {
    let mb_per_s = |sample: &Sample| sample.report.consumed.mb_per_s;
    let loads = |system: &System| {
        let options = system.options();
        let fill = Preset::Drain.preparation(&options).expect("it reads what was written");
        (fill, Preset::Drain.shape(&options))
    };
    let mut own = stage.start(&DRAIN_MEMORY)?;
    let all = stage.in_turn(&own.system, |system| {
        let (fill, read) = loads(system);
        system.with_topic(&fill, || {
            system.sample(&fill)?;
            stage.settle(&own.system)?;
            system.sample(&read)
        })
    })?;
    let rate = medians(&all, mb_per_s);
    let target = Target::beside(AtLeast, 1.0, rate.get(1), "Kafka's");
    table.compare("`drain` from cache: MB/s", &rate, target);
    table.compare("`drain` from cache: CPU µs a record", &medians(&all, cpu_us), Target::None);

    // Only a write fills the cache, so after a restart every read is cold.
    let (fill, read) = loads(&own.system);
    own.system.create(&fill)?;
    own.system.sample(&fill)?;
    own.broker.stop()?;
    own = stage.start_in(own.data, &[stage.broker_cpu], &DRAIN_MEMORY)?;
    let read = Options { addresses: vec![own.system.address.clone()], ..read };
    let cold = stage.repeat(|| {
        stage.settle(&own.system)?;
        Ok((limits::read_rate(stage, own.data.path())?, own.system.sample(&read)?))
    })?;
    let limit = median(&cold, |(limit, _)| *limit);
    table.limit("Direct reads, MB/s", limit);
    let target = AtLeast(0.85 * limit, "85% of the disk's".into());
    table.own("`drain`, cold: MB/s", median(&cold, |(_, sample)| mb_per_s(sample)), target);
    table.own("`drain`, cold: CPU µs a record", median(&cold, |it| it.1.cpu_us), Target::None);
    Ok(())
}
