//! What clients have been told about a partition, and the checks that it stays true.

use std::collections::{BTreeMap, BTreeSet};

use millrace_protocol::batch::{self, BatchHeader};
use millrace_protocol::{LeaderEpoch, Offset};

use super::observer::topic;
use super::world::World;
use crate::partition::log_id;

/// Tells one batch from all others. It travels as the batch's timestamp.
pub(super) type Serial = i64;

#[derive(Default)]
pub(super) struct History {
    /// By offset: the batch, and the record's place in it.
    committed: Vec<Option<(Serial, usize)>>,
    /// The highest that each epoch's leader has shown.
    watermarks: BTreeMap<LeaderEpoch, Offset>,
    /// Batches that were sent once, and definitely failed.
    pub refused: BTreeSet<Serial>,
    pub serials: Serial,
}

impl History {
    /// Nothing below this may be lost.
    pub(super) fn end(&self) -> Offset {
        self.watermarks.values().fold(Offset(self.committed.len() as i64), |a, b| a.max(*b))
    }

    /// The batch was acknowledged with acks=all, or shown to a consumer.
    pub(super) fn commit(&mut self, base: Offset, header: &BatchHeader) {
        let (base, count) = (base.0 as usize, header.record_count() as usize);
        self.committed.resize(self.committed.len().max(base + count), None);
        for (place, known) in self.committed[base..base + count].iter_mut().enumerate() {
            let record = (header.max_timestamp(), place);
            let offset = base + place;
            assert_eq!(*known.get_or_insert(record), record, "committed offset {offset} changed");
        }
    }

    /// A deposed leader that does not know it yet may show less than its successor.
    pub(super) fn show_watermark(&mut self, epoch: LeaderEpoch, watermark: Offset) {
        let shown = self.watermarks.range(..=epoch).map(|(_, shown)| *shown).max();
        assert!(shown <= Some(watermark), "the watermark went from {shown:?} to {watermark}");
        self.watermarks.insert(epoch, watermark);
    }

    /// Checks the partition's final log against all that was said about it.
    pub(super) fn check_log(&mut self, log: &[u8]) {
        let (mut end, mut serials, mut sequences) = (Offset(0), BTreeSet::new(), BTreeMap::new());
        for (header, bytes) in batch::split(log) {
            batch::verify(bytes).unwrap();
            assert_eq!(std::mem::replace(&mut end, header.next_offset()), header.base_offset());
            self.commit(header.base_offset(), header);
            let (serial, producer) = (header.max_timestamp(), header.producer_id());
            assert!(serials.insert(serial), "batch {serial} was written twice");
            assert!(!self.refused.contains(&serial), "batch {serial} was refused, yet written");
            if producer >= 0 {
                let next = sequences.insert(producer, header.last_sequence() + 1).unwrap_or(0);
                assert_eq!(header.base_sequence(), next, "producer {producer} is out of order");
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
                }
            }
        }
    }
}
