//! Whole requests and responses: a size, a header and a message.
//!
//! Encoding writes the size. Decoding takes what follows the size, and ignores any bytes after the
//! message, as Kafka does and some clients need.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytes::{Buf, Bytes, BytesMut};

use crate::messages::ApiVersionsRequest;
use crate::wire::{Field, Reader, Writer};
use crate::{DecodeError, ErrorCode, Output};

/// The bytes of the size that precedes every frame, and which it does not count.
pub const SIZE_BYTES: usize = 4;

/// A request message, and through it an API.
pub trait Request: Field + Debug + Default {
    /// Kafka's name for the API.
    const NAME: &'static str;
    const KEY: i16;
    const VERSIONS: RangeInclusive<i16>;
    /// From this version on, lengths are varints and structs end in tagged fields.
    const FIRST_FLEXIBLE_VERSION: i16;
    type Response: Field + Debug + Default;
}

/// The start of a request's header, which is the same for every API and version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: i16,
    pub api_version: i16,
    pub correlation_id: i32,
}

impl RequestHeader {
    /// Reads the header of a frame without its size, to learn which request to decode.
    pub fn peek(frame: &[u8]) -> Result<Self, DecodeError> {
        let mut bytes = frame.get(..8).ok_or(DecodeError::Truncated)?;
        let (api_key, api_version) = (bytes.get_i16(), bytes.get_i16());
        Ok(Self { api_key, api_version, correlation_id: bytes.get_i32() })
    }
}

/// A response's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResponseHeader {
    pub correlation_id: i32,
}

impl ResponseHeader {
    /// Reads the header of a frame without its size, to learn which request it answers.
    pub fn peek(mut frame: &[u8]) -> Result<Self, DecodeError> {
        Ok(Self { correlation_id: frame.try_get_i32().map_err(|_| DecodeError::Truncated)? })
    }
}

/// The result of [`decode_request`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodedRequest<R> {
    pub header: RequestHeader,
    pub client_id: Option<String>,
    pub body: R,
    /// What decoding allocated. Record data is not counted: it stays in the frame's buffer.
    pub heap_bytes: usize,
}

/// The result of [`decode_response`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodedResponse<R> {
    pub header: ResponseHeader,
    pub body: R,
    /// What decoding allocated. Record data is not counted: it stays in the frame's buffer.
    pub heap_bytes: usize,
}

/// Checks the size that precedes a frame, before room is made for the frame.
pub fn frame_size(prefix: [u8; SIZE_BYTES], limit_bytes: usize) -> Result<usize, DecodeError> {
    let size = i32::from_be_bytes(prefix);
    let bytes = usize::try_from(size).ok().filter(|&bytes| bytes <= limit_bytes);
    bytes.ok_or(DecodeError::FrameSize { size, limit_bytes })
}

/// Takes the first frame, without its size, off `received` if all of it has arrived.
pub fn split_frame(
    received: &mut BytesMut,
    limit_bytes: usize,
) -> Result<Option<Bytes>, DecodeError> {
    let Some((&prefix, rest)) = received.split_first_chunk() else { return Ok(None) };
    let size = frame_size(prefix, limit_bytes)?;
    if rest.len() < size {
        return Ok(None);
    }
    received.advance(SIZE_BYTES);
    Ok(Some(received.split_to(size).freeze()))
}

/// Appends a request's frame to `output`. Fields that `version` lacks are left out.
///
/// # Panics
/// If the frame is 2 GiB or more.
pub fn encode_request<R: Request>(
    output: &mut Output,
    version: i16,
    correlation_id: i32,
    client_id: Option<&str>,
    request: &R,
) {
    Writer::frame(output, |writer| {
        R::KEY.write(writer);
        version.write(writer);
        correlation_id.write(writer);
        // The client id keeps the classic encoding in flexible versions too.
        writer.string(client_id);
        writer.set_version(version, is_flexible::<R>(version));
        if writer.is_flexible() {
            writer.start_tagged_fields();
        }
        request.write(writer);
    });
}

/// Appends the frame of a response to an `R` to `output`. Fields that `version` lacks are left out.
///
/// # Panics
/// If the frame is 2 GiB or more.
pub fn encode_response<R: Request>(
    output: &mut Output,
    version: i16,
    correlation_id: i32,
    response: &R::Response,
) {
    Writer::frame(output, |writer| {
        correlation_id.write(writer);
        writer.set_version(version, is_flexible::<R>(version));
        if writer.is_flexible() && !is_api_versions::<R>() {
            writer.start_tagged_fields();
        }
        response.write(writer);
    });
}

/// Decodes a frame without its size. Only the request's record data keeps a reference to it.
pub fn decode_request<R: Request>(
    frame: Bytes,
    max_heap_bytes: usize,
) -> Result<DecodedRequest<R>, DecodeError> {
    weigh_request(&frame, max_heap_bytes, 0)
}

/// Like [`decode_request`], for a server: four bytes that name a partition earn a whole row of a
/// response. So each element of an array counts for `entry_bytes` more, and for a quarter of the
/// name before the array, which is hashed or copied for each.
pub fn weigh_request<R: Request>(
    frame: &Bytes,
    max_heap_bytes: usize,
    entry_bytes: usize,
) -> Result<DecodedRequest<R>, DecodeError> {
    let reader = &mut Reader::new(frame, max_heap_bytes).weighing_entries(entry_bytes);
    let header = RequestHeader {
        api_key: Field::read(reader)?,
        api_version: Field::read(reader)?,
        correlation_id: Field::read(reader)?,
    };
    if header.api_key != R::KEY {
        return Err(DecodeError::WrongKey { found: header.api_key, expected: R::KEY });
    }
    check_version::<R>(header.api_version)?;
    let client_id = Field::read(reader)?;
    reader.set_version(header.api_version, is_flexible::<R>(header.api_version));
    reader.tagged_fields(|_, _| Ok(()))?;
    let body = R::read(reader)?;
    Ok(DecodedRequest { header, client_id, body, heap_bytes: reader.heap_bytes() })
}

/// Decodes the frame, without its size, that answers an `R` sent at `version`.
pub fn decode_response<R: Request>(
    frame: Bytes,
    version: i16,
    max_heap_bytes: usize,
) -> Result<DecodedResponse<R::Response>, DecodeError> {
    check_version::<R>(version)?;
    let reader = &mut Reader::new(&frame, max_heap_bytes);
    let header = ResponseHeader { correlation_id: Field::read(reader)? };
    reader.set_version(version, is_flexible::<R>(version));
    if !is_api_versions::<R>() {
        reader.tagged_fields(|_, _| Ok(()))?;
    } else if reader.rest().starts_with(&ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes()) {
        reader.set_version(0, false);
    }
    let body = R::Response::read(reader)?;
    Ok(DecodedResponse { header, body, heap_bytes: reader.heap_bytes() })
}

fn check_version<R: Request>(version: i16) -> Result<(), DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion { key: R::KEY, version });
    }
    Ok(())
}

fn is_flexible<R: Request>(version: i16) -> bool {
    version >= R::FIRST_FLEXIBLE_VERSION
}

/// A broker answers a version of ApiVersions that it does not know at version 0. So that the client
/// finds the error code either way, this response's header never has tagged fields.
fn is_api_versions<R: Request>() -> bool {
    R::KEY == ApiVersionsRequest::KEY
}
