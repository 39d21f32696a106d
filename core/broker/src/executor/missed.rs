//! When a core first saw each broker that is down go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use millrace_metadata::{BrokerId, Cluster};

/// About as long as Kafka takes to notice a death.
const LATELY: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Missed(BTreeMap<BrokerId, Instant>);

impl Missed {
    pub(super) fn note(&mut self, cluster: &Cluster, now: Instant) {
        self.keep(
            cluster.brokers().filter(|it| it.is_fenced() && !it.is_released()).map(|it| it.id),
            now,
        );
    }

    fn keep(&mut self, down: impl Iterator<Item = BrokerId>, now: Instant) {
        self.0 = down.map(|id| (id, self.0.get(&id).copied().unwrap_or(now))).collect();
    }

    pub(crate) fn went_lately(&self, broker: BrokerId, now: Instant) -> bool {
        self.0.get(&broker).is_some_and(|since| now < *since + LATELY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_absence_is_timed_from_its_own_start() {
        let (mut missed, start) = (Missed::default(), Instant::now());
        let steps: [(u64, &[i32], [bool; 2]); 5] = [
            (0, &[1], [true, false]),
            (9, &[1, 2], [true, true]),
            (10, &[1, 2], [false, true]),
            (11, &[], [false, false]),
            (12, &[1], [true, false]),
        ];
        for (seconds, down, expected) in steps {
            let now = start + Duration::from_secs(seconds);
            missed.keep(down.iter().copied().map(BrokerId), now);
            assert_eq!([1, 2].map(|id| missed.went_lately(BrokerId(id), now)), expected);
        }
    }
}
