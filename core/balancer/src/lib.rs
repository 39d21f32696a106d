//! Internal to Millrace: layouts, balancing policies, and the steps between layouts.
//!
//! A [`Policy`] maps a [`CurrentLayout`] to an [`ExpectedLayout`]. The [`Balancer`] draws the first
//! from the cluster and the brokers' reports, checks the second, and says which steps to take now.
//!
//! Nothing here reads a clock, a socket or a random source.

mod balancer;
mod check;
mod config;
mod layout;
mod load;
mod meters;
mod plan;
mod policy;
mod quota;
mod restraint;
mod round;
mod search;
mod survey;
#[cfg(test)]
mod tests;
mod watch;

/// Compiles and runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/policies.md")]
struct Manual;

pub use balancer::Balancer;
pub use check::{Fault, Rejection};
pub use config::Config;
pub use layout::{
    Assignment, BrokerLayout, BrokerState, CurrentLayout, Disk, ExpectedLayout, PartitionLayout,
    PerStep, Place, Reason, ReplicaLayout, ReplicaState,
};
pub use load::Load;
pub use plan::{Plan, PlanError, PlannedMove, describe};
pub use policy::{CountPolicy, DEFAULT_POLICY, LoadPolicy, Policy, PolicyError, Registry};
