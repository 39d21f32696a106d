//! Internal to Millrace: the HTTP server for metrics, health, readiness and the page.
//!
//! A process has one [`Server`], to which its broker and its observer attach as [`Source`]s for as
//! long as they run. It shares a tokio thread with heartbeats and Raft, so all that a caller can
//! make it do is bounded, and what takes long is done on other threads.

mod bind;
mod config;
mod connections;
mod exposition;
mod host;
mod login;
mod process;
mod routes;
mod server;
mod sources;
#[cfg(test)]
mod tests;

pub use config::{DEFAULT_PORT, HttpConfig, HttpError, Listen};
pub use exposition::{Exposition, Number};
pub use process::resident_bytes;
pub use server::Server;
pub use sources::{Attached, Source};
