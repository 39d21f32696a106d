//! What clients have been told about a partition, and the checks that it stays true.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::{LeaderEpoch, Offset, batch};

use super::observer::topic;
use super::world::World;
use crate::partition::log_id;

/// Tells one batch from all others. It travels as the batch's timestamp.
pub(super) type Serial = i64;

/// Idempotent producers write the keys below this, and the others write this one.
pub(super) const KEYS: u8 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    serial: Serial,
    /// Its place in its batch.
    place: i64,
    pub key: u8,
    pub is_tombstone: bool,
}

/// A batch's records, as they would be if it lay at `base`.
pub(super) fn entries(base: Offset, bytes: &[u8]) -> Vec<(Offset, Entry)> {
    let (first, mut all) = (batch::verify(bytes).unwrap().base_offset(), Vec::new());
    batch::visit(bytes, usize::MAX, |record| {
        let (serial, place) = (record.timestamp, record.offset.0 - first.0);
        let (key, is_tombstone) = (record.key.unwrap()[0], record.value.is_none());
        all.push((Offset(base.0 + place), Entry { serial, place, key, is_tombstone }));
    })
    .unwrap();
    all
}

#[derive(Default)]
pub(super) struct History {
    pub committed: BTreeMap<Offset, Entry>,
    bases: BTreeMap<Serial, Offset>,
    /// A client was told that the records before this offset are deleted.
    pub deleted: Offset,
    /// The highest that each epoch's leader has shown.
    watermarks: BTreeMap<LeaderEpoch, Offset>,
    /// Batches that were sent once, and definitely failed.
    pub refused: BTreeSet<Serial>,
    pub serials: Serial,
}

impl History {
    /// Nothing below this may be lost.
    pub(super) fn end(&self) -> Offset {
        let known = self.committed.keys().next_back().map_or(0, |last| last.0 + 1);
        self.watermarks.values().fold(Offset(known), |a, b| a.max(*b))
    }

    /// The batch was acknowledged with acks=all, or shown to a consumer.
    pub(super) fn commit(&mut self, base: Offset, batch: &[u8]) {
        for (offset, entry) in entries(base, batch) {
            let (known, serial) = (*self.committed.entry(offset).or_insert(entry), entry.serial);
            assert_eq!(known, entry, "committed offset {offset} changed");
            assert_eq!(
                *self.bases.entry(serial).or_insert(base),
                base,
                "{serial} was written twice"
            );
        }
    }

    /// A deposed leader that does not know it yet may show less than its successor.
    pub(super) fn show_watermark(&mut self, epoch: LeaderEpoch, watermark: Offset) {
        let shown = self.watermarks.range(..=epoch).map(|(_, shown)| *shown).max();
        assert!(shown <= Some(watermark), "the watermark went from {shown:?} to {watermark}");
        self.watermarks.insert(epoch, watermark);
    }

    /// Checks a replica's final log, which begins at `base`, against all that was said about it.
    pub(super) fn check_log(&mut self, base: Offset, log: &[u8], is_compacted: bool) {
        let (mut end, mut sequences) = (base, BTreeMap::new());
        for (header, bytes) in batch::split(log) {
            assert_eq!(std::mem::replace(&mut end, header.next_offset()), header.base_offset());
            assert!(is_compacted || !header.is_compacted());
            self.commit(header.base_offset(), bytes);
            let (serial, producer) = (header.max_timestamp(), header.producer_id());
            assert!(!self.refused.contains(&serial), "batch {serial} was refused, yet written");
            if producer >= 0 {
                let (sent, next) = (header.base_sequence(), header.last_sequence() + 1);
                let is_in_order = match sequences.insert(producer, next) {
                    Some(expected) => sent == expected || is_compacted && sent > expected,
                    None => sent == 0 || is_compacted || base.0 > 0,
                };
                assert!(is_in_order, "producer {producer} is out of order");
            }
        }
        assert!(end >= self.end(), "committed records from {end} on are lost");
    }
}

impl World {
    /// Any replica that could be elected must have synced all that is committed. This finds a
    /// loss even when the election that would show it does not come.
    pub(super) fn check_complete_replicas(&self) {
        let partitions = topic(&self.observer.cluster).partitions();
        for (partition, history) in partitions.iter().zip(&self.histories) {
            for replica in partition.replicas.iter().filter(|r| partition.is_complete_on(r.broker))
            {
                let cores = self.nodes[replica.broker.0 as usize].cores.iter();
                for log in cores.filter_map(|core| core.shard.store.log(log_id(replica.id))) {
                    let (durable, end) = (log.durable(), history.end());
                    assert!(durable >= end, "{replica:?} has {durable} of {end} committed records");
                    assert!(log.start() >= history.deleted, "{replica:?} has deleted records");
                }
            }
        }
    }
}
