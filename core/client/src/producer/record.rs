//! A record on its way out.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use millrace_protocol::batch::BatchBuilder;

use crate::Header;

/// The most that a record's framing takes, and that of one header.
const FRAMING_BYTES: usize = 36;
const HEADER_FRAMING_BYTES: usize = 10;

/// A message to send.
#[derive(Clone, Debug)]
#[must_use]
pub struct Record {
    pub(super) topic: Arc<str>,
    pub(super) partition: Option<i32>,
    pub(super) key: Option<Bytes>,
    pub(super) value: Option<Bytes>,
    pub(super) headers: Vec<Header>,
    pub(super) timestamp_ms: Option<i64>,
}

impl Record {
    /// A record with no key. Cloning one `Arc<str>` for the topic saves an allocation each time.
    pub fn new(topic: impl Into<Arc<str>>, value: impl Into<Bytes>) -> Self {
        Self { value: Some(value.into()), ..Self::null(topic) }
    }

    /// A record with a key and no value, which deletes the key from a compacted topic.
    pub fn tombstone(topic: impl Into<Arc<str>>, key: impl Into<Bytes>) -> Self {
        Self::null(topic).key(key)
    }

    /// A record with neither key nor value.
    pub fn null(topic: impl Into<Arc<str>>) -> Self {
        let (partition, key, value, headers, timestamp_ms) = Default::default();
        Self { topic: topic.into(), partition, key, value, headers, timestamp_ms }
    }

    /// Records with one key go to one partition, and so keep their order.
    pub fn key(self, key: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Names the partition, in place of the partitioner.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, header: Header) -> Self {
        self.headers.push(header);
        self
    }

    /// Milliseconds since 1970. Default: the time of sending.
    pub fn timestamp_ms(self, timestamp_ms: i64) -> Self {
        Self { timestamp_ms: Some(timestamp_ms), ..self }
    }

    /// No less than it takes in a batch.
    pub(super) fn size_bound(&self) -> usize {
        let length = |field: Option<&Bytes>| field.map_or(0, Bytes::len);
        let headers = self.headers.iter();
        let headers = headers.map(|it| HEADER_FRAMING_BYTES + it.key().len() + length(it.value()));
        FRAMING_BYTES
            + length(self.key.as_ref())
            + length(self.value.as_ref())
            + headers.sum::<usize>()
    }

    pub(super) fn write(&self, batch: &mut BatchBuilder) {
        let timestamp = self.timestamp_ms.unwrap_or_else(|| {
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
        });
        let headers = self.headers.iter().map(|it| (it.key(), it.value().map(|value| &value[..])));
        let headers: Vec<_> = headers.collect();
        batch.push(timestamp, self.key.as_deref(), self.value.as_deref(), &headers);
    }
}
