//! What the logs must say about transactions in the end.

use std::collections::BTreeMap;

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchHeader, Marker};

use crate::simulation::world::World;

/// The batches that have records, and whether each counts, by the next marker of its producer.
fn decided(log: &[u8]) -> Vec<(&BatchHeader, &[u8], bool)> {
    let (mut next, mut all) = (BTreeMap::new(), Vec::new());
    for (header, bytes) in Vec::from_iter(batch::split(log)).into_iter().rev() {
        if let Some(marker) = Marker::decode(bytes) {
            next.insert(marker.producer_id, marker.commits);
            continue;
        }
        let commits = next.get(&header.producer_id()).copied();
        let commits = commits.or((!header.is_transactional()).then_some(true));
        let hangs = || panic!("the transaction at offset {} has no marker", header.base_offset());
        all.push((header, bytes, commits.unwrap_or_else(hangs)));
    }
    all.retain(|(header, ..)| header.record_count() > 0);
    all.reverse();
    all
}

impl World {
    pub(in crate::simulation) fn check_markers(&mut self, partition: usize, log: &[u8]) {
        for (header, _, commits) in decided(log).into_iter().filter(|it| it.0.is_transactional()) {
            let (number, _) = self.histories[partition].transactions[&header.max_timestamp()];
            self.decide(number, commits, "a marker");
        }
        let base = BatchHeader::view(log).map_or(Offset(i64::MAX), BatchHeader::base_offset);
        let written = self.histories[partition].markers.range(base..).count();
        let kept = batch::split(log).filter(|(header, _)| header.is_control()).count();
        self.reach("purged markers", kept < written);
    }

    /// Where each key of a coordinator's log got its value.
    pub(in crate::simulation) fn check_internal(
        &mut self,
        log: &[u8],
    ) -> BTreeMap<Vec<u8>, Offset> {
        let mut values = BTreeMap::new();
        for (header, bytes, commits) in decided(log) {
            batch::visit(bytes, usize::MAX, |record| {
                let key = record.key.unwrap().to_vec();
                match record.value {
                    _ if !commits => {}
                    Some(_) => drop(values.insert(key, record.offset)),
                    None => drop(values.remove(&key)),
                }
                if header.is_transactional() {
                    // A group's offset follows the version of its record.
                    let offset = record.value.unwrap()[2..].first_chunk().unwrap();
                    self.decide(
                        u64::from_be_bytes(*offset) as usize,
                        commits,
                        "its offset's marker",
                    );
                }
            })
            .unwrap();
        }
        values
    }
}
