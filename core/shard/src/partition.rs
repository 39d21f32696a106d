//! One partition on its core.

use std::collections::VecDeque;
use std::sync::Arc;

use millrace_metadata::{ReplicaId, Topic};
use millrace_protocol::batch::BatchHeader;
use millrace_protocol::{ErrorCode, LeaderEpoch, Offset};
use millrace_replica::{Ledger, Replica};
use millrace_storage::{Disk, Log, LogId, LogState, Store};
use rustc_hash::FxHashSet;

use crate::WatcherId;
use crate::produce::Waiter;

/// A replica's ledger, as storage keeps it.
#[derive(Debug, Default)]
pub struct State(pub(crate) Ledger);

impl LogState for State {
    fn apply(&mut self, header: &BatchHeader) {
        self.0.apply(header);
    }

    fn truncate(&mut self, end: Offset) {
        self.0.truncate(end);
    }

    fn encode(&self) -> Vec<u8> {
        self.0.encode()
    }

    fn decode(data: &[u8]) -> Option<Self> {
        Ledger::decode(data).map(Self)
    }
}

pub(crate) fn log_id(replica: ReplicaId) -> LogId {
    LogId(replica.0)
}

#[derive(Debug)]
pub(crate) struct Partition {
    pub id: ReplicaId,
    pub topic: Arc<Topic>,
    pub index: i32,
    pub replica: Replica,
    /// Its log could not be opened.
    pub offline: bool,
    /// Appends that are not committed yet, in order.
    pub waiters: VecDeque<Waiter>,
    pub watchers: FxHashSet<WatcherId>,
}

impl Partition {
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
        Ok((store.log(log_id(self.id)).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?, epoch))
    }
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.topic.name, self.index)
    }
}
