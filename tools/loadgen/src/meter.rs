//! Counting records and their latencies once the warm-up is over.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::{Curve, Latency, Throughput};

/// A day. Longer latencies are counted as this.
const MAX_LATENCY_US: u64 = 86_400_000_000;

#[derive(Debug)]
pub(crate) struct Latencies(Histogram<u64>);

impl Latencies {
    fn new() -> Self {
        Self(Histogram::new_with_bounds(1, MAX_LATENCY_US, 3).expect("the bounds are valid"))
    }

    fn add(&mut self, from: Duration, to: Duration) {
        self.0.saturating_record(to.saturating_sub(from).as_nanos() as u64 / 1000);
    }

    pub(crate) fn summary(&self) -> Option<Latency> {
        let at = |quantile| self.0.value_at_quantile(quantile);
        (!self.0.is_empty()).then(|| Latency {
            samples: self.0.len(),
            p50_us: at(0.5),
            p90_us: at(0.9),
            p99_us: at(0.99),
            p999_us: at(0.999),
            p9999_us: at(0.9999),
            max_us: self.0.max(),
            curve: Curve(std::array::from_fn(|point| at(1.0 - 0.1f64.powf(Curve::nines(point))))),
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flow {
    records: u64,
    bytes: u64,
    last: Duration,
}

impl Flow {
    fn add(&mut self, bytes: usize, now: Duration) {
        *self = Self { records: self.records + 1, bytes: self.bytes + bytes as u64, last: now };
    }
}

/// A record counts if its `origin`, the time when it was meant to be sent, is past the warm-up.
#[derive(Debug)]
pub(crate) struct Meter {
    /// The end of the warm-up.
    pub from: Duration,
    pub produced: Flow,
    pub consumed: Flow,
    pub produce: Latencies,
    pub fetch: Latencies,
    pub end_to_end: Latencies,
    pub longest_gap: Duration,
    /// For each partition.
    last_acknowledged: Vec<Duration>,
}

impl Meter {
    pub(crate) fn new(partitions: usize) -> Self {
        Self {
            from: Duration::MAX,
            produced: Flow::default(),
            consumed: Flow::default(),
            produce: Latencies::new(),
            fetch: Latencies::new(),
            end_to_end: Latencies::new(),
            longest_gap: Duration::ZERO,
            last_acknowledged: vec![Duration::ZERO; partitions],
        }
    }

    pub(crate) fn record_produced(&mut self, origin: Duration, bytes: usize, now: Duration) {
        if origin >= self.from {
            self.produced.add(bytes, now);
        }
    }

    pub(crate) fn record_acknowledged(&mut self, origin: Duration, now: Duration) {
        if origin >= self.from {
            self.produce.add(origin, now);
        }
    }

    /// Gaps are per partition, or the leaders that live would hide the one that failed.
    pub(crate) fn batch_acknowledged(&mut self, partition: usize, origin: Duration, now: Duration) {
        let before = std::mem::replace(&mut self.last_acknowledged[partition], now);
        let gap = now.saturating_sub(before.max(origin).max(self.from));
        self.longest_gap = self.longest_gap.max(gap);
    }

    pub(crate) fn record_consumed(&mut self, origin: Duration, bytes: usize, now: Duration) {
        if origin >= self.from {
            self.consumed.add(bytes, now);
        }
    }

    pub(crate) fn record_delivered(&mut self, origin: Duration, now: Duration) {
        if origin >= self.from {
            self.end_to_end.add(origin, now);
        }
    }

    pub(crate) fn fetch_answered(&mut self, origin: Duration, now: Duration) {
        if origin >= self.from {
            self.fetch.add(origin, now);
        }
    }

    pub(crate) fn throughput(&self, flow: Flow) -> Throughput {
        let seconds = flow.last.saturating_sub(self.from).as_secs_f64();
        let per_second = |count: u64| if seconds > 0.0 { count as f64 / seconds } else { 0.0 };
        Throughput {
            records: flow.records,
            seconds,
            records_per_s: per_second(flow.records),
            mb_per_s: per_second(flow.bytes) / 1e6,
        }
    }
}
