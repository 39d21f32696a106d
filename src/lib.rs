//! Internal to Millrace: what its programs share for reading flags, taking slots and writing logs.

pub mod access;
pub mod logging;
pub mod options;
pub mod slots;
pub mod trust;
pub mod values;
pub mod watching;
