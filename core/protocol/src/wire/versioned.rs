//! A struct behind its version in two bytes, as Kafka's internal records and the consumer protocol
//! hold one.

use bytes::{Buf, Bytes};

use super::{DecodeError, Field, Output, Reader, Writer};

/// How lengths are written, and whether there are tagged fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Classic,
    /// Lengths are varints, and structs end in tagged fields.
    Flexible,
}

/// Writes `version`, then the fields of `value` that it has.
pub fn encode_versioned(value: &impl Field, version: i16, encoding: Encoding) -> Bytes {
    let mut output = Output::new();
    let writer = &mut Writer::new(&mut output, version, encoding == Encoding::Flexible);
    version.write(writer);
    value.write(writer);
    output.copy_to_bytes(output.len())
}

/// The version at the start of `bytes`, for when it decides the struct or the encoding.
pub fn peek_version(mut bytes: &[u8]) -> Result<i16, DecodeError> {
    match bytes.try_get_i16().map_err(|_| DecodeError::Truncated)? {
        version @ ..0 => Err(DecodeError::NegativeVersion { version }),
        version => Ok(version),
    }
}

/// Reads what [`encode_versioned`] wrote. Bytes after the struct are ignored, so a later version
/// that only appends fields can be read.
pub fn decode_versioned<T: Field>(
    bytes: &Bytes,
    encoding: Encoding,
    max_heap_bytes: usize,
) -> Result<T, DecodeError> {
    let version = peek_version(bytes)?;
    let reader = &mut Reader::new(bytes, max_heap_bytes);
    reader.take(size_of_val(&version))?;
    reader.set_version(version, encoding == Encoding::Flexible);
    T::read(reader)
}
