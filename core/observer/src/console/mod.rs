//! The operator's console: a line goes in, and an [`Answer`] comes out.
//!
//! [`execute`] runs on the leading observer, over a [`Host`]. [`interact`] and [`one`] run wherever
//! the operator is, and know only how to send a line and print its answer.

mod answer;
mod balance;
mod brokers;
mod elect;
mod execute;
mod grammar;
mod groups;
mod input;
mod interim;
mod list;
mod moves;
mod parse;
mod partitions;
mod prompt;
#[cfg(test)]
mod tests;
mod usage;

use std::sync::Arc;
use std::time::Duration;

pub use answer::Answer;
pub(crate) use answer::escape;
pub use balance::{Decision, known_policy};
pub use brokers::LONGEST_WAIT;
pub use execute::execute;
pub use grammar::complete;
pub(crate) use groups::Groups;
pub use interim::{Interim, Sink, Update, channel};
use millrace_metadata::message::Report;
use millrace_metadata::{Address, BrokerId, Cluster, ClusterId, Command, Outcome, ReplicaId};
use millrace_protocol::{LeaderEpoch, Offset};
pub(crate) use parse::is_watch;
pub use prompt::{Ended, interact, one};
use serde::{Deserialize, Serialize};
pub use usage::Usage;

/// What the leading observer can do. An error is a description for the operator.
pub trait Host: Sync {
    /// Includes every change for which [`Host::propose`] has returned.
    fn cluster(&self) -> Arc<Cluster>;

    fn propose(&self, command: Command) -> impl Future<Output = Result<Outcome, String>> + Send;

    fn observers(&self) -> impl Future<Output = Vec<ObserverRow>> + Send;

    fn remove_observer(&self, id: u64) -> impl Future<Output = Result<(), String>> + Send;

    /// Asks who is at a client address.
    fn call_broker(&self, client: &Address) -> impl Future<Output = Result<Called, String>> + Send;

    /// Tells the broker at a client address to register with this cluster.
    fn invite_broker(&self, client: &Address) -> impl Future<Output = Result<(), String>> + Send;

    /// The epoch of a replica's last record, and the offset after it.
    fn log_end(
        &self,
        broker: BrokerId,
        replica: ReplicaId,
    ) -> impl Future<Output = Result<(LeaderEpoch, Offset), String>> + Send;

    fn report(&self, broker: BrokerId) -> impl Future<Output = Result<Report, String>> + Send;

    /// What the brokers last reported to the balancer.
    fn usage(&self) -> impl Future<Output = Usage> + Send;

    /// What the policy would move, without moving it.
    fn plan(&self) -> impl Future<Output = Result<Vec<Decision>, String>> + Send;

    /// Runs the balancer now, and returns the moves that it began.
    fn balance(&self) -> impl Future<Output = Result<Vec<Decision>, String>> + Send;

    /// The balancer's latest moves, oldest first, each with its age.
    fn history(&self) -> Vec<(Duration, Decision)>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObserverRow {
    pub id: u64,
    pub address: String,
    pub role: Role,
    pub reachable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Leader,
    Follower,
    /// Still catching up, and without a vote.
    Learner,
}

/// The ids are `None` for a broker that has not joined a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Called {
    /// As the broker advertises it, which may not be how it was called.
    pub client_address: Address,
    pub broker_id: Option<BrokerId>,
    pub cluster_id: Option<ClusterId>,
    pub holds_data: bool,
}
