//! Internal to Millrace: one core's partitions.
//!
//! A [`Shard`] joins replicas to storage. It is a synchronous state machine: commands, peers'
//! messages, finished disk jobs and the time go in; replies, messages and disk jobs come out. It never
//! sees a socket or a request.

mod assign;
mod command;
mod fetch;
pub mod groups;
mod offsets;
mod partition;
mod produce;
mod replication;
mod shard;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use command::{
    Acks, Append, Appended, Command, Data, Edges, Fetch, Locate, Located, Now, Produce, Refusal,
    Search, Searched, View, Views, Wanted, WatcherId,
};
pub use partition::State;
pub use replication::{
    Answer, AnswerKind, CatchUp, LinkId, Peer, Proposals, Push, PushKind, Signal,
};
pub use shard::Shard;
