//! What a leader has learned in its term about transactions, beyond what its log says.

use std::collections::{BTreeMap, VecDeque};

use millrace_coordinator::Mark;
use millrace_protocol::Offset;

use super::mark::Asker;

/// A mark that is repeated after this many others is written twice, which does no harm.
const REMEMBERED_MARKS: usize = 256;

/// A coordinator's word that the partition is in a transaction.
#[derive(Clone, Copy, Debug)]
struct Grant {
    producer_epoch: i16,
    serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ended {
    producer_id: i64,
    serial: u64,
    coordinator_epoch: i32,
}

impl From<&Mark> for Ended {
    fn from(&Mark { serial, marker, .. }: &Mark) -> Self {
        Self {
            producer_id: marker.producer_id,
            serial,
            coordinator_epoch: marker.coordinator_epoch,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Standing {
    /// By producer. Each has a marker coming, so the coordinators' memory bounds them.
    grants: BTreeMap<i64, Grant>,
    ended: VecDeque<Ended>,
    /// Who waits for the watermark to reach each offset, in order.
    pub(super) waiters: VecDeque<(Offset, Asker)>,
}

impl Standing {
    pub(super) fn is_granted(&self, producer_id: i64, epoch: i16) -> bool {
        self.grants.get(&producer_id).is_some_and(|grant| grant.producer_epoch == epoch)
    }

    pub(super) fn grant(&mut self, producer_id: i64, producer_epoch: i16, serial: u64) {
        self.grants.insert(producer_id, Grant { producer_epoch, serial });
    }

    pub(super) fn revoke(&mut self, producer_id: i64) {
        self.grants.remove(&producer_id);
    }

    /// Whether the producer has gone on to a later transaction than this one.
    pub(super) fn is_past(&self, producer_id: i64, serial: u64) -> bool {
        self.grants.get(&producer_id).is_some_and(|grant| grant.serial > serial)
    }

    pub(super) fn has_ended(&self, producer_id: i64, serial: u64) -> bool {
        self.ended.iter().any(|ended| ended.producer_id == producer_id && ended.serial >= serial)
    }

    /// A new coordinator's mark is no repetition: the log must learn its epoch, to fence the old.
    pub(super) fn has_taken(&self, mark: &Mark) -> bool {
        self.ended.contains(&mark.into())
    }

    pub(super) fn note(&mut self, mark: &Mark) {
        let producer_id = mark.marker.producer_id;
        self.ended.retain(|ended| ended.producer_id != producer_id || ended.serial > mark.serial);
        if self.ended.len() == REMEMBERED_MARKS {
            self.ended.pop_front();
        }
        self.ended.push_back(mark.into());
    }
}
