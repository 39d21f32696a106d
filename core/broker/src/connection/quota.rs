//! Byte rates, kept for the whole broker without a lock.
//!
//! A bucket is one number: the time until which its bytes are paid for. Once that has passed, the
//! bucket is as good as new, and its slot is free. So a fixed table serves any number of names.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use millrace_metadata::QuotaKind;

use super::Gate;
use crate::limits::{QUOTA_BUCKETS, QUOTA_BURST};

/// The slots in which a bucket may lie.
const NEIGHBOURS: usize = 8;

#[derive(Debug, Default)]
struct Slot {
    key: AtomicU64,
    /// In nanoseconds since the table was made.
    paid_until: AtomicU64,
}

#[derive(Debug)]
struct Table {
    /// Keyed at random, so that a client cannot choose an id that lands on another's bucket.
    hasher: RandomState,
    began: Instant,
    slots: Box<[[Slot; NEIGHBOURS]]>,
}

/// It takes no memory until a quota is first used.
#[derive(Debug, Default)]
pub(super) struct Buckets(OnceLock<Table>);

impl Table {
    fn new(began: Instant) -> Self {
        let slots = (0..QUOTA_BUCKETS / NEIGHBOURS).map(|_| Default::default()).collect();
        Self { hasher: RandomState::new(), began, slots }
    }

    /// If two cores take a free slot at once, one request may be charged to the wrong bucket.
    fn find(&self, key: u64, now: u64) -> &Slot {
        let slots = &self.slots[key as usize % self.slots.len()];
        if let Some(own) = slots.iter().find(|slot| slot.key.load(Relaxed) == key) {
            return own;
        }
        match slots.iter().find(|slot| slot.paid_until.load(Relaxed) <= now) {
            Some(free) => {
                free.key.store(key, Relaxed);
                free
            }
            // Sharing is stricter than the quota, where forgetting would be a way around it.
            None => &slots[(key >> 32) as usize % NEIGHBOURS],
        }
    }
}

impl Buckets {
    /// Charges `bytes` to the bucket called `name`, and returns how long its user must now pause.
    pub(super) fn charge(
        &self,
        name: impl Hash,
        bytes_per_second: u64,
        bytes: usize,
        now: Instant,
    ) -> Duration {
        let table = self.0.get_or_init(|| Table::new(now));
        let now = now.saturating_duration_since(table.began).as_nanos() as u64;
        // With the rate in the key, a quota that is raised holds at once, whatever was owed.
        let slot = table.find(table.hasher.hash_one((name, bytes_per_second)), now);
        let cost = (bytes as u64).saturating_mul(1_000_000_000) / bytes_per_second.max(1);
        let pay = |until: u64| until.max(now).saturating_add(cost);
        let (Ok(before) | Err(before)) =
            slot.paid_until.fetch_update(Relaxed, Relaxed, |until| Some(pay(until)));
        Duration::from_nanos(pay(before) - now).saturating_sub(QUOTA_BURST)
    }
}

impl Gate {
    /// Whether a quota applies that no other user shares.
    pub(crate) fn has_user_quota(&self, kind: QuotaKind, client_id: Option<&str>) -> bool {
        let (cluster, client_id) = (self.core.cluster(), client_id.unwrap_or_default());
        let quota = self.with_user(|user| cluster.quota(kind, user?, client_id));
        quota.is_some_and(|quota| quota.per_user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_the_rest_is_paid_for_in_time() {
        let (buckets, start) = (Buckets::default(), Instant::now());
        let pause = |name, rate, bytes, second| {
            buckets.charge(name, rate, bytes, start + Duration::from_secs(second)).as_millis()
        };
        assert_eq!([pause("ann", 1000, 1000, 0), pause("ann", 1000, 2500, 0)], [0, 2500]);
        assert_eq!([pause("bob", 1000, 1000, 0), pause("ann", 2000, 1000, 0)], [0, 0]);
        assert_eq!(pause("ann", 1000, 0, 2), 500);
        // An idle hour earns no more than one burst.
        assert_eq!(pause("ann", 1000, 3000, 3600), 2000);
    }

    #[test]
    fn a_flood_of_names_erases_no_debt_and_its_slots_come_back() {
        let (buckets, start) = (Buckets::default(), Instant::now());
        buckets.charge("ann", 1, 10_001, start);
        for name in 0..4 * QUOTA_BUCKETS {
            buckets.charge(name, 1000, 1, start);
        }
        let later = start + Duration::from_secs(1000);
        assert_eq!(buckets.charge("ann", 1, 0, later).as_secs(), 9000);
        assert!((0..100).all(|name| buckets.charge(name, 5, 5, later).is_zero()));
    }
}
