//! A segment's sparse index, by offset and by time.

use millrace_protocol::Offset;
use serde::{Deserialize, Serialize};

/// An index that passes this many entries doubles its spacing, so that it is always small enough
/// to keep in memory and to write whole with each checkpoint.
const MAX_ENTRIES: usize = 1024;
const FIRST_SPACING: u64 = 16 << 10;

/// The start of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub offset: Offset,
    pub byte: u64,
    /// The greatest timestamp in the segment before this batch. It only rises, unlike timestamps.
    pub time_before: i64,
}

/// Where some of a segment's batches start. The first batch is always among them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    entries: Vec<Entry>,
    spacing: u64,
}

impl Default for Index {
    fn default() -> Self {
        Self { entries: Vec::new(), spacing: FIRST_SPACING }
    }
}

impl Index {
    /// Offers the segment's next batch.
    pub fn note(&mut self, offset: Offset, byte: u64, time_before: i64) {
        if self.entries.last().is_some_and(|last| byte < last.byte + self.spacing) {
            return;
        }
        while self.entries.len() >= MAX_ENTRIES {
            self.spacing *= 2;
            self.entries.dedup_by(|next, kept| next.byte < kept.byte + self.spacing);
        }
        self.entries.push(Entry { offset, byte, time_before });
    }

    /// The position of a batch at or before the one that holds `offset`.
    pub fn byte_before(&self, offset: Offset) -> Option<u64> {
        self.entries_from(offset).first().map(|entry| entry.byte)
    }

    /// The last entry at or before `offset`, and all after it.
    pub(crate) fn entries_from(&self, offset: Offset) -> &[Entry] {
        let after = self.entries.partition_point(|entry| entry.offset <= offset);
        &self.entries[after.saturating_sub(1)..]
    }

    /// An offset before which every record of the segment is older than `timestamp`.
    pub fn offset_before_time(&self, timestamp: i64) -> Option<Offset> {
        let after = self.entries.partition_point(|entry| entry.time_before < timestamp);
        self.entries.get(after.saturating_sub(1)).map(|entry| entry.offset)
    }

    /// Forgets the entries at and after `byte`.
    pub(crate) fn truncate(&mut self, byte: u64) {
        self.entries.retain(|entry| entry.byte < byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_segment_keeps_a_small_even_index() {
        let mut index = Index::default();
        for batch in 0..(1 << 20) {
            index.note(Offset(batch * 10), batch as u64 * 1000, batch - 1);
        }
        assert!((MAX_ENTRIES / 4..=MAX_ENTRIES).contains(&index.entries.len()));
        for batch in (0..(1 << 20)).step_by(997) {
            let gap = batch as u64 * 1000 - index.byte_before(Offset(batch * 10 + 5)).unwrap();
            assert!(gap < 2 * index.spacing, "batch {batch} is {gap} bytes from its entry");
            let entry = index.entries_from(Offset(batch * 10))[0];
            assert_eq!(index.offset_before_time(batch), Some(entry.offset));
        }
    }
}
