//! Internal to Millrace: one replica's watermark, in-sync set, epochs, producer sequences and
//! transactions.
//!
//! Nothing here does I/O or reads a clock.

mod epochs;
mod gaps;
mod leader;
mod ledger;
mod producers;
mod progress;
mod replica;
mod transactions;

pub use epochs::Epochs;
pub use gaps::Gaps;
pub use leader::Leader;
pub use ledger::Ledger;
pub use producers::{Admission, LastWrite, Producers, SequenceError};
pub use progress::{MAX_LAG, Marks, Progress, Session, Stage};
pub use replica::Replica;
pub use transactions::{Open, Transactions};
