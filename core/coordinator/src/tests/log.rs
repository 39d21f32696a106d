//! A coordinator's log as records, and all that compaction may do to it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use millrace_protocol::batch::{self, BatchBuilder, Marker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Plain,
    /// By producer id and epoch.
    Transaction(i64, i16),
    /// It has an empty key and no value.
    Marker(Marker),
}

pub(super) type Record = (Vec<u8>, Option<Vec<u8>>, Origin);

pub(super) fn append(log: &mut Vec<Record>, batch: &[u8]) {
    let header = batch::verify(batch).unwrap();
    if let Some(marker) = Marker::decode(batch) {
        return log.push((Vec::new(), None, Origin::Marker(marker)));
    }
    assert_eq!(header.base_sequence(), if header.is_transactional() { 0 } else { -1 });
    let origin = match header.is_transactional() {
        true => Origin::Transaction(header.producer_id(), header.producer_epoch()),
        false => Origin::Plain,
    };
    let keep = |it: batch::Record<'_>| {
        log.push((it.key.unwrap().into(), it.value.map(Vec::from), origin));
    };
    batch::visit(batch, 0, keep).unwrap();
}

pub(super) fn batches(log: &[Record]) -> impl Iterator<Item = Bytes> {
    log.chunk_by(|a, b| a.2 == b.2).map(|records| {
        let mut batch = match records[0].2 {
            Origin::Plain => BatchBuilder::new(),
            Origin::Transaction(id, epoch) => {
                BatchBuilder::new().producer(id, epoch, 0).transactional()
            }
            Origin::Marker(marker) => return marker.encode(0),
        };
        records.iter().for_each(|(key, value, _)| batch.push(0, Some(key), value.as_deref(), &[]));
        batch.finish()
    })
}

/// Whether each record is committed, or `None` while its transaction is open.
pub(super) fn fates(log: &[Record]) -> Vec<Option<bool>> {
    let mut next_markers = BTreeMap::new();
    let backwards = log.iter().rev().map(|(_, _, origin)| match *origin {
        Origin::Plain => Some(true),
        Origin::Transaction(id, _) => next_markers.get(&id).copied(),
        Origin::Marker(marker) => {
            next_markers.insert(marker.producer_id, marker.commits);
            Some(false)
        }
    });
    backwards.collect::<Vec<_>>().into_iter().rev().collect()
}

/// Below the first open transaction, drops what is superseded or aborted, and markers that have no
/// records left, each if `drops` says so.
pub(super) fn compact(log: &mut Vec<Record>, mut drops: impl FnMut() -> bool) {
    let fates: Vec<_> = fates(log).into_iter().map_while(|fate| fate).collect();
    let committed = log.iter().zip(&fates).enumerate().filter(|(_, (_, fate))| **fate);
    let last: BTreeMap<_, _> = committed.map(|(at, (record, _))| (record.0.clone(), at)).collect();
    let (mut places, mut unmarked) = (0.., BTreeSet::new());
    log.retain(|(key, _, origin)| {
        let at = places.next().unwrap();
        let is_needed = match origin {
            Origin::Marker(marker) => unmarked.remove(&marker.producer_id),
            _ => last.get(key) == Some(&at),
        };
        let stays = at >= fates.len() || is_needed || !drops();
        if let (Origin::Transaction(id, _), true) = (origin, stays) {
            unmarked.insert(*id);
        }
        stays
    });
}
