//! Kafka's encoding of fields, and the macro that builds messages out of them.

mod declare;
mod field;
mod output;
mod reader;
mod writer;

pub(crate) use declare::{api, structs};
pub(crate) use field::{Element, Field};
pub use output::Output;
pub use reader::DecodeError;
pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

/// The longest string in either encoding.
const MAX_STRING_BYTES: usize = i16::MAX as usize;
