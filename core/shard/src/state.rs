//! What a shard derives from a log's batches.

use std::ops::Range;

use millrace_protocol::batch::{Aborted, BatchHeader, Marker};
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_replica::Ledger;
use millrace_storage::LogState;

/// What storage keeps with a log's checkpoint.
#[derive(Debug, Default)]
pub struct State {
    pub(crate) ledger: Ledger,
    /// At least this much is committed. It lets a restarted leader serve before its followers answer.
    pub(crate) watermark: Offset,
    /// A repair has rebuilt the log, and nobody has yet accepted what it may have lost.
    pub(crate) is_salvaged: bool,
}

impl LogState for State {
    fn apply(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Aborted> {
        self.ledger.apply(header, marker)
    }

    fn truncate(&mut self, end: Offset) {
        self.ledger.truncate(end);
        self.watermark = self.watermark.min(end);
    }

    fn needed_batches(&self) -> Vec<Offset> {
        self.ledger.batches().collect()
    }

    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.ledger.epochs.at(offset)
    }

    fn epoch_starts(&self, offsets: Range<Offset>) -> Vec<(LeaderEpoch, Offset)> {
        self.ledger.epochs.within(offsets)
    }

    fn note_salvage(&mut self) {
        self.is_salvaged = true;
    }

    fn encode(&self) -> Vec<u8> {
        let flags = [u8::from(self.is_salvaged)];
        [self.ledger.encode().as_slice(), &self.watermark.0.to_le_bytes(), &flags].concat()
    }

    fn decode(data: &[u8]) -> Option<Self> {
        let (ledger, rest) = Ledger::decode(data)?;
        let watermark = rest.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
        let is_salvaged = rest.get(size_of::<i64>()).is_some_and(|flags| flags & 1 != 0);
        Some(Self { ledger, watermark: Offset(watermark), is_salvaged })
    }
}
