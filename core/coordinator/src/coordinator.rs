//! The state machine's inputs and outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use millrace_metadata::{Cluster, OFFSETS_TOPIC};
use millrace_protocol::ErrorCode;

use crate::group::Group;
use crate::limits::{BATCH_BYTES, ID_BYTES};
use crate::outbox::Outbox;
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Config, GroupError, Now, Request, TopicChanges};

/// Groups that one call wakes, so that it cannot hold its core up for long.
const WAKES_PER_STEP: usize = 256;

/// The partition of the offsets topic that holds a group: Java's hash of its id, as in Kafka.
pub fn partition_of(group_id: &str, partitions: usize) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = group_id.encode_utf16().fold(0, step).checked_abs().unwrap_or(0);
    hash % partitions.max(1) as i32
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub group: Group,
    wake_at: Option<Instant>,
    counted_bytes: usize,
}

#[derive(Debug)]
pub struct Coordinator {
    config: Config,
    cluster: Cluster,
    random: fastrand::Rng,
    pub(crate) groups: BTreeMap<Arc<str>, Entry>,
    pub(crate) outbox: Outbox,
    wakes: BTreeSet<(Instant, Arc<str>)>,
    pub(crate) used_bytes: usize,
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.config.room.resize(self.used_bytes, 0);
    }
}

impl Coordinator {
    pub(crate) fn new(config: Config, cluster: Cluster, seed: u64) -> Self {
        let (groups, outbox, wakes) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        Self { config, cluster, random, groups, outbox, wakes, used_bytes: 0 }
    }

    pub fn handle(&mut self, request: Request, now: Now) {
        if self.outbox.is_full() {
            return request.refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        }
        request.perform(self, now);
    }

    pub fn handle_cluster(&mut self, cluster: &Cluster, changes: &TopicChanges, now: Now) {
        self.cluster = cluster.clone();
        if changes.names.is_empty() && !changes.has_new_acls {
            return;
        }
        let concerned = self.groups.iter().filter(|(_, entry)| entry.group.may_use(changes));
        for id in concerned.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.step(&id, now, |group, scope| group.handle_topics(changes, scope));
        }
    }

    /// When [`Coordinator::handle_time`] should be called.
    pub fn deadline(&self) -> Option<Instant> {
        self.wakes.first().map(|(at, _)| *at)
    }

    pub fn handle_time(&mut self, now: Now) {
        for _ in 0..WAKES_PER_STEP {
            let Some((_, id)) = self.wakes.first().filter(|(at, _)| *at <= now.instant) else {
                return;
            };
            self.step(&id.clone(), now, |group, scope| {
                scope.wake_at = None;
                group.handle_time(scope);
            });
        }
    }

    /// The next batch for the log, once the one before is committed.
    pub fn poll_batch(&mut self, now: Now) -> Option<Bytes> {
        if self.is_committed() {
            return None;
        }
        self.outbox.poll_batch(self.max_batch_bytes().min(BATCH_BYTES), now.timestamp)
    }

    /// Says that every in-sync replica has the last batch.
    pub fn handle_committed(&mut self) {
        self.outbox.handle_committed();
    }

    /// Whether the log has all that is in memory.
    pub fn is_committed(&self) -> bool {
        self.outbox.is_committed()
    }

    fn max_batch_bytes(&self) -> usize {
        let topic = self.cluster.topic(OFFSETS_TOPIC);
        topic.map_or(BATCH_BYTES, |topic| topic.settings.max_message_bytes as usize)
    }

    /// Lets a group act. One that does not exist acts as a blank one, and stays if that changes it.
    pub(crate) fn step(
        &mut self,
        id: &str,
        now: Now,
        act: impl FnOnce(&mut Group, &mut Scope<'_>),
    ) {
        let max_batch_bytes = self.max_batch_bytes();
        let known = self.groups.get_key_value(id).map(|(id, _)| id.clone());
        let id = known.unwrap_or_else(|| id.into());
        let blank = || Entry { group: Group::default(), wake_at: None, counted_bytes: 0 };
        let entry = self.groups.entry(id.clone()).or_insert_with(blank);
        let own_bytes = self.config.memory_bytes.saturating_sub(self.used_bytes);
        let mut scope = Scope {
            group_id: &id,
            now,
            config: &self.config,
            cluster: &self.cluster,
            free_bytes: own_bytes.min(self.config.room.free_bytes()),
            max_batch_bytes,
            outbox: &mut self.outbox,
            random: &mut self.random,
            wake_at: entry.wake_at,
            is_resized: false,
        };
        act(&mut entry.group, &mut scope);

        let exists = entry.group.exists();
        let bytes = if exists { entry.group.end_step(&mut scope) } else { 0 };
        self.used_bytes = self.used_bytes + bytes - entry.counted_bytes;
        self.config.room.resize(entry.counted_bytes, bytes);
        entry.counted_bytes = bytes;
        let wake_at = scope.wake_at.filter(|_| exists);
        if wake_at != entry.wake_at {
            if let Some(old) = std::mem::replace(&mut entry.wake_at, wake_at) {
                self.wakes.remove(&(old, id.clone()));
            }
            self.wakes.extend(wake_at.map(|at| (at, id.clone())));
        }
        if !exists {
            self.groups.remove(&id);
        }
        self.outbox.end_step();
    }

    /// A step that has its answer at once.
    pub(crate) fn serve<T: Debug + Send + 'static>(
        &mut self,
        id: &str,
        reply: Reply<T>,
        now: Now,
        act: impl FnOnce(&mut Group, &mut Scope<'_>) -> Result<T, GroupError>,
    ) {
        if id.len() > ID_BYTES {
            return drop(reply.send(Err(ErrorCode::INVALID_GROUP_ID.into())));
        }
        self.step(id, now, |group, scope| {
            let result = act(group, scope);
            scope.answer(reply, result);
        });
    }
}
