//! What clients have been told about a partition, and the checks that it stays true.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::batch::{self, Marker};
use millrace_protocol::{LeaderEpoch, Offset};

use super::observer::topic;
use super::world::World;
use crate::partition::log_id;

/// Tells one batch from all others. It travels as the batch's timestamp.
pub(super) type Serial = i64;

/// Idempotent producers write the keys below this, and the others write this one.
pub(super) const KEYS: u8 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub serial: Serial,
    /// Its place in its batch.
    place: i64,
    pub key: u8,
    pub is_tombstone: bool,
}

/// A batch's records, as they would be if it lay at `base`. A marker has none.
pub(super) fn entries(base: Offset, bytes: &[u8]) -> Vec<(Offset, Entry)> {
    let (first, mut all) = (batch::verify(bytes).unwrap().base_offset(), Vec::new());
    if Marker::decode(bytes).is_some() {
        return all;
    }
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
    pub markers: BTreeMap<Offset, Marker>,
    /// The number and the producer of each batch's transaction, if it has one.
    pub transactions: BTreeMap<Serial, (usize, i64)>,
    bases: BTreeMap<Serial, Offset>,
    /// A client was told that the records before this offset are deleted.
    pub deleted: Offset,
    /// The highest that each epoch's leader has shown.
    watermarks: BTreeMap<LeaderEpoch, Offset>,
    stable_offsets: BTreeMap<LeaderEpoch, Offset>,
    /// The lowest watermark that each stable offset was shown with.
    stable_by: BTreeMap<Offset, Offset>,
    /// Batches that were sent once, and definitely failed.
    pub refused: BTreeSet<Serial>,
    pub serials: Serial,
}

impl History {
    /// Nothing below this may be lost.
    pub(super) fn end(&self) -> Offset {
        let last = self.committed.keys().next_back().max(self.markers.keys().next_back());
        let known = last.map_or(0, |last| last.0 + 1);
        self.watermarks.values().fold(Offset(known), |a, b| a.max(*b))
    }

    /// The batch was acknowledged with acks=all, or shown to a consumer.
    pub(super) fn commit(&mut self, base: Offset, batch: &[u8]) {
        if let Some(marker) = Marker::decode(batch) {
            let is_same = *self.markers.entry(base).or_insert(marker) == marker;
            assert!(
                is_same && !self.committed.contains_key(&base),
                "committed offset {base} changed"
            );
        }
        for (offset, entry) in entries(base, batch) {
            assert!(!self.markers.contains_key(&offset), "committed offset {offset} changed");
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

    /// One that only follows the log's start may go back with that, if retention is not replicated.
    pub(super) fn show_stable(
        &mut self,
        epoch: LeaderEpoch,
        [start, stable, watermark]: [Offset; 3],
    ) {
        assert!(start <= stable && stable <= watermark);
        let shown = self.stable_offsets.range(..=epoch).map(|(_, shown)| *shown).max();
        assert!(shown <= Some(stable), "the stable offset went from {shown:?} to {stable}");
        if stable > start {
            self.stable_offsets.insert(epoch, stable);
            let lowest = self.stable_by.entry(stable).or_insert(watermark);
            *lowest = watermark.min(*lowest);
        }
    }

    /// No stable offset passed a record before its marker was committed. It needs every marker.
    pub(super) fn check_stable_offsets(&self) {
        for (serial, (_, producer)) in &self.transactions {
            let Some(base) = self.bases.get(serial) else { continue };
            let marker = self.markers.range(base..).find(|(_, it)| it.producer_id == *producer);
            let (marker, _) = marker.expect("every transaction has ended");
            for (stable, watermark) in self.stable_by.range(Offset(base.0 + 1)..=*marker) {
                assert!(watermark > marker, "{stable} was stable while {base} was undecided");
            }
        }
    }

    /// Checks a replica's final log, which begins at `base`, against all that was said about it.
    pub(super) fn check_log(&mut self, base: Offset, log: &[u8], is_compacted: bool) {
        let (mut end, mut sequences) = (base, BTreeMap::new());
        for (header, bytes) in batch::split(log) {
            assert_eq!(std::mem::replace(&mut end, header.next_offset()), header.base_offset());
            assert!(is_compacted || !header.is_compacted());
            self.commit(header.base_offset(), bytes);
            if header.is_control() {
                continue;
            }
            let (serial, producer) = (header.max_timestamp(), header.producer_id());
            assert!(!self.refused.contains(&serial), "batch {serial} was refused, yet written");
            if producer >= 0 {
                let (sent, next) = (header.base_sequence(), header.last_sequence() + 1);
                let is_in_order = match sequences.insert((producer, header.producer_epoch()), next)
                {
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
