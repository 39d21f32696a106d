//! Rates of traffic, and what they cost a core.

use std::ops::Add;
use std::time::Duration;

const SECONDS_PER_REQUEST: f64 = 4e-6;
const SECONDS_PER_BYTE_IN: f64 = 0.5e-9;
const SECONDS_PER_BYTE_OUT: f64 = 0.2e-9;

/// After this long, 63% of a change in the traffic shows.
const SMOOTHING: Duration = Duration::from_secs(5);

/// Smoothed rates for each second, and the latest size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub bytes_in: f64,
    pub bytes_out: f64,
    pub requests: f64,
    pub disk_bytes: u64,
}

impl Load {
    /// The share of one core that it is reckoned to take.
    pub fn cpu(&self) -> f64 {
        self.requests * SECONDS_PER_REQUEST
            + self.bytes_in * SECONDS_PER_BYTE_IN
            + self.bytes_out * SECONDS_PER_BYTE_OUT
    }

    /// Takes in the rates seen over `span`.
    pub(crate) fn blend(&mut self, sample: &Self, span: Duration) {
        let share = 1.0 - (-span.div_duration_f64(SMOOTHING)).exp();
        self.bytes_in += share * (sample.bytes_in - self.bytes_in);
        self.bytes_out += share * (sample.bytes_out - self.bytes_out);
        self.requests += share * (sample.requests - self.requests);
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes_in: self.bytes_in + other.bytes_in,
            bytes_out: self.bytes_out + other.bytes_out,
            requests: self.requests + other.requests,
            disk_bytes: self.disk_bytes.saturating_add(other.disk_bytes),
        }
    }
}
