//! Internal to Millrace: journal, segments, indexes, cache, recovery and cleaning.
//!
//! [`replay`] runs once at start-up. Then each core drives its own [`Store`], a synchronous state
//! machine that hands out disk work as [`Job`]s. docs/storage.md describes the files.

mod aborts;
mod cache;
mod checkpoint;
mod compaction;
mod config;
mod contents;
mod disk;
mod envelope;
mod error;
mod extent;
mod flush;
mod index;
pub mod inspect;
mod journal;
mod layout;
mod log;
mod policy;
mod recovery;
mod roster;
pub mod salvage;
mod scan;
mod scrub;
mod segment;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
mod store;
#[cfg(test)]
mod tests;

pub use cache::{Incoming, Slices};
pub use config::Config;
pub use contents::LogState;
pub use disk::{BLOCK, Disk};
pub use error::StorageError;
pub use extent::{Damage, Extent, Stretch};
pub use index::Index;
pub use journal::JournalPlan;
pub use layout::{Layout, LogId};
pub use log::Log;
pub use millrace_space::Claim;
pub use policy::{Bounds, Compaction, Policy};
pub use recovery::{Recovered, Replayed, Restart, distrust, distrust_all, replay};
pub use store::{Aborts, Done, Event, Job, Lookup, Pace, Parcel, Read, ReadLimit, Store, Written};
