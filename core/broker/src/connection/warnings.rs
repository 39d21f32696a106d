//! A core's allowance of warnings about strangers. The core waits for the log, and anyone can
//! cause such a warning.

use std::cell::Cell;
use std::time::Instant;

use crate::limits::{STRANGER_WARNING_SPAN, STRANGER_WARNINGS};

#[derive(Debug, Default)]
pub(crate) struct Warnings {
    since: Cell<Option<Instant>>,
    /// In this span, with those that were left out.
    asked: Cell<u64>,
}

impl Warnings {
    /// Whether one more may be logged. The first of a span says how many the last one left out.
    pub(super) fn allow(&self, now: Instant) -> bool {
        if self.since.get().is_none_or(|since| now >= since + STRANGER_WARNING_SPAN) {
            self.since.set(Some(now));
            let left_out = self.asked.take().saturating_sub(STRANGER_WARNINGS);
            if left_out > 0 {
                tracing::warn!("left out {left_out} warnings about connections with no login");
            }
        }
        self.asked.set(self.asked.get() + 1);
        self.asked.get() <= STRANGER_WARNINGS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_span_has_its_allowance() {
        let (warnings, start) = (Warnings::default(), Instant::now());
        let allowed = |now| (0..1000).filter(|_| warnings.allow(now)).count() as u64;
        let times = [start, start + STRANGER_WARNING_SPAN / 2, start + STRANGER_WARNING_SPAN];
        assert_eq!(times.map(allowed), [STRANGER_WARNINGS, 0, STRANGER_WARNINGS]);
    }
}
