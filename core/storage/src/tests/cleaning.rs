//! Retention and compaction, case by case.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchBuilder, Compression};

use super::rig::{Rig, layout};
use crate::layout::{INDEX, PARTIAL, SEGMENT, named};
use crate::{Bounds, Compaction, Disk, Event, LogId, Policy, ReadLimit};

const SECOND: Duration = Duration::from_secs(1);
const KEEP: Policy =
    Policy { segment_age: Duration::MAX, retention: None, retention_bytes: None, compaction: None };
const EAGER: Compaction = Compaction {
    segment_bytes: 1 << 20,
    min_dirty_ratio: 0.0,
    min_lag: Duration::ZERO,
    max_lag: Duration::MAX,
    tombstone_retention: Duration::from_secs(100),
};

impl Rig {
    pub(super) fn tend(&mut self, id: LogId, committed: Offset) {
        self.tend_within(id, Bounds { committed, replicated: committed, stable: committed });
    }

    fn tend_within(&mut self, id: LogId, bounds: Bounds) -> Option<Duration> {
        let (timestamp, now) = (self.timestamp(), self.now);
        let policy = self.models[&id].policy?;
        let wait = self.store(id).tend(id, &policy, bounds, timestamp, now);
        let start = self.store(id).log(id).unwrap().start();
        let model = self.models.get_mut(&id).unwrap();
        assert!(start == model.start || start <= bounds.committed, "uncommitted records went");
        model.start = start;
        let mut newest = HashMap::new();
        for record in model.records(start..bounds.committed) {
            let is_tombstone = record.value.is_none() && record.offset < bounds.replicated;
            model.may_go.extend((record.key.is_none() || is_tombstone).then_some(record.offset));
            model.may_go.extend(newest.insert(record.key, record.offset));
        }
        wait
    }

    pub(super) fn delete_before(&mut self, id: LogId, offset: Offset) {
        self.store(id).delete_before(id, offset);
        let model = self.models.get_mut(&id).unwrap();
        model.start = model.start.max(offset);
    }

    /// Given time, a compacted log holds only live values, and no log has a file to spare.
    pub(super) fn check_cleaning_ends(&mut self, id: LogId) {
        let end = self.models[&id].end();
        for _ in 0..(end.0 - self.models[&id].start.0) / 8 + 6 {
            self.now += Duration::from_secs(61);
            self.tend(id, end);
            self.settle();
        }
        let (kept, model) = (self.read_all(id).unwrap(), &self.models[&id]);
        let live: HashSet<_> =
            kept.iter().flat_map(|it| it.value.as_ref().and(it.key.clone())).collect();
        assert!(!model.compacts() || live.len() == kept.len(), "log {id} is dirty");

        let (disk, directory) = (self.disk.clone(), layout().log(id));
        let Ok(files) = disk.complete(disk.list(&directory.path)).unwrap() else { return };
        let contents = &self.store(id).log(id).unwrap().contents;
        assert!(contents.sealed.iter().all(|segment| segment.next > contents.start));
        for name in [SEGMENT, INDEX].iter().flat_map(|kind| named(&files, kind)) {
            assert!(contents.holds(name), "log {id} left {name:?} behind");
        }
        assert_eq!(named(&files, PARTIAL), []);
    }
}

/// One log, whose every batch has a segment to itself unless `rig.segment_bytes` is raised.
struct Case {
    rig: Rig,
    id: LogId,
    replicated: Option<Offset>,
}

impl Case {
    fn new(policy: Policy) -> Self {
        let mut rig = Rig::new(1);
        rig.segment_bytes = 1;
        rig.restart(1).unwrap();
        let id = rig.create();
        rig.models.get_mut(&id).unwrap().policy = Some(policy);
        Self { rig, id, replicated: None }
    }

    fn compacting(compaction: Compaction) -> Self {
        Self::new(Policy { compaction: Some(compaction), ..KEEP })
    }

    /// Each word is a batch, and each letter a record with that key. Capitals are tombstones.
    fn write_with(&mut self, batches: &str, timestamp: i64, codec: Compression) -> &mut Self {
        for word in batches.split(' ') {
            let mut builder = BatchBuilder::new().compression(codec);
            for letter in word.bytes() {
                let value = letter.is_ascii_lowercase().then_some(&[7; 30][..]);
                builder.push(timestamp, Some(&[letter.to_ascii_lowercase()]), value, &[]);
            }
            assert!(self.rig.append_batch(self.id, builder.finish(), timestamp));
            self.rig.settle();
        }
        self
    }

    fn write(&mut self, batches: &str) -> &mut Self {
        self.write_with(batches, self.rig.timestamp(), Compression::None)
    }

    /// Lets cleaning come to rest, before and after some seconds pass.
    fn wait(&mut self, seconds: u32) -> &mut Self {
        for round in 0..12 {
            self.rig.now += if round == 6 { SECOND * seconds } else { Duration::ZERO };
            let committed = self.rig.models[&self.id].end();
            let replicated = self.replicated.unwrap_or(committed);
            self.rig.tend_within(self.id, Bounds { committed, replicated, stable: committed });
            self.rig.settle();
        }
        self
    }

    /// A letter for each offset, or a dot where there is no record.
    fn shown(&mut self) -> String {
        self.rig.check_all();
        let mut shown = vec![b'.'; self.rig.models[&self.id].end().0 as usize];
        for record in self.rig.read_all(self.id).unwrap() {
            let key = record.key.unwrap()[0];
            shown[record.offset.0 as usize] =
                record.value.map_or(key.to_ascii_uppercase(), |_| key);
        }
        String::from_utf8(shown).unwrap()
    }

    /// The same before and after a power cut.
    #[track_caller]
    fn expect(&mut self, expected: &str) -> &mut Self {
        assert_eq!(self.shown(), expected);
        self.rig.disk.cut_power();
        self.rig.restart(1).unwrap();
        assert_eq!(self.shown(), expected, "after a restart");
        self
    }
}

#[test]
fn segments_expire_by_their_newest_record_and_the_last_one_too() {
    let mut case = Case::new(Policy { retention: Some(10 * SECOND), ..KEEP });
    case.write("ab").wait(5).write("c d").expect("abcd").wait(5).expect("..cd");
    case.wait(5).expect("....").write("e").wait(1).expect("....e");
}

#[test]
fn records_without_timestamps_expire_by_their_arrival() {
    let mut case = Case::new(Policy { retention: Some(10 * SECOND), ..KEEP });
    case.wait(100).write_with("a b", -1, Compression::None).wait(9).expect("ab");
    case.wait(10).expect("..");
}

#[test]
fn records_that_arrive_too_old_can_be_read_for_a_moment() {
    let mut case = Case::new(Policy { retention: Some(10 * SECOND), ..KEEP });
    assert_eq!(case.wait(100).write_with("a b", 0, Compression::None).wait(4).shown(), "ab");
    case.wait(1).expect("..");
}

#[test]
fn a_log_keeps_at_least_its_retention_bytes() {
    let mut case = Case::new(Policy { retention_bytes: Some(250), ..KEEP });
    case.write("a b c d e").wait(0).expect("..cde");
}

#[test]
fn the_wait_is_until_the_next_thing_is_due() {
    let mut case =
        Case::new(Policy { retention: Some(9 * SECOND), segment_age: 4 * SECOND, ..KEEP });
    let bounds = Bounds { committed: Offset(1), replicated: Offset(1), stable: Offset(1) };
    assert_eq!(case.rig.tend_within(case.id, bounds), None);
    case.write("a");
    for (waited, left) in [(1, Some(3)), (3, Some(5)), (5, None)] {
        case.wait(waited);
        assert_eq!(case.rig.tend_within(case.id, bounds), left.map(|it| SECOND * it));
    }
}

#[test]
fn the_last_value_stays_at_its_offset_in_every_codec() {
    for codec in Compression::ALL {
        let mut case = Case::compacting(EAGER);
        case.write_with("abc ad a eb z", 0, codec).wait(0).expect("..c.daebz");
        let limit = ReadLimit { until: Offset(9), bytes: 1, at_least_one: true };
        let first = case.rig.read(case.id, Offset(0), limit).unwrap().unwrap();
        assert_eq!(batch::verify(&first).unwrap().compression(), Some(codec));
    }
}

#[test]
fn more_keys_than_the_table_holds_take_more_passes() {
    let alphabet = "abcdefghijklmnopqrstuvwxyz";
    let mut case = Case::compacting(EAGER);
    case.write(alphabet).write(alphabet).write("a").wait(0).wait(0);
    case.expect(&format!("{}{alphabet}a", ".".repeat(26)));
}

#[test]
fn a_tombstone_stays_for_its_time_and_until_every_replica_has_it() {
    let mut case = Case::compacting(EAGER);
    case.write("a b A z").wait(99).expect(".bAz").replicated = Some(Offset(2));
    case.wait(50).expect(".bAz").replicated = None;
    case.wait(0).expect(".b.z");
    assert_eq!(case.rig.store(case.id).log(case.id).unwrap().purged(), Offset(3));
}

#[test]
fn the_ratio_and_both_lags_decide_when() {
    let mut case = Case::compacting(Compaction { min_lag: 10 * SECOND, ..EAGER });
    case.write("a a z").wait(9).expect("aaz").wait(1).expect(".az");

    let lazy = Compaction { min_dirty_ratio: 0.5, max_lag: 20 * SECOND, ..EAGER };
    let mut case = Case::compacting(lazy);
    assert_eq!(case.write("abcdefg z").wait(0).write("a a").wait(19).shown(), "abcdefgzaa");
    case.wait(1).expect(".bcdefgz.a");
}

#[test]
fn removed_batches_leave_one_blank_and_readers_are_led_past_it() {
    let mut case = Case::compacting(Compaction { segment_bytes: 500, ..EAGER });
    case.write("a a a a a a b c d").wait(0).expect(".....abcd");
    let log = case.rig.store(case.id).log(case.id).unwrap();
    assert_eq!(log.contents.sealed[0].size, batch::HEADER_BYTES as u64);
    assert_eq!((log.skip_blanks(Offset(1)), log.skip_blanks(Offset(6))), (Offset(5), Offset(6)));
}

#[test]
fn a_cleaned_log_is_rebuilt_when_both_checkpoints_are_lost_and_opens_with_either() {
    for lost in [&[0][..], &[1], &[0, 1]] {
        let mut case = Case::new(Policy { compaction: Some(EAGER), ..KEEP });
        case.write("x a b a");
        case.rig.delete_before(case.id, Offset(1));
        case.write("c").wait(0).rig.close();
        for slot in lost {
            case.rig.disk.edit(&layout().log(case.id).checkpoint(*slot), |data| data.fill(1));
        }
        // A rebuilt state knows only the batches that are left.
        let mut store = case.rig.start_bare();
        store.open(case.id);
        while let Some(job) = store.poll_job(case.rig.now) {
            store.handle_done(case.rig.disk.complete(job.run()).unwrap()).unwrap();
        }
        assert!(matches!(store.poll_event(), Some(Event::Opened(_))));
        case.rig.stores = vec![store];
        assert_eq!(case.shown(), "..bac");
    }
}

#[test]
fn deleted_records_stay_deleted_when_either_checkpoint_is_lost() {
    for (start, left) in [(1, ".bcd"), (2, "..cd")] {
        for slot in 0..2 {
            let mut case = Case::new(KEEP);
            case.write("ab c d").rig.age();
            case.rig.delete_before(case.id, Offset(start));
            case.rig.settle();
            case.rig.disk.edit(&layout().log(case.id).checkpoint(slot), |data| data.fill(1));
            case.expect(left);
        }
    }
}

#[test]
fn compacted_segments_stay_in_use_when_either_checkpoint_is_lost() {
    for slot in 0..2 {
        let mut case = Case::compacting(EAGER);
        case.write("a a z").rig.age();
        case.rig.tend(case.id, Offset(3));
        let (disk, directory) = (case.rig.disk.clone(), layout().log(case.id));
        // The pass saves once more as it ends, so the loss must come as the first old file goes.
        while disk.complete(disk.open(&directory.segment(Offset(0)))).unwrap().is_ok() {
            assert!(case.rig.step());
        }
        disk.edit(&directory.checkpoint(slot), |data| data.fill(1));
        case.rig.restart(1).unwrap();
        assert_eq!(case.shown(), ".az");
    }
}

#[test]
fn damage_stops_a_compaction_and_removes_nothing() {
    let mut case = Case::compacting(EAGER);
    case.write("a a a z").rig.age();
    let path = layout().log(case.id).segment(Offset(1));
    case.rig.disk.edit(&path, |data| data[70] ^= 1);
    let end = case.rig.models[&case.id].end();
    case.rig.tend(case.id, end);
    while case.rig.models[&case.id].failure.is_none() {
        case.rig.now = case.rig.store(case.id).deadline().unwrap_or(case.rig.now);
        assert!(case.rig.step(), "the compaction ended without meeting the damage");
    }

    case.rig.disk.edit(&path, |data| data[70] ^= 1);
    super::recovery::delete(&case.rig, &layout().log(case.id).damage_note());
    assert!(case.rig.restart(1).unwrap());
    assert_eq!(case.shown(), "aaaz");
    case.wait(0).expect("..az");
}

#[test]
fn a_read_goes_on_past_blanks_whatever_its_limit() {
    let mut case = Case::compacting(EAGER);
    case.write("a b c c c a z").wait(0);
    let until = case.rig.models[&case.id].end();
    for from in (0..until.0).map(Offset) {
        let limit = ReadLimit { until, bytes: 1, at_least_one: true };
        let read = case.rig.read(case.id, from, limit).unwrap().unwrap();
        assert!(!super::model::records(&read).is_empty(), "from {from}");
    }
}
