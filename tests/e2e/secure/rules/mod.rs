//! What ACLs allow: a table of every request, and the cases that a row cannot show.

mod addresses;
mod fetches;
mod groups;
mod quotas;
mod requests;
mod scene;
mod table;
mod topics;
