//! The consumer, alone and in groups.

mod commits;
mod faults;
mod groups;
mod member;
mod reading;
mod relay;
mod relayed;
mod topic;
