//! Internal to Millrace: one core's partitions.
//!
//! A [`Shard`] joins replicas to storage. It is a synchronous state machine: commands, peers'
//! messages, finished disk jobs and the time go in; replies, messages and disk jobs come out. It never
//! sees a socket or a request.

mod assign;
mod census;
mod cleaning;
mod command;
mod damage;
mod fetch;
mod figures;
pub mod frames;
pub mod groups;
mod handover;
mod hosting;
mod offsets;
mod partition;
mod produce;
mod refusals;
mod remains;
mod replication;
mod salvaged;
mod shard;
#[cfg(test)]
mod simulation;
mod state;
mod survey;
#[cfg(test)]
mod tests;
pub mod transactions;

pub use command::{
    Acks, Append, Appended, Command, Data, Deletion, Edges, Fetch, Isolation, Locate, Located,
    LogSummary, Now, Produce, Refusal, Search, Searched, Traffic, View, Views, Wanted, WatcherId,
};
pub use figures::{Figures, Flow, Totals};
pub use handover::Handover;
pub use replication::{
    Answer, AnswerKind, CatchUp, LinkId, Peer, Probe, Proposals, Push, PushKind, Signal, Synced,
};
pub use shard::Shard;
pub use state::State;
pub use transactions::Writer;
