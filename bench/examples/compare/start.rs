//! From starting the program to its first acknowledgement.

use std::time::{Duration, Instant};

use millrace_bench::Result;
use millrace_loadgen::{Options, Preset, run};

use crate::latency::fill;
use crate::stage::{Own, Stage};
use crate::table::{Table, Target, median};

const PARTITIONS: usize = 1000;
const STORED_RECORDS: u64 = 10 << 20;
/// Small writes for this long leave the journal as full as it gets.
const FLOOD: Duration = Duration::from_secs(3);

fn milliseconds(times: &[Duration]) -> f64 {
    median(times, Duration::as_secs_f64) * 1e3
}

pub(crate) fn start(stage: &Stage, table: &mut Table) -> Result<()> {
    let times = stage.repeat(|| {
        rustix::fs::sync();
        let began = Instant::now();
        let own = stage.start(&[])?;
        own.system.create(&own.system.options())?;
        Ok(began.elapsed())
    })?;
    let what = "Start, empty: to a new topic's first acknowledgement, ms";
    table.own(what, milliseconds(&times), Target::under(100.0));

    let mut own = stage.start(&[])?;
    let mut topic = Options { partitions: Some(PARTITIONS), ..own.system.options() };
    own.system.create(&topic)?;
    fill(&topic, STORED_RECORDS)?;
    let mut times = Vec::new();
    for _ in 0..stage.rounds {
        let keyed = Preset::Keyed.shape(&topic);
        run(&Options { partitions: topic.partitions, duration: Some(FLOOD), ..keyed })?;
        let Own { broker, data, .. } = own;
        // That is SIGKILL.
        drop(broker);
        let began = Instant::now();
        own = stage.start_in(data, &[stage.broker_cpu], &[])?;
        own.system.touch(&topic.topic)?;
        times.push(began.elapsed());
        topic.addresses = vec![own.system.address.clone()];
    }
    let what = "Start after SIGKILL, with 10 GiB in 1,000 partitions: until each acknowledges, ms";
    table.own(what, milliseconds(&times), Target::under(1000.0));
    Ok(())
}
