//! What ACLs allow: a table of every request, and the cases that a row cannot show.

mod addresses;
mod fetches;
mod groups;
mod quotas;
pub(crate) mod requests;
pub(crate) mod scene;
mod table;
mod topics;
mod transactions;
