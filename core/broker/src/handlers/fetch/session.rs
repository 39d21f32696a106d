//! The partitions that a consumer follows, and what it was last told about each.
//!
//! A fetch without a session gets one too, which lasts for that fetch alone.

use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use millrace_metadata::limits::TOPIC_NAME_LENGTH;
use millrace_metadata::{Cluster, Operation, Replica, ReplicaId};
use millrace_protocol::messages::fetch::{FetchTopic, ForgottenTopic};
use millrace_protocol::{ErrorCode, LeaderEpoch, Offset, TopicId};
use millrace_shard::{Command, Isolation, Wanted, WatcherId};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::executor::{Core, Permit};
use crate::handlers::route::{self, ByCore};
use crate::handlers::{Client, Rights, Target};

/// What following one partition takes, on this core and on its owner.
const SLOT_BYTES: usize = 320;
/// A session may always have this many partitions that are denied or unknown, as after a deletion.
const STRAY_SLOTS: usize = 64;

/// A topic as the client names it. One of the two is empty.
#[derive(Debug, Eq)]
pub(super) struct TopicKey {
    pub name: String,
    pub id: TopicId,
}

impl TopicKey {
    /// Empty strings point nowhere, and `memcmp` with AVX-512 is very slow on such a pointer.
    pub(super) fn is(&self, name: &str, id: TopicId) -> bool {
        self.id == id && if name.is_empty() { self.name.is_empty() } else { self.name == name }
    }
}

impl PartialEq for TopicKey {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.name, other.id)
    }
}

impl Hash for TopicKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.name, self.id).hash(hasher);
    }
}

#[derive(Debug)]
pub(super) struct Slot {
    pub topic: Rc<TopicKey>,
    pub index: i32,
    pub max_bytes: usize,
    offset: Offset,
    epoch: Option<LeaderEpoch>,
    pub place: Result<Replica, ErrorCode>,
    /// The start, the stable offset and the watermark last sent.
    pub told: Option<[Offset; 3]>,
    /// Lower goes first. A partition that is served goes to the back.
    pub turn: u64,
}

/// What a core's watcher has yet to be told.
#[derive(Debug, Default)]
pub(super) struct Changes {
    pub forget: Vec<ReplicaId>,
    pub wanted: Vec<Wanted>,
}

#[derive(Debug)]
pub(crate) struct Session {
    pub(super) id: i32,
    next_epoch: i32,
    by_id: bool,
    /// Its last fetch gave a replica id.
    pub(super) is_follower: bool,
    /// That of its last fetch.
    pub(super) isolation: Isolation,
    core: Rc<Core>,
    pub(super) cluster: Arc<Cluster>,
    memory: Permit,
    name_bytes: usize,

    pub(super) watcher: WatcherId,
    /// Every core that has had one of the partitions.
    pub(super) cores: ByCore<Changes>,
    pub(super) slots: Slab<Slot>,
    by_key: HashMap<(Rc<TopicKey>, i32), usize>,
    pub(super) by_replica: FxHashMap<ReplicaId, usize>,
    /// Slots whose partition is not on this broker, or may not be read.
    pub(super) misplaced: BTreeSet<usize>,
    turns: u64,
}

impl Session {
    pub(super) fn new(core: Rc<Core>, by_id: bool) -> Self {
        let watcher = WatcherId(core.new_id());
        // Ids need only differ from those that the same client may have had a moment ago.
        let id = (watcher.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33).max(1) as i32;
        Self {
            id,
            next_epoch: 1,
            by_id,
            is_follower: false,
            isolation: Isolation::default(),
            cluster: core.cluster(),
            memory: core.sessions.charge(0),
            name_bytes: 0,
            core,
            watcher,
            cores: ByCore::default(),
            slots: Slab::new(),
            by_key: HashMap::new(),
            by_replica: FxHashMap::default(),
            misplaced: BTreeSet::new(),
            turns: 0,
        }
    }

    /// Checks that an incremental fetch is the next one.
    pub(super) fn advance(&mut self, epoch: i32, by_id: bool) -> Result<(), ErrorCode> {
        if epoch != self.next_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if by_id != self.by_id {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        self.next_epoch = epoch.checked_add(1).unwrap_or(1);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Denied and unknown partitions take no right to name, so anyone could fill the pool with them.
    fn is_mostly_stray(&self) -> bool {
        let places = self.misplaced.iter().map(|&key| self.slots[key].place);
        let strays = places.filter(|it| *it != Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)).count();
        strays > STRAY_SLOTS.max(self.slots.len() / 2)
            || self.name_bytes > self.slots.len() * TOPIC_NAME_LENGTH
    }

    /// Whether the session is worth keeping, and there is memory to keep it.
    pub(super) fn reserve(&mut self) -> bool {
        let bytes = self.slots.len() * SLOT_BYTES + self.name_bytes;
        !self.is_empty() && !self.is_mostly_stray() && self.memory.try_resize(bytes)
    }

    pub(super) fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Takes in the latest metadata, and tells whether any partition is no longer where it was, or
    /// has become allowed or denied.
    pub(super) fn refresh(&mut self, client: &Client, is_follower: bool) -> bool {
        let (cluster, mut moved) = (self.core.cluster(), false);
        let is_same =
            (cluster.version(), is_follower) == (self.cluster.version(), self.is_follower);
        (self.cluster, self.is_follower) = (cluster, is_follower);
        if !is_same {
            let rights = &client.rights();
            let keys: Vec<_> = self.slots.iter().map(|(key, _)| key).collect();
            for key in keys {
                let Slot { topic, index, place, .. } = &self.slots[key];
                if self.find(rights, topic, *index) != *place {
                    moved = true;
                    self.detach(key);
                    self.attach(rights, key);
                }
            }
        }
        moved
    }

    /// Another level changes what may be read of every partition, whether the fetch names it or not.
    pub(super) fn isolate(&mut self, isolation: Isolation) {
        if std::mem::replace(&mut self.isolation, isolation) != isolation {
            let keys: Vec<_> = self.slots.iter().map(|(key, _)| key).collect();
            keys.into_iter().for_each(|key| self.want(key));
        }
    }

    /// Follows a [`Session::refresh`].
    pub(super) fn update(
        &mut self,
        rights: &Rights<'_>,
        topics: Vec<FetchTopic>,
        forgotten: Vec<ForgottenTopic>,
    ) {
        for FetchTopic { topic: name, topic_id: id, partitions } in topics {
            let topic = Rc::new(TopicKey { name, id });
            for asked in partitions {
                let (index, turn) = (asked.partition, self.next_turn());
                let key = *self.by_key.entry((topic.clone(), index)).or_insert_with(|| {
                    self.name_bytes += topic.name.len();
                    let (offset, place) = (Offset(0), Err(ErrorCode::NONE));
                    let topic = topic.clone();
                    self.slots.insert(Slot {
                        topic,
                        index,
                        max_bytes: 0,
                        offset,
                        epoch: None,
                        place,
                        told: None,
                        turn,
                    })
                });
                let slot = &mut self.slots[key];
                slot.offset = Offset(asked.fetch_offset);
                slot.max_bytes = usize::try_from(asked.partition_max_bytes).unwrap_or(0);
                slot.epoch =
                    Some(LeaderEpoch(asked.current_leader_epoch)).filter(|epoch| epoch.0 >= 0);
                self.attach(rights, key);
            }
        }

        for ForgottenTopic { topic: name, topic_id: id, partitions } in forgotten {
            let topic = Rc::new(TopicKey { name, id });
            for index in partitions {
                if let Some(key) = self.by_key.remove(&(topic.clone(), index)) {
                    self.name_bytes -= topic.name.len();
                    self.detach(key);
                    self.slots.remove(key);
                }
            }
        }
    }

    /// As in Kafka, a fetch with a replica id needs a broker's right, and then no other.
    fn find(
        &self,
        rights: &Rights<'_>,
        topic: &TopicKey,
        index: i32,
    ) -> Result<Replica, ErrorCode> {
        if self.is_follower && rights.check(Operation::ClusterAction, Target::Cluster).is_err() {
            return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        }
        let (cluster, TopicKey { name, id }) = (&self.cluster, topic);
        let topic = match (self.is_follower, self.by_id) {
            (false, true) => route::allowed_by_id(cluster, rights, Operation::Read, *id),
            (false, false) => route::allowed_by_name(cluster, rights, Operation::Read, name),
            (true, true) => route::by_id(cluster, *id),
            (true, false) => route::by_name(cluster, name),
        };
        route::replica(topic?, index, self.core.shared.broker)
    }

    /// Finds a slot's partition, and plans to tell its core what is wanted of it.
    fn attach(&mut self, rights: &Rights<'_>, key: usize) {
        if self.slots[key].place.is_err() {
            self.slots[key].place =
                self.find(rights, &self.slots[key].topic, self.slots[key].index);
            match self.slots[key].place {
                Ok(replica) => {
                    self.misplaced.remove(&key);
                    self.by_replica.insert(replica.id, key);
                }
                Err(_) => drop(self.misplaced.insert(key)),
            }
        }
        self.want(key);
    }

    fn want(&mut self, key: usize) {
        if let Slot { place: Ok(replica), offset, max_bytes, epoch, .. } = self.slots[key] {
            self.cores.of(replica.core).wanted.push(Wanted {
                replica: replica.id,
                offset,
                max_bytes,
                epoch,
                isolation: self.isolation,
            });
        }
    }

    fn detach(&mut self, key: usize) {
        self.misplaced.remove(&key);
        if let Ok(replica) = std::mem::replace(&mut self.slots[key].place, Err(ErrorCode::NONE)) {
            self.by_replica.remove(&replica.id);
            self.cores.of(replica.core).forget.push(replica.id);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for (core, _) in &self.cores.0 {
            self.core.send(*core, Command::Unwatch(self.watcher));
        }
    }
}
