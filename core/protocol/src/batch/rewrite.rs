//! What compaction does to batches. Offsets stay consecutive: those of removed batches go to the
//! batch before them, or to a blank one.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::header::{CODEC_MASK, PREFIX_BYTES, first_batch, write_crc};
use super::visit::visit_encoded;
use super::{BatchBuilder, BatchError, BatchHeader, HEADER_BYTES, Marker, Record, record};
use crate::{LeaderEpoch, Offset};

/// The most offsets that one batch can span.
pub const MAX_SPAN: i64 = i32::MAX as i64;
/// Kafka's attribute for a base timestamp that says when compaction may remove the batch.
const DELETE_HORIZON: u16 = 0x40;

/// The batch with only the records that `keep` wants, in the same codec and over the same offsets.
/// `None` if it wants them all.
pub fn retain(
    batch: &[u8],
    max_inflated_bytes: usize,
    mut keep: impl FnMut(&Record<'_>) -> bool,
) -> Result<Option<Vec<u8>>, BatchError> {
    let mut header = *first_batch(batch)?.0;
    let (mut kept, mut count, mut latest) = (Vec::new(), 0, None);
    visit_encoded(batch, max_inflated_bytes, |record, encoded| {
        if keep(&record) {
            kept.extend_from_slice(encoded);
            count += 1;
            latest = latest.max(Some(record.timestamp));
        }
    })?;
    if count == header.record_count() {
        return Ok(None);
    }

    let Some(latest) = latest else { return Ok(Some(header.emptied())) };
    let mut rewritten = vec![0; HEADER_BYTES];
    let compressed = header.known_compression()?.compress(&kept, &mut rewritten);
    compressed.expect("compressing a batch into memory cannot fail");
    header.max_timestamp.set(latest);
    header.record_count.set(count);
    Ok(Some(seal(header, rewritten)))
}

/// Puts the header in the room that `batch` has for it.
fn seal(mut header: BatchHeader, mut batch: Vec<u8>) -> Vec<u8> {
    header.length.set((batch.len() - PREFIX_BYTES) as i32);
    batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    write_crc(&mut batch);
    batch
}

impl BatchHeader {
    /// The batch without its records. It still names its producer and is part of its transaction.
    pub fn emptied(mut self) -> Vec<u8> {
        self.attributes.set(self.attributes.get() & !CODEC_MASK);
        self.record_count.set(0);
        seal(self, vec![0; HEADER_BYTES])
    }

    /// The time, in milliseconds, that compaction has given the batch for its removal.
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes.get() & DELETE_HORIZON != 0).then(|| self.base_timestamp.get())
    }
}

impl Marker {
    /// A marker's batch with another delete horizon, or with none. Its record reads the same.
    /// `None` unless the batch is a marker.
    pub fn with_horizon(batch: &[u8], horizon: Option<i64>) -> Option<Vec<u8>> {
        Self::decode(batch)?;
        let (&(mut header), batch) = first_batch(batch).ok()?;
        let old = record::split_off(&mut &batch[HEADER_BYTES..])?;
        let timestamp = header.base_timestamp.get();
        let timestamp = timestamp.wrapping_add(record::parse(old)?.timestamp_delta);
        let base = horizon.unwrap_or(timestamp);
        let flag = if horizon.is_some() { DELETE_HORIZON } else { 0 };
        header.base_timestamp.set(base);
        header.attributes.set(header.attributes.get() & !DELETE_HORIZON | flag);

        // A record begins with a byte of attributes, and then its distance from the base timestamp.
        let (&attributes, old) = old.split_first()?;
        let mut new = vec![attributes];
        put_varint(&mut new, timestamp.wrapping_sub(base));
        new.extend_from_slice(&old[old.iter().position(|byte| *byte < 0x80)? + 1..]);
        let mut rewritten = vec![0; HEADER_BYTES];
        put_varint(&mut rewritten, new.len() as i64);
        rewritten.extend(new);
        Some(seal(header, rewritten))
    }
}

fn put_varint(buffer: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        buffer.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    buffer.push(rest as u8);
}

/// A batch with no records that stands for `offsets`.
pub fn blank(offsets: Range<Offset>, epoch: LeaderEpoch) -> Vec<u8> {
    let mut batch = Vec::from(BatchBuilder::with_capacity(HEADER_BYTES).finish());
    let header = BatchHeader::view_mut(&mut batch);
    header.base_offset.set(offsets.start.0);
    header.leader_epoch.set(epoch.0);
    stretch(&mut batch, offsets.end);
    batch
}

/// Makes a batch span the offsets up to `next`. It loses its producer, whose sequence numbers
/// would be read from the span, so it must not be part of a transaction.
///
/// # Panics
/// If that is more than [`MAX_SPAN`].
pub fn stretch(batch: &mut [u8], next: Offset) {
    let header = BatchHeader::view_mut(batch);
    let span = i32::try_from(next.0 - header.base_offset().0).expect("the span fits a batch");
    header.last_offset_delta.set(span - 1);
    header.producer_id.set(-1);
    header.producer_epoch.set(-1);
    header.base_sequence.set(-1);
    write_crc(batch);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{Compression, verify, visit};

    #[test]
    fn a_marker_reads_the_same_with_any_horizon() {
        let marker =
            Marker { producer_id: 7, producer_epoch: 1, coordinator_epoch: 4, commits: true };
        let original = marker.encode(1000);
        let mut batch = original.to_vec();
        for horizon in [Some(86_401_000), Some(1000), Some(i64::MAX), Some(i64::MIN), None] {
            batch = Marker::with_horizon(&batch, horizon).unwrap();
            assert_eq!(verify(&batch).unwrap().delete_horizon(), horizon);
            assert_eq!(Marker::decode(&batch), Some(marker));
            visit(&batch, 0, |record| assert_eq!(record.timestamp, 1000)).unwrap();
        }
        assert_eq!(batch, original);
        assert_eq!(Marker::with_horizon(&original[..70], None), None);
    }

    #[test]
    fn an_emptied_batch_stays_in_its_transaction_and_a_blank_is_in_none() {
        let builder = BatchBuilder::new().producer(7, 1, 10).transactional();
        let mut builder = builder.compression(Compression::Gzip);
        builder.push(100, Some(b"k"), Some(b"v"), &[]);
        let emptied = verify(&builder.finish()).unwrap().emptied();
        let header = verify(&emptied).unwrap();
        assert!(header.is_transactional() && header.compression() == Some(Compression::None));
        assert_eq!((header.producer_id(), header.last_sequence()), (7, 10));

        let blank = blank(Offset(0)..Offset(1), LeaderEpoch(0));
        assert_eq!(verify(&blank).unwrap().attributes.get(), 0);
    }
}
