//! The list of aborted transactions: in memory, in its files, and after damage.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use millrace_protocol::Offset;
use millrace_protocol::batch::{self, Aborted, BatchBuilder, Marker};

use super::inspection::{byte_of, inspect, readable};
use super::model::header;
use super::recovery::{
    LOG, SMALL, append, base, check_whole, closed, contents, delete, first_segment, flip, written,
};
use super::rig::{Rig, layout};
use super::salvage::{lose_checkpoints, repair_from};
use crate::inspect::{Severity, Source};
use crate::layout::{ABORTS, named};
use crate::salvage::Proof;
use crate::{Aborts, Bounds, Compaction, Disk, LogId, Policy, Read, ReadLimit};

fn batch_of(producer_id: i64) -> Bytes {
    let mut builder = BatchBuilder::new().producer(producer_id, 0, 0).transactional();
    builder.push(0, Some(b"key"), Some(b"value"), &[]);
    builder.finish()
}

fn marker_of(producer_id: i64, commits: bool) -> Bytes {
    Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commits }.encode(0)
}

/// What looking through the batches gives, by first offset.
fn aborts_in(batches: &[Bytes], offsets: Range<Offset>) -> Vec<Aborted> {
    let (mut open, mut all) = (HashMap::new(), Vec::new());
    for batch in batches.iter().filter(|batch| header(batch).is_transactional()) {
        let (producer_id, offset) = (header(batch).producer_id(), header(batch).base_offset());
        let Some(Marker { commits, .. }) = Marker::decode(batch) else {
            open.entry(producer_id).or_insert(offset);
            continue;
        };
        let first = open.remove(&producer_id).filter(|_| !commits);
        all.extend(first.map(|first| Aborted { producer_id, first, marker: offset }));
    }
    all.retain(|aborted| aborted.marker >= offsets.start && aborted.first < offsets.end);
    all.sort_by_key(|aborted| aborted.first);
    all
}

pub(super) fn files(rig: &Rig, id: LogId) -> Vec<PathBuf> {
    let directory = layout().log(id);
    let names = named(&rig.disk.names(&directory.path).unwrap_or_default(), ABORTS);
    names.into_iter().map(|name| directory.file(name, ABORTS)).collect()
}

impl Rig {
    /// Appends a batch or a marker. Producer 0 has long transactions.
    pub(super) fn transact(&mut self, id: LogId) {
        for _ in 0..self.random.usize(1..8) {
            let producer = self.random.i64(0..4);
            let batch = match self.random.u8(..if producer == 0 { 30 } else { 6 }) {
                0 => marker_of(producer, true),
                1..3 => marker_of(producer, false),
                _ => batch_of(producer),
            };
            self.append_batch(id, batch, 0);
        }
    }

    /// Checks the answer and returns where it ends, unless a load has to come first.
    pub(super) fn ask_for_aborts(&mut self, id: LogId, offsets: Range<Offset>) -> Option<Offset> {
        let Aborts::Ready { list, until } = self.store(id).aborted(id, offsets.clone()).unwrap()
        else {
            self.models.get_mut(&id).unwrap().awaits_load = true;
            return None;
        };
        let batches = &self.models[&id].batches;
        let is_boundary = batches.iter().any(|batch| header(batch).next_offset() == until);
        assert!(
            until == offsets.end || (is_boundary && offsets.start < until && until < offsets.end)
        );
        assert_eq!(list, aborts_in(batches, offsets.start..until), "log {id}, {offsets:?}");
        Some(until)
    }

    pub(super) fn check_all_aborts(&mut self, id: LogId) {
        let model = &self.models[&id];
        let (mut from, end) = (model.start, model.end());
        while from < end && !self.models[&id].compacts() && !self.disk.is_stopped() {
            match self.ask_for_aborts(id, from..end) {
                Some(until) => from = until,
                None => self.settle(),
            }
        }
    }

    /// At rest, the files are those listed, none is passed, and less than a file's worth is in memory.
    pub(super) fn check_abort_files(&mut self, id: LogId) {
        let (found, per_file) = (files(self, id), self.config.aborts_per_file);
        let contents = &self.store(id).log(id).unwrap().contents;
        let listed = contents.aborts.files.iter().map(|file| file.path(&layout().log(id)));
        assert_eq!(found, Vec::from_iter(listed), "the files of log {id}");
        assert!(contents.aborts.files.iter().all(|file| file.last >= contents.aborts_floor()));
        assert!(contents.aborts.recent.len() < per_file);
    }

    /// A letter is a batch of that producer, a capital its abort, and a digit the commit of `a` and so on.
    fn act(&mut self, script: &str) {
        for letter in script.bytes().filter(|letter| *letter != b' ') {
            let batch = match letter {
                b'a'..=b'z' => batch_of((letter - b'a').into()),
                b'A'..=b'Z' => marker_of((letter - b'A').into(), false),
                _ => marker_of((letter - b'1').into(), true),
            };
            while !self.append_batch(LOG, batch.clone(), 0) {
                self.settle();
            }
        }
        self.settle();
    }

    #[track_caller]
    fn expect_files(&mut self, count: usize) {
        self.settle();
        self.check_all_aborts(LOG);
        self.check_abort_files(LOG);
        assert_eq!(files(self, LOG).len(), count);
    }
}

/// Three aborts go into a file.
fn running(script: &str) -> Rig {
    let mut rig = written(&[]);
    rig.act(script);
    rig
}

pub(super) fn stopped(script: &str) -> Rig {
    let mut rig = running(script);
    rig.close();
    rig
}

/// Two files and one more abort, where `z` begins first and ends in the second file.
const SEVEN: &str = "z aA bB a1 cC aA Z b aA B";

#[test]
fn the_list_survives_a_power_cut_a_change_of_core_and_the_loss_of_its_checkpoints() {
    let mut rig = running(SEVEN);
    rig.expect_files(2);
    rig.disk.cut_power();
    assert!(rig.restart(2).unwrap());
    rig.expect_files(2);
    rig.store(LOG).release(LOG);
    rig.expect_files(2);
    rig.close();
    lose_checkpoints(&rig);
    check_whole(rig).expect_files(2);
}

#[test]
fn a_window_learns_of_a_long_transaction_that_a_later_file_takes() {
    let mut rig = running("z aA aA aA");
    rig.expect_files(1);
    rig.act("Z");
    rig.expect_files(1);
    rig.act("aA aA");
    rig.expect_files(2);
}

#[test]
fn a_reader_needs_one_load_however_many_files_end_transactions_that_it_meets() {
    let mut rig = written(&[]);
    (0..200).for_each(|id| assert!(rig.append_batch(LOG, batch_of(id), 0)));
    (0..200).for_each(|id| assert!(rig.append_batch(LOG, marker_of(id, false), 0)));
    rig.settle();
    let offsets = Offset(0)..Offset(400);
    assert_eq!(rig.ask_for_aborts(LOG, offsets.clone()), None);
    rig.settle();
    assert_eq!((rig.ask_for_aborts(LOG, offsets), rig.models[&LOG].loads), (Some(Offset(203)), 1));
    rig.expect_files(66);
}

#[test]
fn an_answer_is_kept_short_and_the_checkpoint_small() {
    let mut rig = Rig::new(1);
    rig.config.aborts_per_file = crate::aborts::PER_FILE;
    assert!(rig.restart(1).unwrap());
    rig.create();
    rig.act(&"aA".repeat(2000));
    assert_eq!(rig.ask_for_aborts(LOG, Offset(0)..Offset(4000)), Some(Offset(2048)));
    rig.act(&"aA".repeat(50));
    rig.expect_files(1);
    assert_eq!(rig.store(LOG).log(LOG).unwrap().contents.aborts.recent.len(), 2);
}

#[test]
fn a_cut_at_any_offset_takes_its_aborts_along() {
    for end in 0..16 {
        let mut rig = running(SEVEN);
        rig.truncate(LOG, Offset(end));
        rig.expect_files(usize::from(end > 8) + usize::from(end > 14));
        rig.act("A Z aA aA aA");
        rig.disk.cut_power();
        check_whole(rig).check_abort_files(LOG);
    }
}

#[test]
fn files_go_when_the_start_passes_them_and_when_the_log_starts_afresh() {
    let mut rig = running(SEVEN);
    rig.delete_before(LOG, Offset(8));
    rig.expect_files(2);
    rig.delete_before(LOG, Offset(9));
    rig.expect_files(1);
    rig.restart_log(LOG, Offset(15));
    rig.expect_files(0);
}

#[test]
fn a_file_outlasts_the_reads_and_the_pass_that_know_of_it() {
    let mut rig = running(SEVEN);
    assert_eq!(rig.ask_for_aborts(LOG, Offset(0)..Offset(9)), None);
    rig.delete_before(LOG, Offset(16));
    rig.expect_files(0);
    assert!(rig.models[&LOG].failure.is_none());

    let mut rig = running(SEVEN);
    let compaction = Some(Compaction {
        segment_bytes: 1 << 20,
        min_dirty_ratio: 0.0,
        min_lag: Duration::ZERO,
        max_lag: Duration::MAX,
        tombstone_retention: Duration::MAX,
    });
    let (segment_age, retention, retention_bytes) = (Duration::from_secs(1), None, None);
    let policy = Policy { segment_age, retention, retention_bytes, compaction };
    let end = rig.models[&LOG].end();
    let bounds = Bounds { committed: end, replicated: end, stable: end };
    while !rig.store(LOG).log(LOG).unwrap().was_compacted() {
        rig.settle();
        rig.now += segment_age;
        let (timestamp, now) = (rig.timestamp(), rig.now);
        rig.store(LOG).tend(LOG, &policy, bounds, timestamp, now);
        rig.step();
    }
    // The pass has yet to read its first file.
    rig.delete_before(LOG, Offset(16));
    for _ in 0..5 {
        rig.age();
    }
    assert!(rig.models[&LOG].failure.is_none());
    assert_eq!(rig.store(LOG).log(LOG).unwrap().contents.history.cleaned, end);
    rig.expect_files(0);
}

#[test]
fn a_stray_file_goes_at_the_next_start() {
    let rig = stopped(SEVEN);
    let stray = layout().log(LOG).file(Offset(16).into(), ABORTS);
    rig.disk.complete(rig.disk.create(&stray)).unwrap().unwrap();
    let kinds = Vec::from_iter(inspect(&rig).0.iter().map(|it| it.problem.kind()));
    assert_eq!(kinds, ["leftover"]);
    check_whole(rig).expect_files(2);
}

#[test]
fn files_are_owed_to_the_disk_until_they_are_written() {
    let mut rig = running("");
    let mut append = |batch| assert!(rig.append_batch(LOG, batch, 0));
    (0..150).for_each(|id| append(batch_of(id)));
    (0..150).for_each(|id| append(marker_of(id, false)));
    assert!(rig.config.space.owed().files >= 50);
    rig.expect_files(50);
    assert!(rig.config.space.owed().files < 10);
}

/// The whole list as a start finds it, and the offsets of the markers.
fn reopen(rig: &Rig) -> (Vec<(i64, i64)>, Vec<i64>) {
    rig.disk.lose_unsynced();
    let mut store = rig.start_bare();
    let (findings, logs) = inspect(rig);
    assert!(findings.iter().all(|it| it.severity() != Severity::Damage), "{findings:?}");
    let stored = readable(&logs[&LOG]);
    let markers = batch::split(&stored).filter(|(_, batch)| Marker::decode(batch).is_some());
    store.open(LOG);
    while let Some(job) = store.poll_job(rig.now) {
        store.handle_done(rig.disk.complete(job.run()).unwrap()).unwrap();
    }
    let source = store.abort_source(LOG);
    let list = rig.disk.complete(source.within(&rig.disk, Offset(0)..Offset(99))).unwrap().unwrap();
    (
        list.iter().map(|aborted| (aborted.first.0, aborted.marker.0)).collect(),
        markers.map(|(header, _)| header.base_offset().0).collect(),
    )
}

fn repair(rig: &Rig) -> Option<Vec<Range<Offset>>> {
    Some(repair_from(rig, Rc::new(rig.disk.clone()), Proof::Strict)?.lost)
}

const SEVEN_LISTED: [(i64, i64); 7] =
    [(0, 11), (1, 2), (3, 4), (7, 8), (9, 10), (12, 15), (13, 14)];

#[test]
fn a_bad_file_takes_the_log_offline_and_a_repair_rebuilds_it() {
    type Harm = fn(&Rig, &[PathBuf]);
    let harms: [(&[&str], Harm); 4] = [
        (&["bad-aborts"], |rig, files| flip(rig, &files[1], 25)),
        (&["bad-aborts"], |rig, files| rig.disk.edit(&files[1], Vec::clear)),
        (&["bad-aborts"], |rig, files| {
            let other = contents(rig, &files[0]);
            rig.disk.edit(&files[1], |data| data.clone_from(&other));
        }),
        (&["offline", "missing"], |rig, files| delete(rig, &files[1])),
    ];
    for (kinds, harm) in harms {
        let mut rig = stopped(SEVEN);
        let files = files(&rig, LOG);
        harm(&rig, &files);
        let found =
            Vec::from_iter(inspect(&rig).0.into_iter().map(|it| (it.problem.kind(), it.path)));
        assert_eq!(found, Vec::from_iter(kinds.iter().map(|kind| (*kind, files[1].clone()))));

        assert!(rig.restart(1).unwrap());
        if rig.store(LOG).log(LOG).is_some() {
            // It has the long transaction that begins here.
            assert_eq!(rig.ask_for_aborts(LOG, Offset(0)..Offset(1)), None);
            rig.settle();
        }
        assert!(rig.models[&LOG].failure.as_ref().unwrap().names(&files[1]));
        rig.close();
        assert_eq!(repair(&rig), Some(vec![]));
        assert_eq!(reopen(&rig).0, SEVEN_LISTED);
    }
}

/// The checkpoint has a copy of the last block, so more follows the marker.
fn without_marker(offset: usize) -> Rig {
    let mut rig = running(SEVEN);
    append(&mut rig, &[5000]);
    rig.close();
    flip(&rig, &first_segment(), byte_of(&rig, offset) + 70);
    rig
}

#[test]
fn a_repair_puts_a_lost_abort_marker_back_wherever_it_is_interrupted() {
    for steps in 0.. {
        let rig = without_marker(2);
        rig.disk.stop_after(steps);
        let lost = repair(&rig);
        rig.disk.cut_power();
        rig.disk.stop_after(u64::MAX);
        if lost.is_none() {
            repair(&rig).unwrap();
        }
        assert_eq!(reopen(&rig), (SEVEN_LISTED.into(), vec![2, 4, 6, 8, 10, 11, 14, 15]));
        if let Some(lost) = lost {
            assert_eq!(lost, [Offset(2)..Offset(3)]);
            break;
        }
    }
}

#[test]
fn a_lost_commit_marker_does_not_abort_its_transaction_with_the_next() {
    let rig = without_marker(6);
    assert_eq!(repair(&rig), Some(vec![Offset(6)..Offset(7)]));
    assert_eq!(reopen(&rig).0, SEVEN_LISTED);
}

#[test]
fn the_windows_of_a_fetch_over_many_logs_do_not_put_each_other_out() {
    let mut rig = written(&[]);
    let ids = Vec::from_iter((0..64).map(|_| rig.create()));
    let offsets = Offset(0)..Offset(6);
    for &id in &ids {
        for batch in [(); 3].into_iter().flat_map(|()| [batch_of(0), marker_of(0, false)]) {
            while !rig.append_batch(id, batch.clone(), 0) {
                rig.settle();
            }
        }
    }
    rig.settle();
    assert!(ids.iter().all(|id| rig.ask_for_aborts(*id, offsets.clone()).is_none()));
    rig.settle();
    assert!(ids.iter().all(|id| rig.ask_for_aborts(*id, offsets.clone()).is_some()));
}

#[test]
fn a_cold_read_that_the_list_cuts_short_reads_no_further() {
    let mut rig = check_whole(closed(&[SMALL; 40]));
    let mut extent_until = |batch| loop {
        let limit = ReadLimit { until: base(&rig, batch), bytes: 1 << 20, at_least_one: true };
        match rig.store(LOG).read(LOG, Offset(0), limit).unwrap() {
            Read::Cold(extent) => return extent,
            Read::Loading => rig.settle(),
            Read::Cached(_) => panic!("nothing is cached after a start"),
        }
    };
    let (short, long) = (extent_until(1), extent_until(39));
    assert!(short.buffer_bytes() < long.buffer_bytes() && short.following().is_none());
}
