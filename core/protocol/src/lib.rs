//! Internal to Millrace: Kafka's messages and record batches.
//!
//! Nothing here does I/O. Bytes from a peer get an error, never a panic, and no length that they
//! declare is allocated before it has been checked against a limit.

pub mod batch;
mod crc;
mod error_code;
mod frame;
mod ids;
pub mod messages;
#[cfg(test)]
mod tests;
pub mod wire;

pub use crc::{Crc32c, crc32c};
pub use error_code::ErrorCode;
pub use frame::{
    DecodedRequest, DecodedResponse, Request, RequestHeader, ResponseHeader, SIZE_BYTES,
    decode_request, decode_response, encode_request, encode_response, frame_size, split_frame,
    weigh_request,
};
pub use ids::{LeaderEpoch, Offset, TopicId};
pub use wire::{DecodeError, Output, with_slices};
