//! A record as the application gets it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use millrace_protocol::batch::{Headers, Record};

use crate::{Header, TopicPartition};

/// Bytes that many messages lie in, so that each costs one reference count and no allocation.
#[derive(Debug)]
pub(super) struct Source {
    pub partition: TopicPartition,
    pub bytes: Bytes,
}

/// A part of a [`Source`], which is always under 2 GiB.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    length: u32,
}

/// A record that was read.
///
/// It shares the buffer of the response that brought it, which may have megabytes. So do the
/// [`Bytes`] taken from it. Copy what is to be kept for long.
#[derive(Clone)]
pub struct Message {
    source: Arc<Source>,
    offset: i64,
    timestamp_ms: i64,
    key: Option<Span>,
    value: Option<Span>,
    encoded_headers: Span,
    headers: OnceLock<Box<[Header]>>,
}

impl Message {
    /// `record` must have been read from the bytes of `source`.
    #[inline]
    pub(super) fn new(source: &Arc<Source>, record: &Record<'_>) -> Self {
        let span = |part: &[u8]| Span {
            start: (part.as_ptr().addr() - source.bytes.as_ptr().addr()) as u32,
            length: part.len() as u32,
        };
        Self {
            source: source.clone(),
            offset: record.offset.0,
            timestamp_ms: record.timestamp,
            key: record.key.map(span),
            value: record.value.map(span),
            encoded_headers: span(record.headers.encoded()),
            headers: OnceLock::new(),
        }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        let spans = [self.key, self.value, Some(self.encoded_headers)];
        spans.into_iter().flatten().map(|span| span.length as usize).sum()
    }

    /// The topic's name.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.source.partition.topic
    }

    /// The partition's number.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.source.partition.partition
    }

    /// The topic and the partition together.
    #[inline]
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.source.partition
    }

    /// Its place in the partition. To commit it, commit one more than this.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since 1970, by the producer's clock or the broker's as the topic is set.
    #[inline]
    pub fn timestamp_ms(&self) -> i64 {
        self.timestamp_ms
    }

    /// `None` if it has no key, which differs from an empty one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.key.map(|span| self.part(span))
    }

    /// `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.value.map(|span| self.part(span))
    }

    /// The key as an owned value, without a copy.
    pub fn key_bytes(&self) -> Option<Bytes> {
        self.key().map(|key| self.source.bytes.slice_ref(key))
    }

    /// The value as an owned value, without a copy.
    pub fn value_bytes(&self) -> Option<Bytes> {
        self.value().map(|value| self.source.bytes.slice_ref(value))
    }

    /// The headers in their order. Bytes of a key that are not UTF-8 become U+FFFD.
    pub fn headers(&self) -> &[Header] {
        if self.encoded_headers.length == 0 {
            return &[];
        }
        self.headers.get_or_init(|| {
            let headers = Headers::from_encoded(self.part(self.encoded_headers));
            let owned = headers.map(|(key, value)| {
                let key = String::from_utf8_lossy(key).into_owned();
                match value {
                    Some(value) => Header::new(key, self.source.bytes.slice_ref(value)),
                    None => Header::null(key),
                }
            });
            owned.collect()
        })
    }

    #[inline]
    fn part(&self, span: Span) -> &[u8] {
        &self.source.bytes[span.start as usize..][..span.length as usize]
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset)
            .field("timestamp_ms", &self.timestamp_ms)
            .field("key", &self.key_bytes())
            .field("value", &self.value_bytes())
            .field("headers", &self.headers())
            .finish()
    }
}
