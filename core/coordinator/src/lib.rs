//! Internal to Millrace: consumer groups and their offsets.
//!
//! A [`Coordinator`] serves the groups of one partition of the offsets topic. It is a synchronous
//! state machine: requests, metadata and the time go in; batches for its log and answers come out.
//! It changes its memory at once, and holds each answer until all that it has written is committed.
//! So it never undoes anything: if an append fails, it is dropped and a [`Loader`] builds another.

mod admin;
mod assignors;
mod classic;
mod config;
mod consumer;
mod coordinator;
mod group;
mod limits;
mod loader;
mod offsets;
mod outbox;
mod records;
mod request;
mod room;
mod scope;
#[cfg(test)]
mod tests;
mod topics;

pub use admin::{
    CommittedOffset, DeleteGroup, DescribeClassic, DescribeConsumer, GroupSummary, Summarize,
};
pub use config::Config;
pub use coordinator::{Coordinator, partition_of};
pub use group::{GroupState, GroupType};
pub use loader::Loader;
pub use records::UnreadableRecord;
pub use request::{Answer, Caller, GroupError, Operation, Request};
pub use room::Room;
pub use scope::Now;
pub use topics::TopicChanges;
