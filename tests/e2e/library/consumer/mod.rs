//! The consumer, alone and in groups.

mod commits;
mod faults;
mod groups;
pub(super) mod member;
mod reading;
pub(super) mod relay;
mod relayed;
pub(super) mod topic;
