//! Internal to Millrace: what its programs share for reading flags, taking slots and writing logs.

pub mod logging;
pub mod options;
pub mod slots;
pub mod values;
