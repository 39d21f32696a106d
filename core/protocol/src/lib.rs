//! Internal to Millrace: Kafka's messages and record batches.

pub mod batch;
mod crc;
mod error_code;
mod ids;

pub use crc::{Crc32c, crc32c};
pub use error_code::ErrorCode;
pub use ids::{LeaderEpoch, Offset, TopicId};
