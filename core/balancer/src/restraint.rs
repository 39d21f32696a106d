//! What keeps a partition from its next step: a step in flight, a back-off or a cool-down.

use std::time::{Duration, Instant};

use millrace_metadata::{BrokerId, Cluster, PartitionEpoch, PartitionKey, Step};
use rustc_hash::FxHashMap;

use crate::PerStep;

/// A proposal that was neither applied nor refused by then is taken as lost.
const PROPOSAL_LIFE: Duration = Duration::from_secs(5);
const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
struct BackOff {
    until: Instant,
    length: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cooling {
    Brokers,
    Leader,
    Core(BrokerId),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Restraints {
    proposed: FxHashMap<PartitionKey, (PartitionEpoch, Instant)>,
    back_offs: FxHashMap<PartitionKey, BackOff>,
    coolings: FxHashMap<PartitionKey, Vec<(Cooling, Instant)>>,
}

impl Restraints {
    pub(crate) fn expire(&mut self, cluster: &Cluster, now: Instant) {
        self.proposed.retain(|&key, &mut (epoch, until)| {
            now < until && cluster.partition(key).is_some_and(|partition| partition.epoch == epoch)
        });
        // A back-off is remembered past its end, so that the next can be longer.
        self.back_offs.retain(|_, back_off| now < back_off.until + LONGEST_BACK_OFF);
        self.coolings.retain(|_, coolings| {
            coolings.retain(|&(_, until)| now < until);
            !coolings.is_empty()
        });
    }

    pub(crate) fn lift(&mut self) {
        self.back_offs.clear();
        self.coolings.clear();
    }

    pub(crate) fn propose(&mut self, key: PartitionKey, epoch: PartitionEpoch, now: Instant) {
        self.proposed.insert(key, (epoch, now + PROPOSAL_LIFE));
    }

    /// Until when the outcome of the last proposals is waited for.
    pub(crate) fn in_flight_until(&self) -> Option<Instant> {
        self.proposed.values().map(|&(_, until)| until).max()
    }

    pub(crate) fn refuse(&mut self, key: PartitionKey, now: Instant) {
        self.proposed.remove(&key);
        self.coolings.remove(&key);
        self.back_off(key, now);
    }

    pub(crate) fn back_off(&mut self, key: PartitionKey, now: Instant) {
        let last = self.back_offs.get(&key);
        let length = last.map_or(FIRST_BACK_OFF, |last| LONGEST_BACK_OFF.min(2 * last.length));
        self.back_offs.insert(key, BackOff { until: now + length, length });
    }

    pub(crate) fn is_backing_off(&self, key: PartitionKey, now: Instant) -> bool {
        self.back_offs.get(&key).is_some_and(|back_off| now < back_off.until)
    }

    /// When a back-off next ends.
    pub(crate) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.back_offs.values().map(|back_off| back_off.until).filter(|&end| end > now).min()
    }

    pub(crate) fn cool(&mut self, key: PartitionKey, step: &Step, until: Instant) {
        let cooling = match *step {
            Step::Core { broker, .. } => Cooling::Core(broker),
            Step::Leader(_) => Cooling::Leader,
            _ => Cooling::Brokers,
        };
        self.coolings.entry(key).or_default().push((cooling, until));
    }

    pub(crate) fn is_cooling(&self, key: PartitionKey, broker: BrokerId) -> PerStep<bool> {
        let Some(coolings) = self.coolings.get(&key) else { return PerStep::default() };
        let has = |kind| coolings.iter().any(|&(cooling, _)| cooling == kind);
        PerStep {
            brokers: has(Cooling::Brokers),
            leader: has(Cooling::Leader),
            cores: has(Cooling::Core(broker)),
        }
    }
}
