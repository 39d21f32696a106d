//! What one observer says to another. Append only, like the other messages.

use millrace_metadata::message::{LARGE, Message};
use millrace_metadata::{Address, ClusterId};
use serde::{Deserialize, Serialize};

use crate::store::stored::{Entry, LogId, SnapshotRecord, Vote};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Envelope {
    pub(super) cluster_id: Option<ClusterId>,
    pub(super) from: u64,
    /// Where the sender is now, which the membership may not say yet.
    pub(super) address: Address,
    /// Another observer may have taken the address, and must not answer for the one that had it.
    /// `None` only for `Announce`.
    pub(super) to: Option<u64>,
    pub(super) call: Call,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Call {
    Append {
        vote: Vote,
        previous: Option<LogId>,
        entries: Vec<Entry>,
        committed: Option<LogId>,
    },
    Vote {
        vote: Vote,
        last: Option<LogId>,
        is_trial: bool,
        is_transfer: bool,
    },
    Snapshot {
        vote: Vote,
        snapshot: SnapshotRecord,
    },
    Transfer {
        vote: Vote,
        to: u64,
        last: Option<LogId>,
    },
    /// Asks the leader to have the sender as a voter at its present address.
    Announce {
        may_join: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Done,
    AppendedThrough(Option<LogId>),
    Conflict,
    /// To `Append`, a higher vote. To `Snapshot`, the receiver's vote.
    Vote(Vote),
    Ballot {
        vote: Vote,
        is_granted: bool,
        last: Option<LogId>,
    },
    /// The receiver cannot decide on an announcement. The members that it knows of might.
    AskOthers {
        from: u64,
        address: Address,
        members: Vec<Address>,
    },
    NotAMember,
    WrongCluster(ClusterId),
    WrongNode,
}

impl Message for Envelope {
    const LIMIT: usize = LARGE;
}

impl Message for Answer {
    const LIMIT: usize = 1 << 20;
}
