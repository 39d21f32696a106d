//! Internal to Millrace: consumer groups, their offsets, and transactions.
//!
//! A [`Coordinator`] serves the groups of one partition of the offsets topic, and a
//! [`TransactionCoordinator`] the ids of one partition of the transactions topic. Each is a
//! synchronous [`Machine`]: requests, metadata and the time go in; batches for its log and answers
//! come out. It changes its memory at once, and holds each answer until all that it could show is
//! committed. So it never undoes anything: if an append fails, it is dropped and another is loaded.

mod admin;
mod assignors;
mod classic;
mod config;
mod consumer;
mod coordinator;
mod group;
mod limits;
mod loader;
mod machine;
mod offsets;
mod outbox;
mod pattern;
mod records;
mod request;
mod room;
mod roster;
mod scope;
#[cfg(test)]
mod tests;
mod topics;
mod transaction;

pub use admin::{
    CommittedOffset, DeleteGroup, DescribeClassic, DescribeConsumer, GroupSummary, Summarize,
};
pub use config::Config;
pub use coordinator::Coordinator;
pub use group::{GroupState, GroupType};
pub use limits::ID_BYTES;
pub use loader::Loader;
pub use machine::{Machine, home, partition_of};
pub use offsets::{EndOffsets, FetchStable};
pub use records::UnreadableRecord;
pub use request::{Answer, Caller, GroupError, Operation, Request};
pub use room::Room;
pub use scope::Now;
pub use topics::TopicChanges;
pub use transaction::{
    AddPartitions, DescribeTransaction, EndTransaction, Enlist, Enlisted, InitProducer, Issued,
    ListTransactions, Mark, TransactionCoordinator, TransactionLoader,
};
