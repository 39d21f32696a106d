//! Ten thousand partitions on one core.

use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::Result;
use millrace_loadgen::{Options, run};

use crate::latency::{MAX_P99_MS, add_both, gate, p99_ms};
use crate::stage::Stage;
use crate::table::{Table, Target, median};

const PARTITIONS: usize = 10_000;
/// A record is checkpointed once it is 30 s old. Until then its partition is not idle.
const CHECKPOINT_AGE: Duration = Duration::from_secs(31);
const IDLE: Duration = Duration::from_secs(10);

pub(crate) fn crowd(stage: &Stage, table: &mut Table) -> Result<()> {
    let (mut times, mut last) = (Vec::new(), None);
    for _ in 0..stage.rounds {
        drop(last.take());
        // A day's scrubbing of new partitions would begin just as they come to rest.
        let own = stage.start(&["--scrub-rate", "0"])?;
        stage.settle(&own.system)?;
        let empty_bytes = own.system.gauge.resident_bytes()?;
        let all = Options { partitions: Some(PARTITIONS), ..gate(stage, &own.system) };
        let began = Instant::now();
        own.system.create(&all)?;
        times.push(began.elapsed());
        last = Some((own, all, empty_bytes));
    }
    let (own, all, empty_bytes) = last.expect("there is a round");
    let what = "10,000 partitions: created and each written to, s";
    table.own(what, median(&times, Duration::as_secs_f64), Target::under(5.0));

    thread::sleep(CHECKPOINT_AGE);
    stage.settle(&own.system)?;
    let (gauge, before) = (own.system.gauge, own.system.gauge.cpu_time()?);
    thread::sleep(IDLE);
    let share = (gauge.cpu_time()? - before).div_duration_f64(IDLE);
    let each = gauge.resident_bytes()?.saturating_sub(empty_bytes) as f64 / PARTITIONS as f64;
    table.own("The same, idle: resident KiB each", each / 1024.0, Target::under(20.0));
    table.own("The same, idle: % of a CPU", share * 100.0, Target::under(1.0));

    let beside = gate(stage, &own.system);
    own.system.create(&beside)?;
    add_both(stage, table, ("The gate beside them", &beside), |load| Ok(p99_ms(&run(load)?)))?;
    let spread = run(&Options { duration: Some(CHECKPOINT_AGE), ..all })?;
    table.own("The gate spread over them: p99, ms", p99_ms(&spread), Target::under(MAX_P99_MS));
    Ok(())
}
