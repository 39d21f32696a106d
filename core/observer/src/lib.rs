//! Internal to Millrace: the Raft-replicated authority on topics and placement.
//!
//! An [`Observer`] keeps the cluster's metadata in a Raft log and serves it to brokers. A broker
//! reaches it through a [`Link`], over TCP even when both are in one process. Everything here runs
//! on the caller's tokio runtime, except an [`Admin`], which works on any executor.

mod error;
mod feed;
mod identity;
mod link;
mod listener;
mod network;
mod observer;
mod proposer;
mod raft;
mod random;
mod session;
mod store;
#[cfg(test)]
mod tests;
mod wire;

pub use error::ObserverError;
pub use identity::{identify, serve_identity};
pub use link::{Admin, AdminError, Link, LinkConfig, LinkError, Versioned};
pub use observer::{Observer, ObserverConfig};
pub use random::random_id;
pub use wire::WireError;
