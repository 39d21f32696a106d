//! Internal to Millrace: executors, connections and request handlers. The only user of glommio.
//!
//! [`run`] is the whole broker. Its calling thread becomes the control thread, which accepts
//! connections, talks to the observer and hands metadata to one pinned executor per core.

mod access;
mod allocator;
mod connection;
mod control;
mod descriptors;
mod disk;
mod error;
mod executor;
mod handlers;
mod herd;
mod limits;
mod metrics;
mod peers;
mod settings;
mod startup;

pub use access::{Access, Administrator, ExtraListener, Security};
pub use allocator::Allocator;
pub use control::{Notice, run};
pub use error::BrokerError;
pub use settings::{DEFAULT_PORT, Settings};
pub use startup::listeners::is_loopback;
pub use startup::stopped::{InspectError, StoppedDirectory};
