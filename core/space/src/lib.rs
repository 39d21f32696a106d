//! Internal to Millrace: sharing out a disk's free space, and keeping some in reserve.
//!
//! [`Space`] refuses writes before the disk is full. Another program can fill it all the same, so a
//! [`Reserve`] holds blocks and inodes for what has been accepted. A [`Keeper`] looks after both.

mod account;
mod amount;
mod keeper;
mod ledger;
mod reserve;
#[cfg(test)]
mod tests;

pub use account::Account;
pub use amount::{Amount, Room};
pub use keeper::Keeper;
pub use ledger::{Claim, Limit, Space};
pub use reserve::{Abandoned, Reserve, Shortage};
