//! Telling which batches of a response belong to aborted transactions.

use std::cmp::Reverse;

use millrace_protocol::batch::{BatchHeader, Marker};
use millrace_protocol::messages::fetch::AbortedTransaction;
use rustc_hash::FxHashSet;

#[derive(Debug, Default)]
pub(super) struct Aborts {
    /// Those whose first offset is still to come, the next one last.
    ahead: Vec<AbortedTransaction>,
    /// Producers that are between such an offset and its marker.
    within: FxHashSet<i64>,
}

impl Aborts {
    /// Brokers promise no order.
    pub(super) fn new(mut listed: Vec<AbortedTransaction>) -> Self {
        listed.sort_unstable_by_key(|aborted| Reverse(aborted.first_offset));
        Self { ahead: listed, within: FxHashSet::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.ahead[..])
    }

    /// It must be shown every batch, in order.
    #[inline]
    pub(super) fn covers(&mut self, header: &BatchHeader, batch: &[u8]) -> bool {
        if !header.is_transactional() {
            return false;
        }
        while let Some(begun) = self.ahead.pop_if(|it| it.first_offset < header.next_offset().0) {
            self.within.insert(begun.producer_id);
        }
        let is_covered = self.within.contains(&header.producer_id());
        if is_covered && Marker::decode(batch).is_some_and(|marker| !marker.commits) {
            self.within.remove(&header.producer_id());
        }
        is_covered
    }
}
