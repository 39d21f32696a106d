//! Internal to Millrace: the Raft-replicated authority on topics and placement.
//!
//! An [`Observer`] keeps the cluster's metadata in a Raft log that it shares with its quorum. A
//! broker reaches them through a [`Link`], over TCP even when both are in one process. Everything here runs
//! on the caller's tokio runtime, except an [`Admin`], which works on any executor.

mod balancing;
mod calls;
pub mod console;
mod contact;
mod error;
mod feed;
mod host;
mod idlers;
mod link;
mod listener;
mod liveness;
mod lobby;
mod node;
mod observer;
mod operator;
mod position;
mod proposer;
mod quorum;
mod raft;
mod random;
mod session;
mod store;
#[cfg(test)]
mod tests;
mod trust;
mod watch;
mod web;
mod wire;

pub use balancing::BalancerConfig;
pub use calls::{answer_observer, ask_broker};
pub use error::ObserverError;
pub use idlers::{Departure, Idlers};
pub use link::{Admin, AdminError, Link, LinkConfig, LinkError, Results, Versioned};
pub use lobby::{Lobby, Pass};
pub use observer::{Observer, ObserverConfig, Start};
pub use operator::{check_welcome, send_line};
pub use position::Position;
#[doc(hidden)]
pub use quorum::rehearsal;
pub use random::random_id;
pub use session::command_for;
pub use store::check_files;
pub use trust::{
    CertificateFiles, Channel, Means, Proved, Refusal, SecretSource, Trust, TrustError,
};
pub use wire::WireError;
