//! Random work with a crash at any I/O, recovery included. No acknowledged record is lost or changed,
//! unless retention or compaction was allowed to remove it.

use std::panic::catch_unwind;
use std::path::Path;
use std::time::Duration;

use millrace_protocol::Offset;

use super::inspection::Forecast;
use super::rig::Rig;
use super::space::SmallDisk;
use crate::{Compaction, LogId, Policy};

const LIVES: usize = 10;

fn random_policy(random: &mut fastrand::Rng) -> Option<Policy> {
    let (deletes, compacts) = (random.u8(..3) == 0, random.bool());
    let compaction = compacts.then(|| Compaction {
        segment_bytes: random.u64(3000..200_000),
        min_dirty_ratio: random.f64() / 2.0,
        min_lag: Duration::ZERO,
        max_lag: Duration::from_secs(60),
        tombstone_retention: Duration::from_secs(random.u64(..10)),
    });
    (deletes || compacts).then(|| Policy {
        segment_age: Duration::from_secs(random.u64(1..30)),
        retention: None,
        retention_bytes: deletes.then(|| random.u64(..400_000)),
        compaction,
    })
}

/// Returns false if the turn is left for other work.
fn clean(rig: &mut Rig, id: LogId) -> bool {
    let (acknowledged, end) = (rig.models[&id].acknowledged.0, rig.models[&id].end().0);
    let nearly_all = Offset(rig.random.i64((acknowledged - 5).max(0)..=acknowledged));
    match rig.random.u32(..200) {
        0..40 => rig.tend(id, nearly_all),
        40 => rig.delete_before(id, nearly_all),
        41..44 => {
            let offset = rig.models[&id].start.0 + rig.random.i64(1..=5);
            rig.delete_before(id, Offset(offset.min(acknowledged)));
        }
        44 => {
            let offset = Offset(rig.random.i64(0..=end));
            rig.restart_log(id, offset);
        }
        _ => return false,
    }
    true
}

fn act(rig: &mut Rig) {
    let ids = rig.ids();
    if ids.len() < 4 {
        let id = rig.create();
        rig.models.get_mut(&id).unwrap().policy = random_policy(&mut rig.random);
        return;
    }
    let id = ids[rig.random.usize(..ids.len())];
    if rig.store(id).log(id).is_none() {
        if rig.random.u8(..40) == 0 {
            rig.remove(id);
        }
        return;
    }
    let is_cleaned = rig.models[&id].policy.is_some();
    if is_cleaned && clean(rig, id) {
        return;
    }
    let model = &rig.models[&id];
    let (start, acknowledged, end) = (model.start, model.acknowledged, model.end());
    // What compaction makes of transactions has a test of its own.
    let has_transactions = id.0 % 2 == 1 && !model.compacts();
    match rig.random.u32(..100) {
        20..56 if has_transactions => rig.transact(id),
        56..60 if has_transactions && end > start => {
            let from = rig.random.i64(start.0..end.0);
            let offsets = Offset(from)..Offset(rig.random.i64(from + 1..=end.0));
            rig.ask_for_aborts(id, offsets);
        }
        0..12 => {
            let (blocks, beyond) = (rig.random.usize(..6), [0, 0, 0, 1, 14][rig.random.usize(..5)]);
            rig.append_to_boundary(id, blocks, beyond);
        }
        12..60 => {
            let bytes = rig.random.usize(..3000);
            rig.append(id, bytes);
        }
        60..75 => {
            let bytes = rig.random.usize(10_000..60_000);
            rig.append(id, bytes);
        }
        75..80 if end > start => {
            let from = Offset(rig.random.i64(start.0..end.0));
            rig.begin_read(id, from);
        }
        80..88 if acknowledged > start => {
            let bytes = rig.random.usize(..40_000);
            let from = Offset(rig.random.i64(start.0..acknowledged.0));
            rig.check_read(id, from, bytes);
        }
        88..91 if !is_cleaned => {
            let timestamp = rig.random.i64(700..1050);
            rig.check_time(id, timestamp);
        }
        91..95 => {
            let depth = if rig.random.bool() { 5 } else { 60 };
            let offset = Offset(rig.random.i64((end.0 - depth).max(0)..=end.0 + 1));
            rig.truncate(id, offset);
        }
        95 if rig.random.u8(..4) == 0 => rig.remove(id),
        97 => rig.store(id).release(id),
        96 if rig.random.u8(..4) == 0 => rig.check_rest(),
        _ => rig.now += Duration::from_secs(8),
    }
}

fn run(seed: u64, ignores_sync: fn(&Path) -> bool, is_inspected: bool) {
    let mut rig = Rig::new(seed);
    rig.disk.ignore_syncs(ignores_sync);
    // Tiny segments put several rolls into one commit or flush, and a tiny cache makes reads cold.
    rig.segment_bytes = [100_000, 100_000, 16 << 10, 3000][rig.random.usize(..4)];
    rig.config.cache_bytes >>= rig.random.u8(..3);
    let small_disk = seed.is_multiple_of(3).then(|| SmallDisk::under(&mut rig));
    let pace = rig.random.usize(2..80);
    for _ in 0..LIVES {
        // Short lives end during recovery, long ones well after it.
        let longest = if rig.random.bool() { 250 } else { 2500 };
        rig.disk.stop_after(rig.random.u64(..longest));
        let cores = rig.random.usize(1..4);
        let forecast = is_inspected.then(|| Forecast::of(&rig));
        if rig.restart(cores).unwrap() {
            forecast.into_iter().for_each(|forecast| forecast.check(&mut rig));
            rig.check_all();
        }
        while !rig.disk.is_stopped() {
            if let Some(disk) = small_disk.as_ref().filter(|_| rig.random.u8(..10) == 0) {
                disk.measure(&rig);
            }
            act(&mut rig);
            for _ in 0..rig.random.usize(..pace) {
                rig.step();
            }
            if rig.random.u32(..1500) == 0 {
                rig.close();
                break;
            }
        }
        // A killed process leaves its unsynced writes visible, and a later power cut takes them.
        if rig.random.u8(..3) > 0 {
            rig.disk.cut_power();
        }
    }
    rig.disk.stop_after(u64::MAX);
    assert!(rig.restart(1).unwrap());
    rig.check_all();
    rig.check_rest();
    if let Some(disk) = small_disk {
        disk.enlarge(&rig);
    }
    for id in rig.ids() {
        rig.check_cleaning_ends(id);
        rig.check_abort_files(id);
    }
}

fn seeds() -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("MILLRACE_SEEDS") else { return 0..300 };
    let (from, to) = range.split_once("..").expect("MILLRACE_SEEDS looks like 0..1000");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn acknowledged_records_survive_any_crash() {
    for seed in seeds() {
        assert!(
            catch_unwind(|| run(seed, |_| false, seed % 2 == 0)).is_ok(),
            "replay with: MILLRACE_SEEDS={seed}..{} cargo test -p millrace-storage any_crash",
            seed + 1
        );
    }
}

#[test]
fn leaving_out_any_kind_of_sync_is_caught() {
    fn is(path: &Path, extension: &str) -> bool {
        path.extension().is_some_and(|found| found == extension)
    }
    type Matches = fn(&Path) -> bool;
    let bugs: [(&str, Matches); 9] = [
        ("commits", |path| is(path, "journal")),
        ("journal headers", |path| is(path, "spare")),
        ("segments", |path| is(path, "log")),
        ("compacted segments", |path| is(path, "partial")),
        ("files of aborts", |path| is(path, "aborts")),
        ("checkpoints", |path| is(path, "checkpoint")),
        ("the journal directory", |path| path == Path::new("/journal")),
        ("the directory of logs", |path| path == Path::new("/replicas")),
        ("a log's directory", |path| path.parent() == Some(Path::new("/replicas"))),
    ];
    for (name, bug) in bugs {
        let caught = (0..300).any(|seed| catch_unwind(|| run(seed, bug, false)).is_err());
        assert!(caught, "not syncing {name} went unnoticed");
    }
}
