//! Internal to Millrace: Kafka's messages and record batches.

mod ids;

pub use ids::{LeaderEpoch, Offset, TopicId};
