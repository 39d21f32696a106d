//! How hard a broker works, and how long it takes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Counts since the broker's executors started. Rates come from the difference of two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vitals {
    /// By the broker's own clock. If it has fallen, the counts have begun again.
    pub uptime_micros: u64,
    pub resident_bytes: u64,
    /// This and the next are of the disk that holds the data directory, or 0.
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub cores: Vec<CoreVitals>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreVitals {
    /// It did not answer, and the rest is its last answer.
    pub is_stuck: bool,
    /// The CPU time of its thread.
    pub busy_micros: u64,
    /// Those that are open now.
    pub connections: u32,
    pub requests: u64,
    pub errors: u64,
    /// This and the next are from producers.
    pub records_in: u64,
    pub bytes_in: u64,
    /// To consumers.
    pub bytes_out: u64,
    /// From reading a request to having its response.
    pub produce: Latencies,
    /// Of the writes that producers wait for.
    pub sync: Latencies,
}

/// A histogram with fixed buckets, so that any two can be added or subtracted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latencies {
    /// Each bucket's own count. The last is of those above every bound.
    pub counts: [u64; Latencies::BOUNDS_MICROS.len() + 1],
    pub sum_micros: u64,
}

impl Latencies {
    /// The most that each bucket takes.
    pub const BOUNDS_MICROS: [u64; 21] = [
        100, 200, 350, 500, 750, 1000, 1500, 2500, 5000, 7500, 10_000, 15_000, 25_000, 50_000,
        100_000, 250_000, 500_000, 1_000_000, 2_500_000, 10_000_000, 30_000_000,
    ];

    #[inline]
    pub fn record(&mut self, time: Duration) {
        let micros = time.as_micros() as u64;
        self.counts[Self::BOUNDS_MICROS.partition_point(|bound| *bound < micros)] += 1;
        self.sum_micros = self.sum_micros.saturating_add(micros);
    }

    pub fn count(&self) -> u64 {
        self.counts.into_iter().fold(0, u64::saturating_add)
    }

    pub fn add(&mut self, other: &Self) {
        *self = self.combine(other, u64::saturating_add);
    }

    /// What has been recorded since it was `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// Estimated as Prometheus does it, by taking a bucket's times to be spread evenly.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (mut rank, mut lower) = (share.clamp(0.0, 1.0) * self.count() as f64, 0);
        for (count, upper) in self.counts.into_iter().zip(Self::BOUNDS_MICROS) {
            if count > 0 && rank <= count as f64 {
                let within = (upper - lower) as f64 * rank / count as f64;
                return Some(Duration::from_micros(lower + within as u64));
            }
            (rank, lower) = (rank - count as f64, upper);
        }
        (self.count() > 0).then(|| Duration::from_micros(lower))
    }

    fn combine(&self, other: &Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            counts: std::array::from_fn(|index| with(self.counts[index], other.counts[index])),
            sum_micros: with(self.sum_micros, other.sum_micros),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_follow_the_buckets() {
        let mut times = Latencies::default();
        assert_eq!(times.quantile(0.5), None);
        for micros in [100, 101, 150, 200] {
            times.record(Duration::from_micros(micros));
        }
        assert_eq!((&times.counts[..3], times.sum_micros), (&[1, 3, 0][..], 551));
        let quantiles = [0.25, 0.625, 1.0].map(|share| times.quantile(share).unwrap().as_micros());
        assert_eq!(quantiles, [100, 150, 200]);

        let earlier = times;
        times.record(Duration::from_secs(3600));
        let news = times.since(&earlier);
        assert_eq!((news.count(), news.quantile(0.5)), (1, Some(Duration::from_secs(30))));
        assert_eq!(earlier.since(&times), Latencies::default());
    }
}
