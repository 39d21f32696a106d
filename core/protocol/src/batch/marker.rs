//! The control batch that ends a transaction in one partition.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::header::first_batch;
use super::{BatchBuilder, BatchHeader, Compression, HEADER_BYTES, next_record};
use crate::Offset;

/// The kinds of control record that are markers. Kafka's metadata log has others.
const ABORT: u8 = 0;
const COMMIT: u8 = 1;

/// The outcome of a producer's transaction, as a partition's log holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    /// Fences the coordinators before the one that decided.
    pub coordinator_epoch: i32,
    pub commits: bool,
}

impl Marker {
    /// A batch of one record at base offset 0, with Kafka's bytes.
    pub fn encode(&self, timestamp: i64) -> Bytes {
        // The key and the value each begin with a 16-bit version, which is 0.
        let key = [0, 0, 0, if self.commits { COMMIT } else { ABORT }];
        let mut value = [0; 6];
        value[2..].copy_from_slice(&self.coordinator_epoch.to_be_bytes());

        let mut builder = BatchBuilder::with_capacity(HEADER_BYTES + 17)
            .producer(self.producer_id, self.producer_epoch, -1)
            .transactional()
            .control();
        builder.push(timestamp, Some(&key), Some(&value), &[]);
        builder.finish()
    }

    /// The marker in the first batch of `batch`, if that is whole and still has its record. The
    /// CRC is left to [`super::verify`].
    #[inline]
    pub fn decode(batch: &[u8]) -> Option<Self> {
        if BatchHeader::view(batch)?.is_control() { Self::decode_control(batch) } else { None }
    }

    fn decode_control(batch: &[u8]) -> Option<Self> {
        let (header, batch) = first_batch(batch).ok()?;
        if !header.is_transactional()
            || header.record_count() != 1
            || header.compression() != Some(Compression::None)
        {
            return None;
        }
        let record = next_record(header, &mut &batch[HEADER_BYTES..])?;
        let commits = match after_version(record.key?)? {
            [0, ABORT] => false,
            [0, COMMIT] => true,
            _ => return None,
        };
        Some(Self {
            producer_id: header.producer_id(),
            producer_epoch: header.producer_epoch(),
            coordinator_epoch: i32::from_be_bytes(after_version(record.value?)?),
            commits,
        })
    }
}

/// The fields of version 0. As in Kafka, a later version may only add to them.
fn after_version<const BYTES: usize>(field: &[u8]) -> Option<[u8; BYTES]> {
    let (&version, rest) = field.split_first_chunk()?;
    rest.first_chunk().copied().filter(|_| i16::from_be_bytes(version) >= 0)
}

/// A transaction whose records a reader of committed data must skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer_id: i64,
    /// The offset of its first record in the partition.
    pub first: Offset,
    /// The offset of the marker that ended it.
    pub marker: Offset,
}
