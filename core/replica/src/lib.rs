//! Internal to Millrace: one replica's watermark, epochs and producer sequences.
//!
//! Nothing here does I/O or reads a clock.

mod epochs;
mod ledger;
mod producers;
mod replica;

pub use epochs::Epochs;
pub use ledger::Ledger;
pub use producers::{Admission, Producers, SequenceError};
pub use replica::Replica;
