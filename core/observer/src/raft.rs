//! Our types for openraft, and its settings.

use std::fmt;
use std::sync::Arc;

use millrace_metadata::Change;
use openraft::type_config::alias;
use openraft::{Config, SnapshotPolicy};

use crate::store::StateMachine;

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = Verdict);

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;
// Spelled out, because a `From` for one of openraft's aliases would clash with every blanket `From`
// in the crates that use this one.
type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, u64>;
pub(crate) type Entry =
    openraft::Entry<LeaderId, openraft::EntryPayload<Proposal, u64, openraft::BasicNode>>;
pub(crate) type LogId = openraft::LogId<LeaderId>;
pub(crate) type Vote = openraft::Vote<LeaderId>;
pub(crate) type Membership = openraft::Membership<u64, openraft::BasicNode>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, Arc<millrace_metadata::Cluster>>;

/// Consecutive changes, decided together and committed together.
#[derive(Clone, Debug)]
pub(crate) struct Proposal(pub(crate) Vec<Arc<Change>>);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} changes", self.0.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Applied,
    /// Decided on a version that another proposal has since replaced, so every member skips it.
    Outdated,
}

pub(crate) fn config(entries_per_snapshot: u64) -> Arc<Config> {
    let config = Config {
        cluster_name: "millrace".into(),
        heartbeat_interval: 200,
        // A follower waits out the leader's lease, which is the maximum, and then its own timeout:
        // 1.2 to 1.6 s in all.
        election_timeout_min: 400,
        election_timeout_max: 800,
        install_snapshot_timeout: 30_000,
        // A member that returns is needed at once if another has just been lost.
        backoff: "50ms 100ms 200ms 200ms 200ms".into(),
        enable_pre_vote: Some(true),
        // A lone voter has no heartbeats to send or miss, and ticking would be all its idle CPU.
        // It is turned on when there are peers.
        enable_tick: false,
        // A leader that resumed its old term could give one log id to two different entries.
        enable_leader_restore: Some(false),
        // Damage to the end of a follower's log looks like a torn write, and is cut. Without this
        // the leader panics on finding that out.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(entries_per_snapshot),
        // The log is held in memory, and one entry can be as large as a snapshot.
        max_in_snapshot_log_to_keep: 0,
        ..Config::default()
    };
    Arc::new(config.validate().expect("the settings above are consistent"))
}
