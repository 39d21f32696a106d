//! Choosing a record's partition.

use std::fmt;

use super::Record;
use crate::Header;
use crate::client::TopicView;

/// Chooses partitions. Closures of the same shape implement it.
///
/// It runs under the producer's lock, so it should be quick and must not call the producer. It may
/// be asked about a record again, if that had to wait.
///
/// ```
/// use millrace_client::{Placement, ProducerConfig};
///
/// // Urgent records have partition 0. The others are placed as usual.
/// let config = ProducerConfig::new().partitioner(|record: &Placement<'_>| {
///     record.headers.iter().any(|header| header.key() == "urgent").then_some(0)
/// });
/// ```
pub trait Partitioner: Send + Sync + 'static {
    /// A partition below `record.partitions`, or `None` for the default: by the murmur2 hash of the
    /// key, as Java's client does, and round-robin for records with no key.
    fn partition(&self, record: &Placement<'_>) -> Option<i32>;
}

impl<F: Fn(&Placement<'_>) -> Option<i32> + Send + Sync + 'static> Partitioner for F {
    fn partition(&self, record: &Placement<'_>) -> Option<i32> {
        self(record)
    }
}

impl fmt::Debug for dyn Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Partitioner")
    }
}

/// What a [`Partitioner`] decides from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Placement<'a> {
    /// The record's topic.
    pub topic: &'a str,
    /// How many partitions the topic has.
    pub partitions: i32,
    /// The record's key.
    pub key: Option<&'a [u8]>,
    /// The record's value.
    pub value: Option<&'a [u8]>,
    /// The record's headers.
    pub headers: &'a [Header],
}

/// The partition, which may not exist. `turn` is where the topic's round-robin stands.
pub(super) fn choose(
    record: &Record,
    custom: Option<&dyn Partitioner>,
    view: &TopicView,
    turn: usize,
) -> i32 {
    let count = view.partitions.len();
    let chosen = record.partition.or_else(|| {
        custom?.partition(&Placement {
            topic: &record.topic,
            partitions: count as i32,
            key: record.key.as_deref(),
            value: record.value.as_deref(),
            headers: &record.headers,
        })
    });
    chosen.unwrap_or_else(|| match &record.key {
        Some(key) => ((murmur2(key) & 0x7fff_ffff) % count as u32) as i32,
        None => {
            let mut order = (turn..turn + count).map(|turn| turn % count);
            let led = order.find(|&index| view.partitions[index].leader.is_some());
            led.unwrap_or(turn % count) as i32
        }
    })
}

/// MurmurHash2, with the seed that Kafka's clients use.
fn murmur2(bytes: &[u8]) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let scramble = |word: u32, shift: u32| (word ^ word >> shift).wrapping_mul(MULTIPLIER);
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ bytes.len() as u32, |hash, &word| {
        hash.wrapping_mul(MULTIPLIER)
            ^ scramble(u32::from_le_bytes(word).wrapping_mul(MULTIPLIER), 24)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = scramble(hash, 13);
    hash ^ hash >> 15
}
