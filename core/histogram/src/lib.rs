//! Internal to Millrace: as much of `base2histogram`'s interface as openraft uses.
//!
//! openraft always keeps histograms of its batch sizes, and the first of them makes that crate build
//! 25 MiB of tables that are never read. These have one bucket for each power of two, and no table.

use std::fmt;
use std::marker::PhantomData;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram<T = ()> {
    /// By the number of bits in a value.
    counts: [u64; 65],
    label: PhantomData<T>,
}

/// Each percentile is rounded down to a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PercentileStats {
    pub samples: u64,
    pub p0_1: u64,
    pub p1: u64,
    pub p5: u64,
    pub p10: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub p99_9: u64,
}

impl<T> Default for Histogram<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Histogram<T> {
    pub fn new() -> Self {
        Self { counts: [0; 65], label: PhantomData }
    }

    pub fn record(&mut self, value: u64) {
        self.record_n(value, 1);
    }

    pub fn record_n(&mut self, value: u64, count: u64) {
        self.counts[(u64::BITS - value.leading_zeros()) as usize] += count;
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    fn per_mille(&self, share: u64) -> u64 {
        let (wanted, mut seen) = ((self.total() * share).div_ceil(1000), 0);
        let bits = self.counts.iter().position(|count| {
            seen += count;
            seen >= wanted
        });
        bits.and_then(|bits| bits.checked_sub(1)).map_or(0, |power| 1 << power)
    }

    pub fn percentile_stats(&self) -> PercentileStats {
        let [p0_1, p1, p5, p10, p50, p90, p99, p99_9] =
            [1, 10, 50, 100, 500, 900, 990, 999].map(|share| self.per_mille(share));
        PercentileStats { samples: self.total(), p0_1, p1, p5, p10, p50, p90, p99, p99_9 }
    }
}

impl fmt::Display for PercentileStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} samples, p50 {}, p99 {}", self.samples, self.p50, self.p99)
    }
}

/// Several histograms, a line each.
#[derive(Clone, Debug, Default)]
pub struct AsciiChart(String);

impl AsciiChart {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn add(self, name: &str, histogram: Histogram) -> Self {
        Self(format!("{}{name}: {}\n", self.0, histogram.percentile_stats()))
    }

    pub fn detailed(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_rounded_down_to_a_power_of_two() {
        let mut histogram = Histogram::<()>::new();
        assert_eq!(histogram.percentile_stats().p50, 0);
        [(0, 5), (100, 94), (u64::MAX, 1)].into_iter().for_each(|(v, n)| histogram.record_n(v, n));
        let PercentileStats { samples, p5, p50, p99_9, .. } = histogram.percentile_stats();
        assert_eq!((samples, p5, p50, p99_9), (100, 0, 64, 1 << 63));
    }
}
