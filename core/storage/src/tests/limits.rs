//! What stays bounded, and what is written how often.

use millrace_protocol::Offset;

use super::rig::{Rig, layout};
use crate::layout::{JOURNAL, numbered};
use crate::{Config, Disk};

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
