//! Rates and latencies, from the differences between brokers' counts.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use millrace_metadata::Incarnation;
use millrace_metadata::message::{Latencies, Vitals};
use serde_json::{Value, json};

/// How far back the charts go.
const WINDOW: Duration = Duration::from_secs(300);
/// Counts from longer ago would give the average of a time when nobody was looking.
const LONGEST_SPAN: Duration = Duration::from_secs(8);

/// What happened between two samples, for each second.
#[derive(Clone, Copy, Default)]
pub(super) struct Flow {
    pub(super) bytes_in: f64,
    pub(super) bytes_out: f64,
    requests: f64,
    produce: Latencies,
    sync: Latencies,
}

impl Flow {
    fn add(&mut self, other: &Self) {
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
        self.requests += other.requests;
        self.produce.add(&other.produce);
        self.sync.add(&other.sync);
    }
}

/// Of one broker.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) flow: Flow,
    /// Each core's share of a CPU. A core that is stuck has none to give.
    pub(super) busy: Vec<Option<f64>>,
}

impl Activity {
    fn between(before: &Vitals, now: &Vitals) -> Option<Self> {
        let span = Duration::from_micros(now.uptime_micros.checked_sub(before.uptime_micros)?);
        if span.is_zero() || span > LONGEST_SPAN {
            return None;
        }
        let rate = |before: u64, now: u64| now.saturating_sub(before) as f64 / span.as_secs_f64();
        let mut activity = Self::default();
        for (before, now) in before.cores.iter().zip(&now.cores) {
            let busy = (rate(before.busy_micros, now.busy_micros) / 1e6).min(1.0);
            activity.busy.push((!before.is_stuck && !now.is_stuck).then_some(busy));
            activity.flow.add(&Flow {
                bytes_in: rate(before.bytes_in, now.bytes_in),
                bytes_out: rate(before.bytes_out, now.bytes_out),
                requests: rate(before.requests, now.requests),
                produce: now.produce.since(&before.produce),
                sync: now.sync.since(&before.sync),
            });
        }
        Some(activity)
    }
}

#[derive(Default)]
pub(super) struct Rates {
    last: HashMap<Incarnation, Vitals>,
    /// The whole cluster's. Samples are about a second apart at the least, which bounds it.
    history: VecDeque<(Instant, Flow)>,
}

impl Rates {
    /// Leaves out the brokers that were not in the last sample too.
    pub(super) fn take(
        &mut self,
        sample: HashMap<Incarnation, Vitals>,
        now: Instant,
    ) -> HashMap<Incarnation, Activity> {
        let active = HashMap::from_iter(sample.iter().filter_map(|(run, vitals)| {
            Some((*run, Activity::between(self.last.get(run)?, vitals)?))
        }));
        self.last = sample;
        self.history.retain(|(when, _)| now - *when <= WINDOW);
        if !active.is_empty() {
            let mut total = Flow::default();
            active.values().for_each(|each: &Activity| total.add(&each.flow));
            self.history.push_back((now, total));
        }
        active
    }

    pub(super) fn history(&self, now: Instant) -> Value {
        let seconds = |of: &Latencies, quantile| of.quantile(quantile).map(|it| it.as_secs_f64());
        Value::from_iter(self.history.iter().map(|(when, flow)| {
            json!({
                "age": (now - *when).as_millis() as f64 / 1e3,
                "bytes_in": flow.bytes_in.round(),
                "bytes_out": flow.bytes_out.round(),
                "requests": flow.requests.round(),
                "produce_p50": seconds(&flow.produce, 0.5),
                "produce_p99": seconds(&flow.produce, 0.99),
                "sync_p99": seconds(&flow.sync, 0.99),
            })
        }))
    }
}
