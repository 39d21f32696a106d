//! A coordinator's groups or transactional ids, with their timers, memory and outbox.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use millrace_metadata::Cluster;

use crate::limits::{BATCH_BYTES, with_reserve};
use crate::outbox::Outbox;
use crate::scope::Scope;
use crate::{Config, Now};

/// A group or a transactional id. The default is one that does not exist.
pub(crate) trait Tenant: Default {
    fn exists(&self) -> bool;

    /// Gives the memory that it now takes.
    fn end_step(&mut self, scope: &mut Scope<'_>) -> usize;
}

#[derive(Debug, Default)]
struct Entry<T> {
    tenant: T,
    wake_at: Option<Instant>,
    counted_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Roster<T> {
    pub cluster: Cluster,
    pub outbox: Outbox,
    pub used_bytes: usize,
    topic: &'static str,
    config: Config,
    random: fastrand::Rng,
    entries: BTreeMap<Arc<str>, Entry<T>>,
    wakes: BTreeSet<(Instant, Arc<str>)>,
}

impl<T> Drop for Roster<T> {
    fn drop(&mut self) {
        self.config.room.resize(self.used_bytes, 0);
    }
}

impl<T: Tenant> Roster<T> {
    pub(crate) fn new(topic: &'static str, config: &Config, cluster: &Cluster, seed: u64) -> Self {
        let (entries, outbox, wakes) = Default::default();
        let (config, cluster) = (config.clone(), cluster.clone());
        let random = fastrand::Rng::with_seed(seed);
        Self { cluster, outbox, used_bytes: 0, topic, config, random, entries, wakes }
    }

    /// In order of id.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &T)> {
        self.entries.iter().map(|(id, entry)| (id, &entry.tenant))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.wakes.first().map(|(at, _)| *at)
    }

    /// One whose time has come. Its next step must ask about each of its deadlines again.
    pub(crate) fn poll_woken(&mut self, now: Now) -> Option<Arc<str>> {
        self.deadline().filter(|at| *at <= now.instant)?;
        let (_, id) = self.wakes.pop_first()?;
        self.entries.get_mut(&id)?.wake_at = None;
        Some(id)
    }

    pub(crate) fn poll_batch(&mut self, now: Now) -> Option<Bytes> {
        if self.outbox.is_committed() {
            return None;
        }
        self.outbox.poll_batch(self.max_batch_bytes().min(BATCH_BYTES), now.timestamp)
    }

    fn max_batch_bytes(&self) -> usize {
        let topic = self.cluster.topic(self.topic);
        topic.map_or(BATCH_BYTES, |topic| topic.settings.max_message_bytes as usize)
    }

    /// Lets one act, and gives its id back to be shared. One that does not exist acts as a blank
    /// one, and stays if that changes it.
    pub(crate) fn step(
        &mut self,
        id: &str,
        now: Now,
        act: impl FnOnce(&mut T, &mut Scope<'_>),
    ) -> Arc<str> {
        let max_batch_bytes = self.max_batch_bytes();
        let known = self.entries.get_key_value(id).map(|(id, _)| id.clone());
        let id = known.unwrap_or_else(|| id.into());
        let entry = self.entries.entry(id.clone()).or_default();
        let Config { memory_bytes, room, .. } = &self.config;
        let all_used_bytes = room.used_bytes();
        let left = |own: usize, shared: usize| {
            own.saturating_sub(self.used_bytes).min(shared.saturating_sub(all_used_bytes))
        };
        let mut scope = Scope {
            id: &id,
            now,
            config: &self.config,
            cluster: &self.cluster,
            free_bytes: left(*memory_bytes, room.capacity_bytes()),
            spare_bytes: left(with_reserve(*memory_bytes), with_reserve(room.capacity_bytes())),
            max_batch_bytes,
            outbox: &mut self.outbox,
            random: &mut self.random,
            wake_at: entry.wake_at,
            is_resized: false,
        };
        act(&mut entry.tenant, &mut scope);

        let exists = entry.tenant.exists();
        let bytes = if exists { entry.tenant.end_step(&mut scope) } else { 0 };
        self.used_bytes = self.used_bytes + bytes - entry.counted_bytes;
        room.resize(entry.counted_bytes, bytes);
        entry.counted_bytes = bytes;
        let wake_at = scope.wake_at.filter(|_| exists);
        if wake_at != entry.wake_at {
            if let Some(old) = std::mem::replace(&mut entry.wake_at, wake_at) {
                self.wakes.remove(&(old, id.clone()));
            }
            self.wakes.extend(wake_at.map(|at| (at, id.clone())));
        }
        if !exists {
            self.entries.remove(&id);
        }
        self.outbox.end_step();
        id
    }
}

/// Finds those that a marker concerns, since it names only a producer.
#[derive(Debug, Default)]
pub(crate) struct ByProducer(BTreeSet<(i64, Arc<str>)>);

impl ByProducer {
    pub(crate) fn set(&mut self, producer_id: i64, id: &Arc<str>, is_concerned: bool) {
        let pair = (producer_id, id.clone());
        _ = if is_concerned { self.0.insert(pair) } else { self.0.remove(&pair) };
    }

    pub(crate) fn of(&self, producer_id: i64) -> Vec<Arc<str>> {
        let from = self.0.range((producer_id, Arc::default())..);
        from.take_while(|(it, _)| *it == producer_id).map(|(_, id)| id.clone()).collect()
    }

    pub(crate) fn all(&self) -> Vec<Arc<str>> {
        self.0.iter().map(|(_, id)| id.clone()).collect()
    }
}
