//! One partition on its core.

use std::collections::VecDeque;
use std::sync::Arc;

use millrace_metadata::{PartitionKey, ReplicaId, Topic};
use millrace_protocol::{ErrorCode, LeaderEpoch, Offset};
use millrace_replica::{Gaps, Marks, Replica};
use millrace_storage::{Disk, Log, LogId, Store};
use rustc_hash::FxHashSet;

use crate::cleaning::Chores;
use crate::produce::Waiter;
use crate::refusals::LastRefusal;
use crate::replication::Source;
use crate::salvaged::Held;
use crate::transactions::Standing;
use crate::{Isolation, State, Traffic, WatcherId};

pub(crate) fn log_id(replica: ReplicaId) -> LogId {
    LogId(replica.0)
}

#[derive(Debug)]
pub(crate) struct Partition {
    pub id: ReplicaId,
    pub topic: Arc<Topic>,
    pub index: i32,
    pub replica: Replica,
    /// Its log could not be opened, or is damaged.
    pub offline: bool,
    pub held: Option<Box<Held>>,
    pub is_cut_off: bool,
    pub source: Option<Source>,
    pub gaps: Gaps,
    pub last_refusal: Option<LastRefusal>,
    /// Appends that wait for the leader's sync, in order.
    pub until_durable: VecDeque<Waiter>,
    /// Appends that wait for the watermark, in order.
    pub until_committed: VecDeque<Waiter>,
    /// Only a leader that has met a transaction has one.
    pub standing: Option<Box<Standing>>,
    pub watchers: FxHashSet<WatcherId>,
    pub chores: Chores,
    pub traffic: Traffic,
}

impl Partition {
    pub(crate) fn new(id: ReplicaId, topic: Arc<Topic>, index: i32) -> Self {
        let (replica, gaps, until_durable, until_committed, watchers) = Default::default();
        let (offline, is_cut_off, source) = (false, false, None);
        Self {
            id,
            topic,
            index,
            replica,
            offline,
            held: None,
            is_cut_off,
            source,
            gaps,
            last_refusal: None,
            until_durable,
            until_committed,
            standing: None,
            watchers,
            chores: Chores::default(),
            traffic: Traffic::default(),
        }
    }

    pub(crate) fn key(&self) -> PartitionKey {
        PartitionKey { topic: self.topic.id, index: self.index }
    }

    /// The log and the current epoch, if a client that believes in `claimed` may be served.
    pub(crate) fn serve<'a, D: Disk>(
        &self,
        store: &'a Store<D, State>,
        claimed: Option<LeaderEpoch>,
    ) -> Result<(&'a Log<State>, LeaderEpoch), ErrorCode> {
        let epoch = self.replica.serve(claimed)?;
        if self.offline {
            return Err(ErrorCode::KAFKA_STORAGE_ERROR);
        }
        let log = store.log(log_id(self.id)).filter(|_| !self.is_cut_off);
        Ok((log.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?, epoch))
    }

    /// The watermark, unless an earlier leader may have shown a higher one.
    pub(crate) fn settled_watermark(&self) -> Result<Offset, ErrorCode> {
        self.replica
            .is_settled()
            .then(|| self.replica.high_watermark())
            .ok_or(ErrorCode::OFFSET_NOT_AVAILABLE)
    }

    /// Every transaction before this offset is decided, and its marker is committed.
    pub(crate) fn stable(&self, log: &Log<State>) -> Offset {
        let watermark = self.replica.high_watermark();
        // Retention does not wait for a transaction.
        log.state().ledger.transactions.stable(watermark).max(log.start()).min(watermark)
    }

    pub(crate) fn visible_end(&self, log: &Log<State>, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::Uncommitted => self.replica.high_watermark(),
            Isolation::Committed => self.stable(log),
        }
    }

    /// A leader's own, or what a follower was last told.
    pub(crate) fn marks(&self, log: &Log<State>) -> Marks {
        let Some(leader) = self.replica.leader() else {
            return self.source.map(|source| source.marks).unwrap_or_default();
        };
        let watermark = self.replica.high_watermark();
        let replicated = self.topic.settings.compacts.then(|| leader.replicated(watermark));
        Marks { watermark, start: log.start(), replicated: replicated.unwrap_or_default() }
    }

    pub(crate) fn save_watermark<D: Disk>(&self, store: &mut Store<D, State>) {
        if let Some(state) = store.state_mut(log_id(self.id)) {
            state.watermark = self.replica.high_watermark();
            state.ledger.transactions.settle(state.watermark);
        }
    }
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.topic.name, self.index)
    }
}
