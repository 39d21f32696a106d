//! Kafka's consumer protocol: what members say to each other through their coordinator.
//!
//! Later versions only append fields, for cooperative rebalancing and racks. So version 0 is
//! written, and any is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use millrace_protocol::wire::{Encoding, Field, decode_versioned, encode_versioned, structs};

use crate::{Error, ErrorKind, Result, TopicPartition};

pub(crate) const PROTOCOL_TYPE: &str = "consumer";
const MAX_DECODED_BYTES: usize = 64 << 20;

structs! {
    struct Subscription {
        topics: Vec<String> [0..],
        user_data: Option<Bytes> [0..] = Some(Bytes::new()),
    }

    struct Assignment {
        topics: Vec<AssignedTopic> [0..],
        user_data: Option<Bytes> [0..] = Some(Bytes::new()),
    }

    struct AssignedTopic {
        name: String [0..],
        partitions: Vec<i32> [0..],
    }
}

pub(super) fn encode_subscription(topics: &BTreeSet<String>) -> Bytes {
    let topics = topics.iter().cloned().collect();
    encode_versioned(&Subscription { topics, ..Subscription::default() }, 0, Encoding::Classic)
}

pub(super) fn decode_subscription(bytes: &Bytes) -> Result<BTreeSet<String>> {
    Ok(decode::<Subscription>(bytes, "subscription")?.topics.into_iter().collect())
}

/// `partitions` must be in order.
pub(super) fn encode_assignment(partitions: &[TopicPartition]) -> Bytes {
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|run| AssignedTopic {
        name: run[0].topic.to_string(),
        partitions: run.iter().map(|partition| partition.partition).collect(),
    });
    let assignment = Assignment { topics: topics.collect(), ..Assignment::default() };
    encode_versioned(&assignment, 0, Encoding::Classic)
}

/// The partitions, in order. A member that its leader left out gets no bytes at all.
pub(crate) fn decode_assignment(bytes: &Bytes) -> Result<Vec<TopicPartition>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let mut partitions = BTreeSet::new();
    for topic in decode::<Assignment>(bytes, "assignment")?.topics {
        let name = Arc::<str>::from(topic.name);
        partitions.extend(topic.partitions.iter().map(|&id| TopicPartition::new(name.clone(), id)));
    }
    Ok(partitions.into_iter().collect())
}

fn decode<T: Field>(bytes: &Bytes, what: &str) -> Result<T> {
    decode_versioned(bytes, Encoding::Classic, MAX_DECODED_BYTES).map_err(|error| {
        Error::new(ErrorKind::Protocol, format!("a member's {what} cannot be read: {error}"))
    })
}
