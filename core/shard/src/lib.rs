//! Internal to Millrace: one core's partitions.
//!
//! A [`Shard`] joins replicas to storage. It is a synchronous state machine: commands, finished
//! disk jobs and the time go in; disk jobs and replies come out. It never sees a socket or a request.

mod assign;
mod command;
mod fetch;
mod offsets;
mod partition;
mod produce;
mod shard;
#[cfg(test)]
mod tests;

pub use command::{
    Append, Appended, Command, Data, Edges, Fetch, Locate, Now, Produce, Refusal, Search, Searched,
    View, Views, Wanted, WatcherId,
};
pub use partition::State;
pub use shard::Shard;
