//! Journals that have lost commits, files that were deleted, and damage that an open log meets.

use std::path::Path;

use millrace_protocol::Offset;

use super::recovery::{
    LARGE, LOG, SMALL, append, base, check_whole, closed, contents, delete, first_segment, flip,
    journal, written,
};
use super::rig::{Rig, layout};
use crate::layout::{BROKEN, JOURNAL};
use crate::{BLOCK, Damage, Disk, LogId, Read, ReadLimit, distrust_all};

/// Each of these logs gets one commit, in this order. Log 3 is never written.
fn committed(order: &[u64]) -> Rig {
    let mut rig = written(&[]);
    (1..4).for_each(|_| _ = rig.create());
    for &id in order {
        assert!(rig.append(LogId(id), SMALL));
        rig.settle();
    }
    rig
}

pub(super) fn failed(rig: &Rig) -> Vec<u64> {
    rig.models.iter().filter(|(_, model)| model.failure.is_some()).map(|(id, _)| id.0).collect()
}

/// The rig itself demands that every other log has all that was acknowledged.
#[track_caller]
fn check_failures(rig: &mut Rig, expected: &[u64]) {
    for _ in 0..2 {
        assert!(rig.restart(1).unwrap());
        assert_eq!(failed(rig), expected);
    }
}

fn delete_tree(rig: &Rig, path: &Path) {
    rig.disk.complete(rig.disk.remove_directory(path)).unwrap().unwrap();
}

#[test]
fn a_broken_commit_costs_only_the_logs_that_it_held() {
    for (order, expected) in [([0, 1, 2, 0], [1]), ([0, 0, 2, 0], [0]), ([1, 1, 0, 2], [1])] {
        for byte in [0, 9, 20, 100, 500] {
            let mut rig = committed(&order);
            flip(&rig, &journal(), 2 * BLOCK + byte);
            let before = contents(&rig, &journal());
            check_failures(&mut rig, &expected);
            assert!(contents(&rig, &layout().journal(1, BROKEN)) == before);
        }
    }
}

#[test]
fn a_broken_commit_costs_nothing_if_the_segment_has_its_records() {
    let mut rig = written(&[SMALL; 30]);
    flip(&rig, &journal(), 2 * BLOCK + 500);
    check_failures(&mut rig, &[]);
    rig.check_all();
}

#[test]
fn a_loss_of_unknown_extent_costs_every_log() {
    let damages: [fn(&mut Vec<u8>); 5] = [
        |data| data[5] ^= 1,
        |data| data[2 * BLOCK..4 * BLOCK].fill(0),
        |data| data.truncate(3 * BLOCK),
        |data| data.truncate(4 * BLOCK + 200),
        Vec::clear,
    ];
    for damage in damages {
        let mut rig = committed(&[0, 1, 2, 1]);
        rig.disk.edit(&journal(), damage);
        check_failures(&mut rig, &[0, 1, 2, 3]);
    }
    for path in [journal(), layout().journals()] {
        let mut rig = committed(&[0, 1]);
        delete_tree(&rig, &path);
        check_failures(&mut rig, &[0, 1, 2, 3]);
    }
}

#[test]
fn a_journal_that_lost_only_its_unused_end_costs_nothing() {
    let mut rig = committed(&[0, 1]);
    rig.disk.edit(&journal(), |data| data.truncate(8 * BLOCK));
    check_failures(&mut rig, &[]);
}

#[test]
fn a_broken_commit_that_ends_an_earlier_file_is_no_torn_write() {
    let mut rig = Rig::new(1);
    assert!(rig.restart(1).unwrap());
    let (_, other) = (rig.create(), rig.create());
    append(&mut rig, &[SMALL; 3]);
    assert!(rig.append(other, SMALL));
    rig.settle();
    rig.disk.edit(&journal(), |data| data[3 * BLOCK..].fill(0));
    check_failures(&mut rig, &[0]);
}

#[test]
fn a_lost_journal_is_remembered_through_any_crash() {
    for steps in 0..400 {
        let mut rig = committed(&[0, 1, 0]);
        flip(&rig, &journal(), if steps % 2 == 0 { 5 } else { 2 * BLOCK + 500 });
        rig.disk.stop_after(steps);
        rig.restart(1).unwrap();
        rig.disk.stop_after(u64::MAX);
        rig.disk.cut_power();
        check_failures(&mut rig, if steps % 2 == 0 { &[0, 1, 2, 3] } else { &[1] });
    }
}

#[test]
fn a_deleted_directory_is_missed() {
    let directory = layout().log(LOG).path;
    for path in [&directory, &layout().logs()] {
        let mut rig = committed(&[0]);
        rig.close();
        delete_tree(&rig, path);
        check_failures(&mut rig, &[0]);
    }

    let mut rig = closed(&[SMALL]);
    for name in rig.disk.complete(rig.disk.list(&directory)).unwrap().unwrap() {
        delete(&rig, &directory.join(name));
    }
    check_failures(&mut rig, &[0]);
}

#[test]
fn a_deleted_roster_is_made_again() {
    let rig = closed(&[SMALL]);
    delete_tree(&rig, &layout().roster());
    let mut rig = check_whole(rig);
    delete_tree(&rig, &layout().log(LOG).path);
    check_failures(&mut rig, &[0]);
}

#[test]
fn journalled_records_are_kept_though_their_segment_is_gone() {
    let mut rig = written(&[LARGE]);
    rig.age();
    append(&mut rig, &[SMALL]);
    delete(&rig, &first_segment());
    check_failures(&mut rig, &[0]);
    let batches = &rig.models[&LOG].batches;
    assert!(contents(&rig, &first_segment())[batches[0].len()..].starts_with(&batches[1]));
}

#[test]
fn a_running_store_outlives_the_deletion_of_what_it_can_write_again() {
    let checkpoint = layout().log(LOG).checkpoint(0);
    for path in [layout().journals(), journal(), layout().roster(), checkpoint] {
        let mut rig = written(&[SMALL]);
        rig.age();
        delete_tree(&rig, &path);
        append(&mut rig, &[SMALL; 80]);
        rig.age();
        rig.close();
        check_whole(rig);
    }
}

#[test]
fn a_directory_deleted_while_in_use_fails_only_its_log() {
    for path in [layout().log(LOG).path, layout().logs()] {
        let mut rig = committed(&[0]);
        rig.age();
        delete_tree(&rig, &path);
        append(&mut rig, &[SMALL]);
        assert!(rig.append(LogId(1), SMALL));
        rig.age();
        assert_eq!(failed(&rig), [0]);
        rig.close();
        check_failures(&mut rig, &[0]);
    }
}

/// What a read of the second batch meets once that is damaged.
fn meet_damage(rig: &mut Rig) -> Damage {
    let (from, at) = (base(rig, 1), rig.models[&LOG].batches[0].len() + 300);
    let limit = ReadLimit { until: rig.models[&LOG].end(), bytes: 1, at_least_one: true };
    flip(rig, &first_segment(), at);
    rig.begin_read(LOG, from);
    rig.settle();
    let Ok(Read::Cold(extent)) = rig.store(LOG).read(LOG, from, limit) else { panic!("not cold") };
    extent.damage(&rig.disk.complete(extent.read(&rig.disk)).unwrap()).unwrap()
}

#[test]
fn reported_damage_closes_the_log_with_all_its_records_in_its_segments() {
    let mut rig = check_whole(closed(&[SMALL; 20]));
    let damage = meet_damage(&mut rig);
    assert!(rig.append(LOG, SMALL));
    rig.store(LOG).report(damage);
    rig.settle();
    let failure = rig.models[&LOG].failure.as_ref().unwrap().to_string();
    assert!(failure.contains(&format!("at offset {}", base(&rig, 1))), "{failure}");
    rig.disk.lose_unsynced();
    check_failures(&mut rig, &[0]);
    let (last, earlier) = rig.models[&LOG].batches.split_last().unwrap();
    assert!(contents(&rig, &first_segment())[earlier.concat().len()..].starts_with(last));
}

#[test]
fn a_read_that_a_truncation_overtook_blames_nobody() {
    let mut rig = check_whole(closed(&[SMALL; 20]));
    let damage = meet_damage(&mut rig);
    rig.truncate(LOG, Offset(0));
    rig.settle();
    rig.store(LOG).report(damage);
    rig.settle();
    assert_eq!(failed(&rig), []);
}

/// Checkpoints the first block, has the cache forget it, and makes it unreadable.
fn break_partial_block(rig: &mut Rig) {
    rig.age();
    let everything = rig.config.cache_bytes;
    assert!(rig.store(LOG).make_room(everything));
    rig.disk.break_reads(&first_segment(), 0..1);
}

#[test]
fn a_read_that_the_device_fails_is_damage_and_stops_nothing_else() {
    // A flush reads the partial last block, and so does the next start.
    for restarts in [false, true] {
        let mut rig = committed(&[0, 1]);
        break_partial_block(&mut rig);
        append(&mut rig, &[SMALL]);
        if !restarts {
            rig.age();
            assert_eq!(failed(&rig), [0]);
        }
        check_failures(&mut rig, &[0]);
    }
}

#[test]
fn an_unreadable_journal_block_costs_what_it_may_have_held() {
    let all: &[u64] = &[0, 1, 2, 3];
    for (block, expected) in [(0, all), (2, &[1]), (3, all), (4, all), (5, &[])] {
        let mut rig = committed(&[0, 1, 2]);
        rig.disk.break_reads(&journal(), block * BLOCK..block * BLOCK + 1);
        assert!(rig.restart(1).unwrap());
        assert_eq!(failed(&rig), expected, "block {block}");
    }
}

#[test]
fn an_unreadable_checkpoint_gives_way_to_the_other() {
    for slot in 0..2 {
        let mut rig = written(&[SMALL; 8]);
        rig.age();
        append(&mut rig, &[SMALL; 3]);
        rig.age();
        append(&mut rig, &[SMALL; 3]);
        rig.disk.break_reads(&layout().log(LOG).checkpoint(slot), 0..1);
        check_whole(rig);
    }
}

#[test]
fn records_beyond_an_unreadable_block_reach_their_segment() {
    for restarts in [false, true] {
        let mut rig = written(&[SMALL]);
        break_partial_block(&mut rig);
        append(&mut rig, &[SMALL; 10]);
        if !restarts {
            rig.age();
            rig.close();
        }
        check_failures(&mut rig, &[0]);
        let stored = contents(&rig, &first_segment());
        assert!(stored[BLOCK..].starts_with(&rig.models[&LOG].batches.concat()[BLOCK..]));
    }
}

#[test]
fn broken_commits_on_both_sides_of_a_change_of_file_cost_every_log() {
    let mut rig = Rig::new(1);
    assert!(rig.restart(1).unwrap());
    let (_, other) = (rig.create(), rig.create());
    append(&mut rig, &[SMALL; 3]);
    for _ in 0..2 {
        assert!(rig.append(other, SMALL));
        rig.settle();
    }
    flip(&rig, &journal(), 3 * BLOCK + 500);
    flip(&rig, &layout().journal(2, JOURNAL), BLOCK + 500);
    check_failures(&mut rig, &[0, 1]);
}

#[test]
fn a_lost_roster_is_remembered_through_any_crash() {
    for steps in 0..30 {
        let mut rig = committed(&[0]);
        rig.close();
        [layout().roster(), layout().logs()].iter().for_each(|path| delete_tree(&rig, path));
        rig.disk.complete(rig.disk.sync_directory(Path::new("/"))).unwrap().unwrap();
        for steps in [steps, u64::MAX] {
            rig.disk.stop_after(u64::MAX);
            if rig.disk.complete(rig.disk.list(&layout().roster())).unwrap().is_err() {
                rig.disk.stop_after(steps);
                rig.disk.complete(distrust_all(&rig.disk, &layout())).transpose().unwrap();
                rig.disk.cut_power();
            }
        }
        check_failures(&mut rig, &[0, 1, 2, 3]);
    }
}

#[test]
fn a_log_that_fails_while_it_is_appended_to_gives_back_all_its_memory() {
    for count in 1..10 {
        let mut rig = written(&[SMALL]);
        rig.age();
        delete(&rig, &first_segment());
        append(&mut rig, &vec![SMALL; count]);
        let later = rig.now + rig.config.checkpoint_age;
        let checkpoint = rig.store(LOG).poll_job(later).unwrap();
        assert!(rig.append(LOG, SMALL));
        let done = rig.disk.complete(checkpoint.run()).unwrap();
        rig.store(LOG).handle_done(done).unwrap();
        rig.settle();
        assert_eq!((failed(&rig), rig.store(LOG).cached_bytes()), (vec![0], 0));
    }
}
