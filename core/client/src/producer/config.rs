//! A producer's settings.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::batch;

use super::Partitioner;
use crate::config::LONGEST;
use crate::{Error, ErrorKind};

/// Who must have a record before it counts as sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// Every in-sync replica. Only this survives a change of leader.
    #[default]
    All,
    /// The leader alone.
    Leader,
}

/// How batches are compressed. It parses from, and displays as, Kafka's name for the codec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// Small, and slow.
    Gzip,
    /// Fast.
    Snappy,
    /// Fast.
    Lz4,
    /// Small, and fairly fast.
    Zstd,
}

impl Compression {
    const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn codec(self) -> batch::Compression {
        match self {
            Self::None => batch::Compression::None,
            Self::Gzip => batch::Compression::Gzip,
            Self::Snappy => batch::Compression::Snappy,
            Self::Lz4 => batch::Compression::Lz4,
            Self::Zstd => batch::Compression::Zstd,
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.codec().fmt(f)
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|it| it.codec().name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            let known = Self::ALL.map(|it| it.codec().name()).join(", ");
            Error::new(ErrorKind::InvalidArgument, format!("{name:?} is not one of {known}"))
        })
    }
}

/// The settings of a [`Producer`](super::Producer) or a
/// [`TransactionalProducer`](super::TransactionalProducer).
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerConfig {
    pub(super) acks: Acks,
    pub(super) is_idempotent: bool,
    pub(super) compression: Compression,
    pub(super) linger: Duration,
    pub(super) batch_bytes: usize,
    pub(super) buffer_bytes: usize,
    pub(super) delivery_timeout: Option<Duration>,
    pub(super) transaction_timeout: Duration,
    pub(super) create_topics: bool,
    pub(super) partitioner: Option<Arc<dyn Partitioner>>,
}

impl ProducerConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            acks: Acks::All,
            is_idempotent: true,
            compression: Compression::None,
            linger: Duration::ZERO,
            batch_bytes: 512 << 10,
            buffer_bytes: 32 << 20,
            delivery_timeout: None,
            transaction_timeout: Duration::from_secs(60),
            create_topics: true,
            partitioner: None,
        }
    }

    /// Default: [`Acks::All`].
    pub fn acks(self, acks: Acks) -> Self {
        Self { acks, ..self }
    }

    /// Whether brokers can recognise a retry. Without that, a record may be written twice, and each
    /// partition has one batch on its way at a time. Default: `true`.
    pub fn idempotent(self, is_idempotent: bool) -> Self {
        Self { is_idempotent, ..self }
    }

    /// Default: [`Compression::None`].
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// How long a batch waits for more records even though its broker is idle. Default: zero.
    ///
    /// Records are batched without it, while an earlier request is on its way.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger: linger.min(LONGEST), ..self }
    }

    /// The size at which a batch is full, before compression. A larger record travels alone.
    /// Default: 512 KiB.
    pub fn batch_bytes(self, batch_bytes: usize) -> Self {
        Self { batch_bytes, ..self }
    }

    /// How many bytes of records may be unacknowledged before sending waits. A larger record waits
    /// until the buffer is empty. Default: 32 MiB.
    pub fn buffer_bytes(self, buffer_bytes: usize) -> Self {
        Self { buffer_bytes, ..self }
    }

    /// How long a record is retried. Default: the client's
    /// [retry timeout](crate::ClientConfig::retry_timeout).
    pub fn delivery_timeout(self, timeout: Duration) -> Self {
        Self { delivery_timeout: Some(timeout.min(LONGEST)), ..self }
    }

    /// How long a transaction may stay open, from its first write, before the broker aborts it.
    /// Readers of committed records may have to wait that long for a producer that has died.
    /// Default: 60 s.
    pub fn transaction_timeout(self, timeout: Duration) -> Self {
        Self { transaction_timeout: timeout.min(LONGEST), ..self }
    }

    /// Whether to ask the broker to create a topic that does not exist. Default: `true`.
    pub fn create_topics(self, create_topics: bool) -> Self {
        Self { create_topics, ..self }
    }

    /// Replaces the choice of partition for records that name none.
    pub fn partitioner(self, partitioner: impl Partitioner) -> Self {
        Self { partitioner: Some(Arc::new(partitioner)), ..self }
    }
}

impl Default for ProducerConfig {
    fn default() -> Self {
        Self::new()
    }
}
