//! The types that a field can have, and their encodings.

use bytes::Bytes;

use super::{DecodeError, Reader, Writer};
use crate::{ErrorCode, TopicId};

/// A value with an encoding, which may depend on the version.
pub trait Field: Sized {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
    fn write(&self, writer: &mut Writer<'_>);
}

/// What an array can hold. `Bytes` is left out, since a `Vec<Bytes>` is record data in chunks.
pub trait Element: Field {}

/// What `structs!` declares.
pub trait Struct: Field {}

impl Element for i8 {}
impl Element for i16 {}
impl Element for i32 {}
impl Element for i64 {}
impl Element for TopicId {}
impl Element for String {}

macro_rules! fixed_size {
    ($($type:ty: $from_bytes:expr, $to_bytes:expr;)*) => {$(
        impl Field for $type {
            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.fixed().map($from_bytes)
            }

            #[inline]
            fn write(&self, writer: &mut Writer<'_>) {
                writer.fixed(&$to_bytes(*self));
            }
        }
    )*};
}

fixed_size! {
    i8: i8::from_be_bytes, i8::to_be_bytes;
    i16: i16::from_be_bytes, i16::to_be_bytes;
    i32: i32::from_be_bytes, i32::to_be_bytes;
    i64: i64::from_be_bytes, i64::to_be_bytes;
    bool: |[byte]| byte != 0, |flag| [u8::from(flag)];
    TopicId: TopicId, |TopicId(bytes)| bytes;
}

impl Field for ErrorCode {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        i16::read(reader).map(Self)
    }

    #[inline]
    fn write(&self, writer: &mut Writer<'_>) {
        writer.error_code(*self);
    }
}

impl Field for String {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.string()?.ok_or(DecodeError::UnexpectedNull)
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.string(Some(self));
    }
}

impl Field for Option<String> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.string()
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.string(self.as_deref());
    }
}

impl<T: Element> Field for Vec<T> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Option::<Self>::read(reader)?.ok_or(DecodeError::UnexpectedNull)
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.length(Some(self.len()));
        for element in self {
            element.write(writer);
        }
    }
}

impl<T: Element> Field for Option<Vec<T>> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let Some(count) = reader.length()? else { return Ok(None) };
        reader.charge_array::<T>(count)?;
        let mut elements = Vec::with_capacity(count);
        for _ in 0..count {
            elements.push(T::read(reader)?);
        }
        Ok(Some(elements))
    }

    fn write(&self, writer: &mut Writer<'_>) {
        match self {
            Some(elements) => elements.write(writer),
            None => writer.length(None),
        }
    }
}

/// A byte in front of the struct says whether it is there.
impl<T: Struct> Field for Option<T> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        (i8::read(reader)? >= 0).then(|| T::read(reader)).transpose()
    }

    fn write(&self, writer: &mut Writer<'_>) {
        match self {
            Some(value) => {
                1_i8.write(writer);
                value.write(writer);
            }
            None => (-1_i8).write(writer),
        }
    }
}

/// Opaque bytes. They are copied, since a group keeps them for long and must not pin a frame.
impl Field for Bytes {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let length = reader.length()?.ok_or(DecodeError::UnexpectedNull)?;
        reader.charge(length)?;
        reader.take(length).map(Self::copy_from_slice)
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.length(Some(self.len()));
        writer.fixed(self);
    }
}

/// Record data in one piece.
impl Field for Option<Bytes> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.records()
    }

    fn write(&self, writer: &mut Writer<'_>) {
        match self {
            Some(records) => writer.records(std::slice::from_ref(records)),
            None => writer.length(None),
        }
    }
}

/// Record data in chunks. Null is read as no chunks but never written: some clients fail on it.
impl Field for Vec<Bytes> {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let Some(records) = reader.records()?.filter(|records| !records.is_empty()) else {
            return Ok(Vec::new());
        };
        reader.charge(size_of::<Bytes>())?;
        Ok(vec![records])
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.records(self);
    }
}
