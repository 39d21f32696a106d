//! Deciding which records stay.

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchError, Record};

use super::keys::KeyTable;

/// Hashing a key and looking it up costs about as much as copying this many bytes.
const RECORD_EFFORT: usize = 64;

#[derive(Debug)]
pub(super) struct Sieve {
    keys: KeyTable,
    /// The log's start. What lies before it is deleted anyway.
    start: Offset,
    /// The keys from this offset up to `end` are learned. Records from `end` on all stay.
    pub from: Offset,
    pub end: Offset,
    purge_before: Offset,
    /// The offset after the last tombstone that was removed.
    pub purged: Offset,
    pub has_new_tombstones: bool,
    /// The work done since it was last taken, in bytes.
    pub effort: usize,
}

impl Sieve {
    pub(super) fn new(
        keys: KeyTable,
        start: Offset,
        dirty: std::ops::Range<Offset>,
        purge_before: Offset,
    ) -> Self {
        Self {
            keys,
            start,
            from: dirty.start,
            end: dirty.end,
            purge_before,
            purged: Offset(0),
            has_new_tombstones: false,
            effort: 0,
        }
    }

    fn count(&mut self, record: &Record<'_>) {
        let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        self.effort += RECORD_EFFORT + length(record.key) + length(record.value);
    }

    /// Takes in a batch's keys. The first that does not fit brings `end` forward.
    pub(super) fn learn(&mut self, batch: &[u8], inflated_bytes: usize) -> Result<(), BatchError> {
        batch::visit(batch, inflated_bytes, |record| {
            self.count(&record);
            if let Some(key) = record.key.filter(|_| (self.from..self.end).contains(&record.offset))
                && !self.keys.insert(key, record.offset)
            {
                self.end = record.offset;
            }
        })
    }

    fn keeps(&mut self, record: &Record<'_>) -> bool {
        self.count(record);
        let offset = record.offset;
        if offset >= self.end {
            return true;
        }
        // As in Kafka, a record from before the topic was compacted goes if it has no key.
        let Some(key) = record.key.filter(|_| offset >= self.start) else { return false };
        if self.keys.last_offset(key).is_some_and(|last| last > offset) {
            return false;
        }
        if record.value.is_none() && offset < self.purge_before {
            self.purged = self.purged.max(Offset(offset.0 + 1));
            return false;
        }
        self.has_new_tombstones |= record.value.is_none() && offset >= self.from;
        true
    }

    pub(super) fn changes(
        &mut self,
        batch: &[u8],
        inflated_bytes: usize,
    ) -> Result<bool, BatchError> {
        let mut changes = false;
        batch::visit(batch, inflated_bytes, |record| changes |= !self.keeps(&record))?;
        Ok(changes)
    }

    /// What is left of a batch, unless that is all of it.
    pub(super) fn sift(
        &mut self,
        batch: &[u8],
        inflated_bytes: usize,
    ) -> Result<Option<Vec<u8>>, BatchError> {
        batch::retain(batch, inflated_bytes, |record| self.keeps(record))
    }
}
