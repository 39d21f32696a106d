//! How far, and for how long, open transactions hold read_committed consumers back.
//!
//! A busy partition nearly always has some records beyond its stable offset. What shows a stuck
//! transaction is a stable offset that stands still, so each scrape is compared with those before.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use millrace_http::Exposition;
use millrace_metadata::{BrokerId, Cluster, ReplicaId};
use millrace_protocol::Offset;
use millrace_shard::LogSummary;
use rustc_hash::FxHashMap;

use super::keep_heaviest;

/// Of each led partition that was held back at the last scrape: where, and since which scrape.
#[derive(Debug, Default)]
pub(super) struct Holds(Mutex<FxHashMap<ReplicaId, (Offset, Instant)>>);

impl Holds {
    /// Gives each held partition's records beyond its stable offset, and how long that has stood.
    fn update<'a>(
        &self,
        logs: impl Iterator<Item = &'a LogSummary>,
        now: Instant,
    ) -> FxHashMap<ReplicaId, (i64, Duration)> {
        let mut holds = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = std::mem::take(&mut *holds);
        let held = logs.filter(|log| log.leads && log.stable < log.high_watermark).map(|log| {
            let known = before.get(&log.replica).filter(|(stable, _)| *stable == log.stable);
            let since = known.map_or(now, |(_, since)| *since);
            holds.insert(log.replica, (log.stable, since));
            (log.replica, (log.high_watermark.0 - log.stable.0, now - since))
        });
        held.collect()
    }

    /// Gives the number of topics that were left out. Unless every core answered there are no
    /// figures, and nothing is forgotten.
    pub(super) fn describe(
        &self,
        out: &mut Exposition,
        cluster: &Cluster,
        us: BrokerId,
        logs: &[Option<Vec<LogSummary>>],
    ) -> usize {
        if logs.iter().any(Option::is_none) {
            return 0;
        }
        let held = self.update(logs.iter().flatten().flatten(), Instant::now());
        out.gauge("unstable_partitions", "Led here, with an open transaction.", held.len());

        let topics = cluster.topics().filter_map(|topic| {
            let own = topic.partitions().iter().filter_map(|it| held.get(&it.replica_on(us)?.id));
            let (records, time) = own.copied().reduce(|a, b| (a.0 + b.0, a.1.max(b.1)))?;
            Some((&*topic.name, records, time))
        });
        let mut topics = Vec::from_iter(topics);
        let omitted = keep_heaviest(&mut topics, |(_, records, time)| (*time, *records));
        let rows = topics.iter().map(|(topic, records, _)| ([(*topic).into()], *records));
        out.gauges("topic_unstable_records", "Records beyond stable offsets.", ["topic"], rows);
        let rows = topics.iter().map(|(topic, _, time)| ([(*topic).into()], time.as_secs_f64()));
        let help = "The longest that a stable offset has been held in one place.";
        out.gauges("topic_unstable_seconds", help, ["topic"], rows);
        omitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_runs_only_while_a_leader_s_stable_offset_is_held_in_one_place() {
        let (holds, replica, start) = (Holds::default(), ReplicaId(1), Instant::now());
        let scrapes = [
            ((5, 5, true), None),
            ((5, 7, true), Some((2, 0))),
            ((5, 7, true), Some((2, 1))),
            ((5, 9, true), Some((4, 2))),
            ((8, 9, true), Some((1, 0))),
            ((8, 9, false), None),
            ((8, 9, true), Some((1, 0))),
        ];
        for (second, ((stable, end, leads), expected)) in (0..).zip(scrapes) {
            let (stable, end, traffic) = (Offset(stable), Offset(end), Default::default());
            let log =
                LogSummary { replica, bytes: 0, end, high_watermark: end, stable, leads, traffic };
            let held = holds.update([&log].into_iter(), start + Duration::from_secs(second));
            let found = held.get(&replica).map(|(records, time)| (*records, time.as_secs()));
            assert_eq!(found, expected, "at {second} s");
        }
    }
}
