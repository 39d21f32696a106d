//! Internal to Millrace: consumer groups and their offsets.

mod config;

pub use config::Config;
