//! How far a client has fallen behind in sending a request or taking a response.

use std::time::{Duration, Instant};

use crate::limits::TRANSFER_TIME;

/// A smaller transfer must keep the rate of one this large.
const SMALLEST_TRANSFER_BYTES: usize = 1 << 20;

/// Bytes make up for lost time, but earn none in advance. So a client that stops falls behind at
/// once, and one that trickles falls behind almost as fast.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    transfer_bytes: usize,
    /// The socket's count of bytes at the last look.
    moved_bytes: u64,
    caught_up_to: Instant,
}

impl Pace {
    pub(super) fn new(transfer_bytes: usize, moved_bytes: u64, now: Instant) -> Self {
        let transfer_bytes = transfer_bytes.max(SMALLEST_TRANSFER_BYTES);
        Self { transfer_bytes, moved_bytes, caught_up_to: now }
    }

    pub(super) fn lag(&mut self, moved_bytes: u64, now: Instant) -> Duration {
        let gained = moved_bytes - std::mem::replace(&mut self.moved_bytes, moved_bytes);
        let earned = TRANSFER_TIME.mul_f64(gained as f64 / self.transfer_bytes as f64);
        self.caught_up_to = now.min(self.caught_up_to + earned);
        now - self.caught_up_to
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lag in whole seconds after each second, in which so many MiB of 20 were moved.
    fn lags<const N: usize>(mebibytes: [f64; N]) -> [u64; N] {
        let (mut now, mut moved) = (Instant::now(), 7);
        let mut pace = Pace::new(20 << 20, moved, now);
        mebibytes.map(|step| {
            now += Duration::from_secs(1);
            moved += (step * f64::from(1 << 20)) as u64;
            pace.lag(moved, now).as_secs_f64().round() as u64
        })
    }

    #[test]
    fn a_fast_start_excuses_no_stop_and_a_trickle_is_one() {
        assert_eq!(lags([2.0, 2.0, 2.0]), [0, 0, 0]);
        assert_eq!(lags([19.0, 0.0, 0.0]), [0, 1, 2]);
        assert_eq!(lags([0.001, 0.001, 0.001]), [1, 2, 3]);
        assert_eq!(lags([0.0, 0.0, 6.0]), [1, 2, 0]);
    }
}
