//! Fields whose plain types would not do in a message, which is `Debug` and `Eq`.

use std::fmt;
use std::ops::Deref;

use bytes::Bytes;

use super::{DecodeError, Field, Reader, Writer};

/// Bytes that hold a password or something made from one. `Debug` does not show them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Hidden(pub Bytes);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

impl Deref for Hidden {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Hidden {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl Field for Hidden {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        <Bytes as Field>::read(reader).map(Self)
    }

    fn write(&self, writer: &mut Writer<'_>) {
        Field::write(&self.0, writer);
    }
}

/// Equal to another if their bits are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Float64(pub f64);

impl PartialEq for Float64 {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float64 {}

impl Field for Float64 {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.fixed().map(f64::from_be_bytes).map(Self)
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.fixed(&self.0.to_be_bytes());
    }
}
