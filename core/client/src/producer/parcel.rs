//! A sealed batch, which can be numbered anew or split.

use std::ops::Range;

use bytes::Bytes;
use millrace_protocol::batch::{self, BatchBuilder, Compression};
use tokio::time::Instant;

/// How a broker tells a batch from a retry of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Numbering {
    pub producer_id: i64,
    pub epoch: i16,
    pub sequence: i32,
}

impl Numbering {
    pub(super) const NONE: Self = Self { producer_id: -1, epoch: -1, sequence: -1 };
}

#[derive(Debug)]
enum Contents {
    Building(BatchBuilder),
    Built(Bytes),
}

#[derive(Debug)]
pub(super) struct Parcel {
    /// The draft that it came from, and which of that draft's records it holds.
    pub serial: u64,
    pub records: Range<u32>,
    pub deadline: Instant,
    contents: Contents,
}

impl Parcel {
    pub(super) fn new(serial: u64, first: u32, deadline: Instant, builder: BatchBuilder) -> Self {
        let records = first..first + builder.record_count() as u32;
        Self { serial, records, deadline, contents: Contents::Building(builder) }
    }

    pub(super) fn size(&self) -> usize {
        match &self.contents {
            Contents::Building(builder) => builder.size(),
            Contents::Built(bytes) => bytes.len(),
        }
    }

    /// The batch in wire format. A retry under the same numbering sends the very same bytes.
    pub(super) fn encode(
        &mut self,
        numbering: Numbering,
        compression: Compression,
        is_transactional: bool,
    ) -> Bytes {
        let Numbering { producer_id, epoch, sequence } = numbering;
        let bytes = match std::mem::replace(&mut self.contents, Contents::Built(Bytes::new())) {
            Contents::Building(builder) => {
                let builder = if is_transactional { builder.transactional() } else { builder };
                builder.producer(producer_id, epoch, sequence).compression(compression).finish()
            }
            Contents::Built(bytes) => batch::renumber(bytes, producer_id, epoch, sequence),
        };
        self.contents = Contents::Built(bytes.clone());
        bytes
    }

    /// Two parcels with half the records each, unless there is one record or it was never encoded.
    pub(super) fn halves(&self) -> Option<[Self; 2]> {
        let (Contents::Built(bytes), half @ 1..) = (&self.contents, self.records.len() / 2) else {
            return None;
        };
        let (mut builders, mut seen) = ([BatchBuilder::new(), BatchBuilder::new()], 0);
        let copy = |record: batch::Record<'_>| {
            let headers = record.headers.map(|(key, value)| {
                (str::from_utf8(key).expect("this producer wrote the key from a string"), value)
            });
            let headers: Vec<_> = headers.collect();
            let builder = &mut builders[usize::from(seen >= half)];
            builder.push(record.timestamp, record.key, record.value, &headers);
            seen += 1;
        };
        batch::visit(bytes, usize::MAX, copy).expect("this producer built the batch");
        let [front, back] = builders;
        let part = |first, builder| Self::new(self.serial, first, self.deadline, builder);
        Some([part(self.records.start, front), part(self.records.start + half as u32, back)])
    }
}
