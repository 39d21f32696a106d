//! Kafka's encoding of fields, and the macro that builds messages out of them.
//!
//! Other crates declare their own structs with [`structs!`], and keep them behind a version:
//!
//! ```
//! use millrace_protocol::wire::{Encoding, decode_versioned, encode_versioned, structs};
//!
//! structs! {
//!     pub struct Position {
//!         offset: i64 [0..],
//!         leader_epoch: i32 [1..] = -1,
//!         note: Option<String> [1.., tag 0],
//!     }
//! }
//!
//! let position = Position { offset: 7, ..Position::default() };
//! let bytes = encode_versioned(&position, 1, Encoding::Flexible);
//! assert_eq!(decode_versioned(&bytes, Encoding::Flexible, 1 << 20), Ok(position));
//! ```

mod declare;
mod field;
mod output;
mod reader;
mod versioned;
mod wrapped;
mod writer;

pub(crate) use declare::api;
pub use field::Field;
#[doc(hidden)]
pub use field::{Element, Struct};
pub use output::{Output, with_slices};
pub use reader::DecodeError;
#[doc(hidden)]
pub use reader::Reader;
pub use versioned::{Encoding, decode_versioned, encode_versioned, peek_version};
pub use wrapped::{Float64, Hidden};
#[doc(hidden)]
pub use writer::Writer;

#[cfg(not(test))]
#[doc(hidden)]
pub use crate::no_sample as sample_struct;
pub use crate::structs;
#[cfg(test)]
pub(crate) use crate::tests::sample::sample_struct;

/// The longest string in either encoding.
const MAX_STRING_BYTES: usize = i16::MAX as usize;
