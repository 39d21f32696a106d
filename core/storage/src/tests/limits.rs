//! What stays bounded, and what is written how often.

use millrace_protocol::Offset;

use super::rig::{Rig, layout};
use crate::layout::{JOURNAL, numbered};
use crate::{Config, Disk, Read, ReadLimit};

fn started(logs: usize) -> Rig {
    let mut rig = Rig::new(7);
    assert!(rig.restart(1).unwrap());
    for _ in 0..logs {
        rig.create();
    }
    rig
}

fn list(rig: &Rig, directory: &std::path::Path) -> Vec<String> {
    rig.disk.complete(rig.disk.list(directory)).unwrap().unwrap()
}

#[test]
fn a_flood_keeps_the_cache_and_the_journal_bounded() {
    let mut rig = started(40);
    for id in rig.ids().into_iter().cycle().take(4000) {
        while !rig.append(id, 700) {
            assert!(rig.step(), "a full store is always working towards room");
        }
        rig.step();
        assert!(rig.stores[0].cached_bytes() <= rig.config.cache_bytes + (16 << 10));
    }
    rig.settle();
    assert!(list(&rig, &layout().journals()).len() <= 8, "journal files are recycled");
    rig.check_all();
}

/// Appends to the logs in turn while the disk takes `pace` steps for each. Gives the most live
/// journal files, and the most steps that one append had to wait for.
fn flood(logs: usize, pace: usize) -> (usize, usize) {
    let mut rig = Rig::new(7);
    rig.config = Config { replay_bytes: 1 << 20, cache_bytes: 8 << 20, ..rig.config };
    assert!(rig.restart(1).unwrap());
    (0..logs).for_each(|_| _ = rig.create());
    let (mut files, mut longest) = (0, 0);
    for (number, id) in rig.ids().into_iter().cycle().take(6000).enumerate() {
        let mut waited = 0;
        while !rig.append(id, 1000) {
            assert!(rig.step());
            waited += 1;
        }
        (0..pace).for_each(|_| _ = rig.step());
        // By now the first round of checkpoints, which makes the files, is over.
        if number > 3000 {
            files = files.max(numbered(&list(&rig, &layout().journals()), JOURNAL).count());
            longest = longest.max(waited);
        }
    }
    rig.settle();
    rig.check_all();
    (files, longest)
}

#[test]
fn checkpoints_are_spread_out_so_that_no_append_waits_for_them_all() {
    let (logs, files_in_limit) = (200, 16);
    let (files, longest) = flood(logs, 2);
    assert!(files <= files_in_limit * 3 / 2, "{files} journal files were live");
    assert!((1..logs * 2).contains(&longest), "an append waited for {longest} steps");
    assert_eq!(flood(logs, 30).1, 0, "a disk that keeps up holds up no append");
}

#[test]
fn the_replay_limit_rises_with_the_logs_but_only_so_far() {
    let live_files = |logs| {
        let mut rig = started(0);
        rig.config = Config { crowded_replay_bytes: 640 << 10, cache_bytes: 4 << 20, ..rig.config };
        assert!(rig.restart(1).unwrap());
        let id = (0..logs).map(|_| rig.create()).last().unwrap();
        let mut most = 0;
        for _ in 0..400 {
            assert!(rig.append(id, 3000));
            rig.settle();
            most = most.max(numbered(&list(&rig, &layout().journals()), JOURNAL).count());
        }
        most
    };
    let [one, two, ten, hundred] = [1, 2, 10, 100].map(live_files);
    assert!(one < two && two < ten && ten == hundred, "{one}, {two}, {ten}, {hundred}");
}

#[test]
fn a_partial_block_that_is_cached_is_not_read_back() {
    let mut rig = started(1);
    let id = rig.ids()[0];
    assert!(rig.append(id, 100));
    rig.age();
    let segment = layout().log(id).segment(Offset(0));
    rig.disk.break_reads(&segment, 0..usize::MAX);
    assert!(rig.append(id, 100));
    rig.age();
    assert!(rig.models[&id].failure.is_none());
    rig.disk.break_reads(&segment, 0..0);
    assert!(rig.restart(1).unwrap());
    rig.check_all();
}

#[test]
fn a_cold_read_foretells_the_next() {
    let mut rig = started(1);
    let id = rig.ids()[0];
    for _ in 0..30 {
        assert!(rig.append(id, 3000));
        rig.settle();
    }
    assert!(rig.restart(1).unwrap());
    let limit = ReadLimit { until: rig.models[&id].end(), bytes: 20_000, at_least_one: true };
    let (mut from, mut stretches, mut foretold) = (Offset(0), Vec::new(), Vec::new());
    while from < limit.until {
        let next = rig.check_read(id, from, limit.bytes).unwrap();
        let Ok(Read::Cold(extent)) = rig.store(id).read(id, from, limit) else { panic!("cached") };
        stretches.push(extent.stretch());
        foretold.extend(extent.following());
        from = next;
    }
    assert!(stretches.len() > 3);
    assert_eq!(foretold, stretches[1..]);
}

#[test]
fn a_batch_larger_than_the_cache_gets_through() {
    let mut rig = started(2);
    for id in rig.ids().into_iter().cycle().take(6) {
        while !rig.append(id, 300_000) {
            assert!(rig.step());
        }
    }
    rig.settle();
    rig.check_all();
}

#[test]
fn large_appends_are_written_once() {
    let mut rig = Rig::new(7);
    (rig.config, rig.segment_bytes) = (Config::new(64 << 20), 8 << 20);
    assert!(rig.restart(1).unwrap());
    let (id, before) = (rig.create(), rig.disk.bytes_written());
    for _ in 0..20 {
        assert!(rig.append(id, 1_000_000));
        rig.settle();
    }
    assert_eq!(rig.models[&id].acknowledged, rig.models[&id].end());
    assert!(rig.disk.bytes_written() - before < 20_400_000);
}

#[test]
fn appends_to_many_logs_share_one_write() {
    let mut rig = Rig::new(7);
    rig.config = Config::new(64 << 20);
    assert!(rig.restart(1).unwrap());
    let before = rig.disk.bytes_written();
    for _ in 0..100 {
        let id = rig.create();
        assert!(rig.append(id, 10));
    }
    rig.settle();
    assert!(rig.models.values().all(|model| model.acknowledged == model.end()));
    assert!(rig.disk.bytes_written() - before <= 16 << 10);
}

#[test]
fn an_idle_log_pins_no_journal() {
    let mut rig = started(1);
    let id = rig.ids()[0];
    for _ in 0..12 {
        assert!(rig.append(id, 100));
        rig.settle();
    }
    let live = |rig: &Rig| numbered(&list(rig, &layout().journals()), JOURNAL).min();
    assert_eq!(live(&rig), Some(1));
    assert_eq!(rig.stores[0].deadline(), Some(rig.now + rig.config.checkpoint_age));
    rig.age();
    assert_eq!((live(&rig), rig.stores[0].deadline()), (Some(2), None));
}

#[test]
fn a_removed_log_leaves_nothing() {
    let mut rig = started(3);
    for id in rig.ids() {
        assert!(rig.append(id, 30_000));
        (0..id.0 * 40).for_each(|_| _ = rig.step());
        rig.remove(id);
    }
    rig.settle();
    assert_eq!((list(&rig, &layout().logs()), rig.stores[0].cached_bytes()), (vec![], 0));
    assert!(rig.restart(1).unwrap());
    assert_eq!(list(&rig, &layout().logs()), Vec::<String>::new());
}

/// Logs whose one batch is on disk only, and whose files are closed.
fn cold(logs: usize) -> Rig {
    let mut rig = started(logs);
    for id in rig.ids() {
        assert!(rig.append(id, 100));
    }
    rig.settle();
    assert!(rig.restart(1).unwrap());
    rig
}

#[test]
fn a_segment_is_loaded_once_however_many_others_are_waited_for() {
    let mut rig = cold(12);
    assert!(rig.config.open_files < 12);
    for id in rig.ids().into_iter().cycle().take(600) {
        rig.begin_read(id, Offset(0));
    }
    rig.settle();
    assert_eq!(rig.models.values().map(|model| model.loads).collect::<Vec<_>>(), [1; 12]);
}

#[test]
fn a_truncation_leaves_no_reader_waiting() {
    let mut rig = cold(1);
    let id = rig.ids()[0];
    rig.begin_read(id, Offset(0));
    rig.truncate(id, Offset(0));
    rig.check_rest();
}

#[test]
fn a_log_that_is_always_in_a_bypass_still_gets_checkpoints() {
    let mut rig = started(1);
    let id = rig.ids()[0];
    for round in 0..60 {
        assert!(rig.append(id, 13_000), "appends were held up in round {round}");
        rig.finish_due_jobs();
    }
    rig.check_all();
}
