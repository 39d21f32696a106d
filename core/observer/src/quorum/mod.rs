//! Observers among themselves: Raft's calls, and who is a member.

mod caller;
mod joining;
mod members;
mod message;
mod network;
pub mod rehearsal;
mod serve;

pub(crate) use caller::Caller;
pub(crate) use joining::{Leads, found, keep_seat};
pub(crate) use members::{remove, step_down, watch_membership};
pub(crate) use network::Network;
pub(crate) use serve::converse;
