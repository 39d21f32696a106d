//! One test for each row of the recovery table in docs/storage.md.

use std::path::PathBuf;

use millrace_protocol::Offset;
use millrace_protocol::batch::BatchHeader;

use super::rig::{Rig, layout};
use crate::checkpoint::Checkpoint;
use crate::layout::JOURNAL;
use crate::{BLOCK, Disk, LogId, ReadLimit, StorageError, envelope};

pub(super) const LOG: LogId = LogId(0);
pub(super) const SMALL: usize = 900;
pub(super) const LARGE: usize = 40_000;

/// One log, with each batch acknowledged by a commit of its own.
pub(super) fn written(sizes: &[usize]) -> Rig {
    let mut rig = Rig::new(1);
    rig.config.first_journal_bytes = 256 << 10;
    rig.config.replay_bytes = 1 << 20;
    assert!(rig.restart(1).unwrap());
    rig.create();
    append(&mut rig, sizes);
    rig
}

pub(super) fn append(rig: &mut Rig, sizes: &[usize]) {
    for &size in sizes {
        assert!(rig.append(LOG, size));
        rig.settle();
    }
}

pub(super) fn closed(sizes: &[usize]) -> Rig {
    let mut rig = written(sizes);
    rig.close();
    rig
}

pub(super) fn base(rig: &Rig, batch: usize) -> Offset {
    BatchHeader::view(&rig.models[&LOG].batches[batch]).unwrap().base_offset()
}

pub(super) fn journal() -> PathBuf {
    layout().journal(1, JOURNAL)
}

pub(super) fn first_segment() -> PathBuf {
    layout().log(LOG).segment(Offset(0))
}

pub(super) fn flip(rig: &Rig, path: &std::path::Path, byte: usize) {
    rig.disk.edit(path, |data| data[byte] ^= 1);
}

pub(super) fn contents(rig: &Rig, path: &std::path::Path) -> Vec<u8> {
    let mut copy = Vec::new();
    rig.disk.edit(path, |data| copy.clone_from(data));
    copy
}

pub(super) fn delete(rig: &Rig, path: &std::path::Path) {
    rig.disk.complete(rig.disk.remove(path)).unwrap().unwrap();
}

#[track_caller]
pub(super) fn check_whole(mut rig: Rig) -> Rig {
    assert!(rig.restart(1).unwrap());
    rig.check_all();
    rig
}

/// The log stays closed, also after the journal is gone, and its first segment is not shortened.
#[track_caller]
fn check_offline(mut rig: Rig, reason: &str) {
    let before = contents(&rig, &first_segment()).len();
    for _ in 0..2 {
        rig.models.get_mut(&LOG).unwrap().failure = None;
        assert!(rig.restart(1).unwrap());
        let failure = rig.models[&LOG].failure.as_ref().expect("the log is refused").to_string();
        assert!(failure.contains(reason), "{failure}");
    }
    assert!(contents(&rig, &first_segment()).len() >= before);
}

#[test]
fn a_broken_last_commit_is_cut() {
    for byte in [0, 9, 13, 500] {
        let mut rig = written(&[SMALL; 3]);
        flip(&rig, &journal(), 3 * BLOCK + byte);
        let kept = base(&rig, 2);
        rig.models.get_mut(&LOG).unwrap().acknowledged = kept;
        assert_eq!(check_whole(rig).models[&LOG].end(), kept);
    }
}

#[test]
fn journalled_bytes_repair_their_segment() {
    let rig = written(&[SMALL; 30]);
    flip(&rig, &first_segment(), 5000);
    check_whole(rig);
}

#[test]
fn a_torn_last_block_is_restored_from_the_checkpoint() {
    let rig = closed(&[SMALL; 6]);
    rig.disk.edit(&first_segment(), |data| data[BLOCK..].fill(0xEE));
    check_whole(rig);
}

#[test]
fn an_unfinished_write_is_cut() {
    let rig = closed(&[SMALL; 6]);
    let before = contents(&rig, &first_segment());
    rig.disk.edit(&first_segment(), |data| data.extend([7; 3 * BLOCK]));
    let rig = check_whole(rig);
    assert!(contents(&rig, &first_segment()) == before);
}

fn with_damaged_bypass() -> Rig {
    let mut rig = written(&[LARGE]);
    let other = rig.create();
    assert!(rig.append(other, SMALL));
    rig.settle();
    flip(&rig, &first_segment(), 5000);
    rig
}

#[test]
fn a_damaged_bypass_that_was_acknowledged_is_not_cut() {
    check_offline(with_damaged_bypass(), "the acknowledged offsets from 0");
}

#[test]
fn damage_is_remembered_through_a_kill_and_a_power_cut() {
    for steps in 0..80 {
        let mut rig = with_damaged_bypass();
        rig.disk.stop_after(steps);
        rig.restart(1).unwrap();
        rig.disk.stop_after(u64::MAX);
        assert!(rig.restart(1).unwrap());
        rig.disk.lose_unsynced();
        check_offline(rig, "the acknowledged offsets from 0");
    }
}

#[test]
fn journalled_records_outlast_the_repair_of_a_missing_segment() {
    let mut rig = written(&[LARGE; 6]);
    rig.age();
    append(&mut rig, &[SMALL]);
    let copy = contents(&rig, &first_segment());
    delete(&rig, &first_segment());
    assert!(rig.restart(1).unwrap());
    assert!(rig.models[&LOG].failure.is_some());

    rig.disk.complete(rig.disk.create(&first_segment())).unwrap().unwrap();
    rig.disk.edit(&first_segment(), |data| *data = copy);
    delete(&rig, &layout().log(LOG).damage_note());
    check_whole(rig);
}

#[test]
fn a_truncation_is_not_undone_by_the_journal() {
    let mut rig = written(&[SMALL; 8]);
    rig.truncate(LOG, base(&rig, 1));
    rig.settle();
    append(&mut rig, &[LARGE]);
    assert_eq!(check_whole(rig).models[&LOG].batches.len(), 2);
}

#[test]
fn either_checkpoint_alone_is_enough() {
    for slot in 0..2 {
        let mut rig = written(&[LARGE; 4]);
        rig.truncate(LOG, base(&rig, 1));
        rig.settle();
        append(&mut rig, &[LARGE, SMALL, LARGE]);
        flip(&rig, &layout().log(LOG).checkpoint(slot), 20);
        check_whole(rig);
    }
}

#[test]
fn lost_checkpoints_are_rebuilt_from_the_segments() {
    let rig = closed(&[LARGE, SMALL, LARGE, LARGE, LARGE, SMALL]);
    (0..2).for_each(|slot| delete(&rig, &layout().log(LOG).checkpoint(slot)));
    check_whole(rig);
}

#[test]
fn without_checkpoints_nothing_is_cut() {
    let rig = closed(&[SMALL; 20]);
    (0..2).for_each(|slot| delete(&rig, &layout().log(LOG).checkpoint(slot)));
    flip(&rig, &first_segment(), 5000);
    check_offline(rig, "its checkpoints are lost");
}

#[test]
fn a_missing_or_short_segment_takes_its_log_offline() {
    let rig = closed(&[LARGE; 6]);
    delete(&rig, &layout().log(LOG).segment(base(&rig, 2)));
    check_offline(rig, "the file is missing");

    for size in [0, 2 * BLOCK] {
        let rig = closed(&[LARGE]);
        rig.disk.edit(&first_segment(), |data| data.truncate(size));
        check_offline(rig, "shorter than");
    }
}

#[test]
fn a_missing_or_damaged_index_is_rebuilt() {
    let rig = closed(&[LARGE; 6]);
    let (first, second) =
        (layout().log(LOG).index(Offset(0)), layout().log(LOG).index(base(&rig, 2)));
    let before = (contents(&rig, &first), contents(&rig, &second));
    delete(&rig, &first);
    flip(&rig, &second, 30);
    let rig = check_whole(rig);
    assert!((contents(&rig, &first), contents(&rig, &second)) == before);
}

#[test]
fn damage_below_the_checkpoint_is_never_served() {
    // The offset, the length, the leader epoch's sign and a record.
    for (field, bit) in [(7, 1), (10, 1), (12, 0x80), (300, 1)] {
        let mut rig = closed(&[SMALL; 20]);
        let batches = rig.models[&LOG].batches.clone();
        rig.disk.edit(&first_segment(), |data| data[batches[0].len() + field] ^= bit);
        assert!(rig.restart(1).unwrap());
        let limit = ReadLimit { until: rig.models[&LOG].end(), bytes: 1 << 20, at_least_one: true };
        assert!(rig.read(LOG, Offset(0), limit).unwrap().unwrap() == batches[0]);
        let error = rig.read(LOG, base(&rig, 1), limit).unwrap().unwrap_err();
        assert!(matches!(error, StorageError::Damaged { path, .. } if path == first_segment()));
    }
}

#[test]
fn a_newer_format_is_refused() {
    let mut rig = closed(&[SMALL]);
    let newer = envelope::seal_as(&(LOG.0, Checkpoint::first(Vec::new())), 3);
    rig.disk.edit(&layout().log(LOG).checkpoint(0), |data| *data = newer);
    assert!(rig.restart(1).unwrap());
    assert!(matches!(rig.models[&LOG].failure, Some(StorageError::NewerFormat { version: 3, .. })));
}
