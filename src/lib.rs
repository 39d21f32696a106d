//! Internal to Millrace: what its programs share for reading flags and writing logs.

pub mod logging;
pub mod options;
pub mod values;
