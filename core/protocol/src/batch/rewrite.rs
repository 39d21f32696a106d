//! What compaction does to batches. Offsets stay consecutive: those of removed batches go to the
//! batch before them, or to a blank one.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::header::{CODEC_MASK, PREFIX_BYTES, first_batch, write_crc};
use super::visit::visit_encoded;
use super::{BatchBuilder, BatchError, BatchHeader, HEADER_BYTES, Record};
use crate::{LeaderEpoch, Offset};

/// The most offsets that one batch can span.
pub const MAX_SPAN: i64 = i32::MAX as i64;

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

    let mut rewritten = vec![0; HEADER_BYTES];
    match latest {
        Some(latest) => {
            header.max_timestamp.set(latest);
            let compressed = header.known_compression()?.compress(&kept, &mut rewritten);
            compressed.expect("compressing a batch into memory cannot fail");
        }
        None => header.attributes.set(header.attributes.get() & !CODEC_MASK),
    }
    header.record_count.set(count);
    header.length.set((rewritten.len() - PREFIX_BYTES) as i32);
    rewritten[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    write_crc(&mut rewritten);
    Ok(Some(rewritten))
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
/// would be read from the span.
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
