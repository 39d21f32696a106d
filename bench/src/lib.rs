//! Internal to Millrace: what the benchmarks share.

pub mod broker;
pub mod build;
pub mod cluster;
pub mod link;
pub mod load;
pub mod machine;
pub mod process;
pub mod verdict;

/// Whatever keeps a benchmark from measuring is only ever printed.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
