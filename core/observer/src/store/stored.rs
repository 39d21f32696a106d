//! What the records hold. These are our own types, so that upgrading openraft changes no file.
//!
//! They stay on disk for ever, and observers send them to each other: append enum variants, and never touch a field.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_metadata::{Change, Cluster, ClusterId, ReplayError, Snapshot};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::{BasicNode, EntryPayload};
use serde::{Deserialize, Serialize};

use crate::raft;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum LogRecord {
    Vote(Vote),
    Entries(Vec<Entry>),
    /// Drops the entry with this index, and all later ones.
    TruncatedFrom(u64),
    /// Drops this entry, and all earlier ones.
    PurgedThrough(LogId),
    Seat(Seat),
}

/// Whose log this is. It precedes the first entry, since calls are checked against it before
/// anything is known to be committed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub(crate) cluster: ClusterId,
    /// The id in the files' headers, until the quorum is rebuilt.
    pub(crate) node: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SnapshotRecord {
    State {
        applied: Option<LogId>,
        members_since: Option<LogId>,
        members: Members,
        cluster: Snapshot,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Vote {
    term: u64,
    node: u64,
    committed: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LogId {
    term: u64,
    node: u64,
    pub(super) index: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(super) id: LogId,
    payload: Payload,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Payload {
    Blank,
    Changes(Vec<Arc<Change>>),
    Members(Members),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "UncheckedMembers")]
pub(crate) struct Members {
    /// Two sets while the membership is changing.
    voters: Vec<BTreeSet<u64>>,
    /// Of voters and learners.
    addresses: BTreeMap<u64, String>,
}

type UncheckedMembers = (Vec<BTreeSet<u64>>, BTreeMap<u64, String>);

impl TryFrom<UncheckedMembers> for Members {
    type Error = &'static str;

    fn try_from((voters, addresses): UncheckedMembers) -> Result<Self, Self::Error> {
        let is_valid = |set: &BTreeSet<u64>| {
            !set.is_empty() && set.iter().all(|id| addresses.contains_key(id))
        };
        match voters.iter().all(is_valid) {
            true => Ok(Self { voters, addresses }),
            false => Err("a set of voters is empty, or a voter has no address"),
        }
    }
}

impl From<raft::Vote> for Vote {
    fn from(vote: raft::Vote) -> Self {
        Self { term: vote.leader_id.term, node: vote.leader_id.node_id, committed: vote.committed }
    }
}

impl From<Vote> for raft::Vote {
    fn from(Vote { term, node, committed }: Vote) -> Self {
        Self { leader_id: LeaderId { term, node_id: node }, committed }
    }
}

impl From<raft::LogId> for LogId {
    fn from(id: raft::LogId) -> Self {
        Self { term: id.leader_id.term, node: id.leader_id.node_id, index: id.index }
    }
}

impl From<LogId> for raft::LogId {
    fn from(LogId { term, node, index }: LogId) -> Self {
        Self::new(LeaderId { term, node_id: node }, index)
    }
}

impl From<raft::Entry> for Entry {
    fn from(entry: raft::Entry) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(proposal) => Payload::Changes(proposal.0),
            EntryPayload::Membership(membership) => Payload::Members((&membership).into()),
        };
        Self { id: entry.log_id.into(), payload }
    }
}

impl From<Entry> for raft::Entry {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Changes(changes) => EntryPayload::Normal(raft::Proposal(changes)),
            Payload::Members(members) => EntryPayload::Membership(members.into()),
        };
        Self { log_id: entry.id.into(), payload }
    }
}

impl From<&raft::Membership> for Members {
    fn from(membership: &raft::Membership) -> Self {
        Self {
            voters: membership.get_joint_config().clone(),
            addresses: membership.nodes().map(|(id, node)| (*id, node.addr.clone())).collect(),
        }
    }
}

impl From<Members> for raft::Membership {
    fn from(Members { voters, addresses }: Members) -> Self {
        let nodes: BTreeMap<_, _> =
            addresses.into_iter().map(|(id, addr)| (id, BasicNode { addr })).collect();
        Self::new(voters, nodes).expect("members are checked as they are decoded")
    }
}

impl From<&raft::Snapshot> for SnapshotRecord {
    fn from(snapshot: &raft::Snapshot) -> Self {
        let membership = &snapshot.meta.last_membership;
        Self::State {
            applied: snapshot.meta.last_log_id.map(Into::into),
            members_since: membership.log_id().map(Into::into),
            members: membership.membership().into(),
            cluster: snapshot.snapshot.snapshot(),
        }
    }
}

impl SnapshotRecord {
    pub(crate) fn restore(self) -> Result<raft::Snapshot, ReplayError> {
        let Self::State { applied, members_since, members, cluster } = self;
        let meta = raft::SnapshotMeta {
            last_log_id: applied.map(Into::into),
            last_membership: raft::StoredMembership::new(
                members_since.map(Into::into),
                members.into(),
            ),
        };
        Ok(raft::Snapshot { meta, snapshot: Arc::new(Cluster::restore(&cluster)?) })
    }
}
