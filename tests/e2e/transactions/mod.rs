//! Transactions request by request: what each connection sees, and the links that carry their letters.

mod links;
pub(crate) mod producer;
mod reading;
mod writing;
