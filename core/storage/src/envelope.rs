//! The frame around each small stored value: kind, format version, length and checksum.

use std::path::Path;

use millrace_protocol::Crc32c;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::StorageError;

const FIRST_VERSION: u32 = 1;

/// A value that is stored in an envelope.
pub(crate) trait Stored {
    const MAGIC: [u8; 4];
    /// The highest version that can be read.
    const NEWEST: u32 = FIRST_VERSION;
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: U32,
    length: U32,
    checksum: U32,
}

impl Header {
    fn expected_checksum(&self, body: &[u8]) -> u32 {
        let mut crc = Crc32c::new();
        crc.update(&self.as_bytes()[..size_of::<Self>() - size_of::<U32>()]);
        crc.update(body);
        crc.finish()
    }
}

pub(crate) fn seal<T: Stored + Serialize>(value: &T) -> Vec<u8> {
    seal_as(value, FIRST_VERSION)
}

pub(crate) fn seal_as<T: Stored + Serialize>(value: &T, version: u32) -> Vec<u8> {
    let body = bincode::serde::encode_to_vec(value, bincode::config::standard())
        .expect("stored values are plain data");
    let length = u32::try_from(body.len()).expect("stored values are small");
    let mut header = Header {
        magic: T::MAGIC,
        version: version.into(),
        length: length.into(),
        checksum: 0.into(),
    };
    header.checksum = header.expected_checksum(&body).into();
    [header.as_bytes(), &body].concat()
}

/// `None` if `data` is empty, torn or damaged.
pub(crate) fn unseal<T: Stored + DeserializeOwned>(
    data: &[u8],
    path: &Path,
) -> Result<Option<T>, StorageError> {
    Ok(unseal_first(data, path)?.map(|(value, _)| value))
}

/// Also gives what follows the value within the envelope.
pub(crate) fn unseal_first<'a, T: Stored + DeserializeOwned>(
    data: &'a [u8],
    path: &Path,
) -> Result<Option<(T, &'a [u8])>, StorageError> {
    let Ok((header, rest)) = Header::ref_from_prefix(data) else { return Ok(None) };
    let Some(body) = rest.get(..header.length.get() as usize) else { return Ok(None) };
    if header.magic != T::MAGIC || header.checksum != header.expected_checksum(body) {
        return Ok(None);
    }
    if header.version > T::NEWEST {
        return Err(StorageError::NewerFormat { path: path.into(), version: header.version.get() });
    }
    Ok(decode(body))
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Option<(T, &[u8])> {
    let decoded = bincode::serde::decode_from_slice(body, bincode::config::standard());
    decoded.ok().map(|(value, used)| (value, &body[used..]))
}
