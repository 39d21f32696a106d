//! Internal to Millrace: one replica's watermark, in-sync set, epochs and producer sequences.
//!
//! Nothing here does I/O or reads a clock.

mod epochs;
mod gaps;
mod leader;
mod ledger;
mod producers;
mod progress;
mod replica;

pub use epochs::Epochs;
pub use gaps::Gaps;
pub use leader::Leader;
pub use ledger::Ledger;
pub use producers::{Admission, LastWrite, Producers, SequenceError};
pub use progress::{MAX_LAG, Marks, Progress, Session, Stage};
pub use replica::Replica;
