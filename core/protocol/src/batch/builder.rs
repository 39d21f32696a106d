//! Building a batch as a producer does.

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::header::{CONTROL, MAGIC, PREFIX_BYTES, TRANSACTIONAL, write_crc};
use super::{BatchHeader, Compression, HEADER_BYTES};

/// Collects records into one batch with base offset 0 and create-time timestamps.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    compression: Compression,
    /// Starts with room for the header, so that an uncompressed batch is finished in place.
    buffer: Vec<u8>,
}

impl BatchBuilder {
    /// An empty, uncompressed batch with no producer id.
    pub fn new() -> Self {
        Self::with_capacity(256)
    }

    /// Like [`Self::new`], with room for an uncompressed batch of `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        let header = BatchHeader {
            base_offset: 0.into(),
            length: 0.into(),
            leader_epoch: (-1).into(),
            magic: MAGIC,
            crc: 0.into(),
            attributes: 0.into(),
            last_offset_delta: (-1).into(),
            base_timestamp: (-1).into(),
            max_timestamp: (-1).into(),
            producer_id: (-1).into(),
            producer_epoch: (-1).into(),
            base_sequence: (-1).into(),
            record_count: 0.into(),
        };
        let mut buffer = Vec::with_capacity(bytes);
        buffer.resize(HEADER_BYTES, 0);
        Self { header, compression: Compression::None, buffer }
    }

    /// Makes the batch an idempotent producer's.
    #[must_use]
    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        self.header.producer_id.set(id);
        self.header.producer_epoch.set(epoch);
        self.header.base_sequence.set(base_sequence);
        self
    }

    /// Makes the batch part of its producer's transaction.
    #[must_use]
    pub fn transactional(mut self) -> Self {
        self.header.attributes |= TRANSACTIONAL;
        self
    }

    #[must_use]
    pub(super) fn control(mut self) -> Self {
        self.header.attributes |= CONTROL;
        self
    }

    /// Chooses the codec that [`Self::finish`] applies.
    #[must_use]
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// How many records have been pushed.
    pub fn record_count(&self) -> i32 {
        self.header.record_count()
    }

    /// The batch's bytes so far, before compression.
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    /// Adds a record, with its timestamp in milliseconds.
    pub fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, Option<&[u8]>)],
    ) {
        let index = self.record_count();
        if index == 0 {
            self.header.base_timestamp.set(timestamp);
        }
        self.header.max_timestamp.set(self.header.max_timestamp().max(timestamp));
        self.header.last_offset_delta.set(index);
        self.header.record_count.set(index + 1);

        let timestamp_delta = timestamp.wrapping_sub(self.header.base_timestamp.get());
        let header_fields = headers.iter().flat_map(|&(key, value)| [Some(key.as_bytes()), value]);
        let length = 1
            + varint_bytes(timestamp_delta)
            + varint_bytes(index.into())
            + field_bytes(key)
            + field_bytes(value)
            + varint_bytes(headers.len() as i64)
            + header_fields.clone().map(field_bytes).sum::<usize>();

        self.buffer.reserve(varint_bytes(length as i64) + length);
        self.put_varint(length as i64);
        self.buffer.push(0);
        self.put_varint(timestamp_delta);
        self.put_varint(index.into());
        self.put_field(key);
        self.put_field(value);
        self.put_varint(headers.len() as i64);
        header_fields.for_each(|field| self.put_field(field));
    }

    /// The batch in wire format, as the only reference to its buffer.
    ///
    /// # Panics
    /// If it is 2 GiB or more, which the format cannot express.
    pub fn finish(self) -> Bytes {
        let Self { mut header, compression, mut buffer } = self;
        if compression != Compression::None {
            let plain = std::mem::replace(&mut buffer, vec![0; HEADER_BYTES]);
            buffer.reserve(plain.len() / 2);
            compression
                .compress(&plain[HEADER_BYTES..], &mut buffer)
                .expect("compressing a batch into memory cannot fail");
        }
        let length = i32::try_from(buffer.len() - PREFIX_BYTES).expect("a batch is under 2 GiB");
        header.length.set(length);
        header.attributes |= compression as u16;
        buffer[..HEADER_BYTES].copy_from_slice(header.as_bytes());
        write_crc(&mut buffer);
        buffer.into()
    }

    fn put_varint(&mut self, value: i64) {
        let mut rest = zigzag(value);
        while rest >= 0x80 {
            self.buffer.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.buffer.push(rest as u8);
    }

    fn put_field(&mut self, field: Option<&[u8]>) {
        self.put_varint(field.map_or(-1, |bytes| bytes.len() as i64));
        self.buffer.extend_from_slice(field.unwrap_or_default());
    }
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

/// A finished batch under another producer id, epoch or sequence. It is copied only if they differ.
///
/// # Panics
/// If the batch is not whole.
pub fn renumber(batch: Bytes, id: i64, epoch: i16, base_sequence: i32) -> Bytes {
    let numbers = |it: &BatchHeader| (it.producer_id(), it.producer_epoch(), it.base_sequence());
    if BatchHeader::view(&batch).map(numbers) == Some((id, epoch, base_sequence)) {
        return batch;
    }
    let mut batch = Vec::from(batch);
    let header = BatchHeader::view_mut(&mut batch);
    header.producer_id.set(id);
    header.producer_epoch.set(epoch);
    header.base_sequence.set(base_sequence);
    write_crc(&mut batch);
    batch.into()
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn varint_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn field_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint_bytes(bytes.len() as i64) + bytes.len())
}
