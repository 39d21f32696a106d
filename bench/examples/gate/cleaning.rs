//! Keeping retention or compaction at work during the gate's load.
//!
//! The load's own topic is cleaned in small segments all along. A backlog in full-sized segments
//! falls due a third of the way through.

use std::time::Duration;

use clap::ValueEnum;
use millrace_bench::Result;
use millrace_bench::load::RECORD_BYTES;
use millrace_bench::verdict::Verdict;
use millrace_loadgen::{Options, run};

use millrace_bench::broker::Broker;

const BACKLOG_RECORDS: u64 = 1 << 20;
const BACKLOG_KEYS: u32 = 100_000;
const LOAD_KEYS: u32 = 500;
/// More than this share of what was written must be gone by the end, or little was cleaned.
const MIN_SHARE_REMOVED: f64 = 0.6;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Cleaning {
    Retention,
    Compaction,
}

fn settings<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

impl Cleaning {
    pub(crate) fn write_backlog(self, broker: &Broker, duration: Duration) -> Result<()> {
        let delay = (duration / 3).as_millis().to_string();
        let topic_config = match self {
            Self::Retention => settings([("retention.ms", &delay)]),
            Self::Compaction => {
                settings([("cleanup.policy", "compact"), ("min.compaction.lag.ms", &delay)])
            }
        };
        run(&Options {
            topic: "backlog".into(),
            partitions: Some(1),
            topic_config,
            consumers: 0,
            keys: BACKLOG_KEYS,
            records: Some(BACKLOG_RECORDS),
            record_size: RECORD_BYTES,
            quiet: true,
            ..Options::new(&broker.address)
        })?;
        Ok(())
    }

    pub(crate) fn apply_to(self, load: &mut Options) {
        let own = match self {
            Self::Retention => ("retention.bytes", "2097152"),
            Self::Compaction => ("cleanup.policy", "compact"),
        };
        (load.topic_config, load.keys) = (settings([own, ("segment.bytes", "1048576")]), LOAD_KEYS);
    }

    pub(crate) fn check(verdict: &mut Verdict, broker: &Broker, load_records: u64) {
        let written = (BACKLOG_RECORDS + load_records) * RECORD_BYTES as u64;
        let removed = written.saturating_sub(broker.replica_bytes());
        let measured = format!("{} of {} MiB", removed >> 20, written >> 20);
        verdict.add(
            "removed meanwhile",
            removed as f64 > written as f64 * MIN_SHARE_REMOVED,
            measured,
        );
    }
}
