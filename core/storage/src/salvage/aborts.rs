//! The aborted transactions of a repaired log. What can be read of the old list is believed, since
//! the segments may have lost markers. The rest follows from the segments.

use std::collections::BTreeMap;
use std::ops::Range;

use millrace_protocol::Offset;
use millrace_protocol::batch::{Aborted, BatchHeader, Marker, Stamp};

use super::epochs::Epochs;
use crate::StorageError;
use crate::aborts::{List, Spilled};
use crate::contents::Contents;
use crate::inspect::{Shadow, at_once};
use crate::layout::LogDirectory;

#[derive(Debug, Default)]
pub(super) struct Rebuild {
    /// By marker.
    known: Vec<Aborted>,
    unreadable: Vec<Spilled>,
    /// The old list tells nothing of markers from here on.
    known_end: Offset,
    /// The first batch of each transaction that is open in the batches so far.
    open: BTreeMap<i64, BatchHeader>,
    pub list: List,
}

impl Rebuild {
    pub(super) fn of(
        shadow: &Shadow,
        directory: &LogDirectory,
        old: &Contents,
    ) -> Result<Self, StorageError> {
        let mut rebuild = Self { known_end: old.active.next, ..Self::default() };
        for file in &old.aborts.files {
            match at_once(file.read(shadow, directory)) {
                Ok(list) => rebuild.known.extend(list),
                Err(error) if error.is_damage() => rebuild.unreadable.push(*file),
                Err(error) => return Err(error),
            }
        }
        rebuild.known.extend(&old.aborts.recent);
        Ok(rebuild)
    }

    fn known_from(&self, offset: Offset) -> &[Aborted] {
        &self.known[self.known.partition_point(|aborted| aborted.marker < offset)..]
    }

    /// Takes the next batch of the repaired log, and what the log's state made of it.
    pub(super) fn push(
        &mut self,
        header: &BatchHeader,
        marker: Option<Marker>,
        by_state: Option<Aborted>,
    ) {
        let (producer_id, offset) = (header.producer_id(), header.base_offset());
        if !header.is_control() {
            if producer_id >= 0 && header.is_transactional() && header.record_count() > 0 {
                self.open.entry(producer_id).or_insert(*header);
            }
            return;
        }
        let first = self.open.remove(&producer_id).map(|first| first.base_offset());
        if marker.is_none_or(|marker| marker.commits) {
            return;
        }
        let aborted = if offset >= self.known_end {
            by_state
        } else if self.unreadable.iter().any(|file| (file.first..=file.last).contains(&offset)) {
            first.map(|first| Aborted { producer_id, first, marker: offset })
        } else {
            self.known_from(offset).first().copied().filter(|known| known.marker == offset)
        };
        self.list.recent.extend(aborted);
    }

    /// The first abort marker among `lost` whose transaction still has records, as it is to be
    /// stored. Without it a consumer would drop the producer's later records too.
    pub(super) fn lost_marker(
        &self,
        lost: &Range<Offset>,
        epochs: &Epochs,
    ) -> Option<(Offset, Vec<u8>)> {
        let mut within = self.known_from(lost.start).iter().take_while(|it| it.marker < lost.end);
        let (offset, first) =
            within.find_map(|it| Some((it.marker, self.open.get(&it.producer_id)?)))?;
        let marker = Marker {
            producer_id: first.producer_id(),
            producer_epoch: first.producer_epoch(),
            coordinator_epoch: -1,
            commits: false,
        };
        let (leader_epoch, max_timestamp) = (epochs.at(offset), first.max_timestamp());
        let mut batch = marker.encode(max_timestamp).to_vec();
        Stamp { base_offset: offset, leader_epoch, max_timestamp, log_append_time: false }
            .apply(&mut batch);
        Some((offset, batch))
    }
}
