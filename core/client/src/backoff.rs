//! Pauses between attempts.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(10);
/// Short, because a failover takes about a second and callers should not add much to that.
const LONGEST: Duration = Duration::from_millis(500);

/// Doubles with each failure. Jitter keeps clients that failed together from returning together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backoff {
    last: Duration,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn next(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        self.last.mul_f32(0.8 + 0.4 * fastrand::f32())
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::new();
    }
}
