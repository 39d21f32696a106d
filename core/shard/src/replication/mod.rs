//! Replication between shards. Leaders push, many partitions to a message; followers answer once
//! they have synced.
//!
//! A link joins one core of a leading broker to one core of a following broker. It delivers in
//! order or breaks, and its owner asks for the next message only when it can send one.

mod follow;
mod lead;
mod probe;
mod supervise;
#[cfg(test)]
mod tests;
mod throttle;

use bytes::Bytes;
use millrace_metadata::{BrokerEpoch, BrokerId, CoreId, ReplicaId};
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_replica::{Epochs, Ledger, Marks, Session, Transactions};
use serde::{Deserialize, Serialize};

pub(crate) use self::follow::{Inbound, Source};
pub use self::lead::CatchUp;
pub(crate) use self::lead::Outbound;
pub use self::supervise::Proposals;
pub(crate) use self::supervise::Supervision;
pub(crate) use self::throttle::Throttle;

/// The far end of a leader's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Peer {
    pub broker: BrokerId,
    pub core: CoreId,
}

/// A link that a leader made to this core. Its owner never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// Something for the shard's owner to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Connect to the peer if need be, and call `poll_pushes`.
    Pushes(Peer),
    /// Call `poll_answers`; or the link's last message has been taken in.
    Answers(LinkId),
    /// The broker should stop, or go back to, naming itself as this replica's leader.
    CutOff(ReplicaId, bool),
}

/// From a leader to a follower. On the wire as it stands: add variants, and change none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Push {
    pub leader: ReplicaId,
    pub follower: ReplicaId,
    pub session: Session,
    pub kind: PushKind,
    /// Whole batches. They travel beside the message, without being copied.
    #[serde(skip)]
    pub records: Vec<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PushKind {
    /// Begins a session: the follower cuts whatever the leader's log does not have.
    Probe(Box<Probe>),
    Append(Marks),
    /// A probe whose ledger has transactions. Sent only then, since older brokers do not know it.
    TransactionalProbe(Box<Probe>, Box<Transactions>),
}

/// A leader's log in outline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub epoch: LeaderEpoch,
    pub history: Epochs,
    /// Where its first batch begins.
    pub base: Offset,
    pub start: Offset,
    /// Tombstones before this offset may be gone.
    pub purged: Offset,
    pub end: Offset,
    /// For a stranded follower: what the batches before `base` came to.
    pub ledger: Option<Ledger>,
}

/// From a follower to its leader. On the wire as it stands.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub leader: ReplicaId,
    pub session: Session,
    pub kind: AnswerKind,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum AnswerKind {
    /// Its log is now a prefix of the leader's.
    Matched {
        broker_epoch: BrokerEpoch,
        synced: Synced,
        end: Offset,
    },
    Durable(Synced),
    /// It has to start afresh, and needs a probe with a ledger for that.
    Stranded,
    /// The session is over. The leader may begin another.
    Refused,
    /// What made it refuse the last probe may have passed.
    Ready,
    /// The session is over, because its disk has no space for the next records.
    Full,
}

/// The edges of a follower's log that survive a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Synced {
    pub start: Offset,
    pub end: Offset,
}
