//! An inspection foretells what recovery does, and names each kind of damage.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use millrace_protocol::Offset;
use millrace_protocol::batch::{self, BatchBuilder};

use super::model::{Ends, records};
use super::recovery::{
    LARGE, LOG, SMALL, base, closed, delete, first_segment, flip, journal, written,
};
use super::rig::{Rig, layout};
use crate::inspect::{Finding, Inspector, Limits, LogView, Severity, Source};
use crate::{BLOCK, Disk, Index, LogId, segment};

pub(super) fn inspector(rig: &Rig, source: Rc<dyn Source>) -> Inspector<Ends> {
    let first_journal_bytes = rig.config.first_journal_bytes;
    let limits =
        Limits { journal_memory_bytes: 30_000, first_journal_bytes, inflated_bytes: 1 << 20 };
    Inspector::open(source, layout(), limits).unwrap()
}

pub(super) fn inspect(rig: &Rig) -> (Vec<Finding>, BTreeMap<LogId, LogView<Ends>>) {
    let inspector = inspector(rig, Rc::new(rig.disk.clone()));
    let mut findings = inspector.findings.clone();
    findings.retain(|finding| finding.path != layout().catalog());
    // What is left of a removed log may be in any state.
    let mut wanted = inspector.replicas.clone();
    wanted.retain(|replica| rig.models.contains_key(&replica.id));
    let logs = inspector.logs(&wanted).map(Result::unwrap).map(|(replica, log)| {
        log.verify(|finding| findings.push(finding));
        (replica.id, log)
    });
    let logs = logs.collect();
    (findings, logs)
}

pub(super) fn readable(log: &LogView<Ends>) -> Vec<u8> {
    let batches = log.segments.iter().flat_map(|segment| log.batches(segment));
    batches.flatten().map(|batch| batch.data).collect::<Vec<_>>().concat()
}

/// Each log's offsets and batches, as seen between a crash and the next start.
pub(super) struct Forecast(BTreeMap<LogId, (Range<Offset>, Vec<u8>)>);

impl Forecast {
    pub(super) fn of(rig: &Rig) -> Self {
        let (findings, logs) = inspect(rig);
        let damage = findings.iter().find(|finding| finding.severity() == Severity::Damage);
        assert_eq!(damage, None, "a crash alone is no damage");
        Self(logs.iter().map(|(id, log)| (*id, (log.start..log.end(), readable(log)))).collect())
    }

    pub(super) fn check(mut self, rig: &mut Rig) {
        for id in rig.ids() {
            let (offsets, batches) = self.0.remove(&id).unwrap_or_default();
            let model = &rig.models[&id];
            assert_eq!(offsets, model.start..model.end(), "the offsets of log {id}");
            let mut shown =
                records(&batches).into_iter().skip_while(|it| it.offset < offsets.start).peekable();
            for record in model.records(offsets.clone()) {
                let is_shown = shown.next_if_eq(&record).is_some();
                assert!(
                    is_shown || model.may_go.contains(&record.offset),
                    "log {id} lacks {}",
                    record.offset
                );
            }
            assert_eq!(shown.next(), None);
        }
    }
}

#[track_caller]
fn check(rig: &Rig, kinds: &[&str]) -> Vec<Finding> {
    let (findings, _) = inspect(rig);
    let found = Vec::from_iter(findings.iter().map(|finding| finding.problem.kind()));
    assert_eq!(found, kinds, "{findings:#?}");
    findings
}

pub(super) fn byte_of(rig: &Rig, batch: usize) -> usize {
    rig.models[&LOG].batches[..batch].iter().map(|batch| batch.len()).sum()
}

pub(super) fn in_log(name: &str) -> PathBuf {
    layout().log(LOG).path.join(name)
}

fn shorten(rig: &Rig, path: &Path, length: usize) {
    rig.disk.edit(path, |data| data.truncate(length));
}

/// Three segments, of two batches each.
pub(super) fn rolled() -> Rig {
    closed(&[LARGE; 6])
}

#[test]
fn records_that_only_the_journal_holds_are_shown_and_nothing_is_written() {
    let rig = written(&[SMALL; 3]);
    assert!(rig.disk.length(&first_segment()).is_err());
    let before = rig.disk.bytes_written();
    let (findings, logs) = inspect(&rig);
    assert_eq!(findings, []);
    assert_eq!(readable(&logs[&LOG]), rig.models[&LOG].batches.concat());
    assert_eq!(rig.disk.bytes_written(), before);
}

#[test]
fn a_flip_in_any_byte_of_a_batch_is_pinned_to_it_and_the_rest_is_read() {
    let rig = closed(&[100, 100, 100, LARGE]);
    let mut others = rig.models[&LOG].batches.clone();
    others.remove(1);
    for byte in byte_of(&rig, 1)..byte_of(&rig, 2) {
        for bit in [1, 4, 128] {
            rig.disk.edit(&first_segment(), |data| data[byte] ^= bit);
            let found = check(&rig, &["bad-batch"]).remove(0);
            let place = (
                first_segment(),
                Some(byte_of(&rig, 1) as u64),
                Some(base(&rig, 1)..base(&rig, 2)),
            );
            assert_eq!((found.path, found.byte, found.offsets), place, "byte {byte}");
            assert_eq!(readable(&inspect(&rig).1[&LOG]), others.concat());
            rig.disk.edit(&first_segment(), |data| data[byte] ^= bit);
        }
    }
    check(&rig, &[]);
}

#[test]
fn malformed_records_under_a_right_checksum_are_damage() {
    let (mut rig, mut builder) = (written(&[SMALL]), BatchBuilder::new());
    builder.push(0, None, Some(b"value"), &[]);
    let mut bytes = builder.finish().to_vec();
    bytes[batch::HEADER_BYTES] ^= 4;
    // Stamping another time renews the checksum.
    rig.append_batch(LOG, bytes.into(), 7);
    rig.settle();
    assert_eq!(check(&rig, &["bad-batch"])[0].byte, Some(byte_of(&rig, 1) as u64));
}

#[test]
fn a_torn_tail_is_harmless_unless_it_was_acknowledged() {
    let rig = written(&[SMALL; 3]);
    flip(&rig, &journal(), 3 * BLOCK + 500);
    assert_eq!(check(&rig, &["torn-tail"])[0].byte, Some(3 * BLOCK as u64));
    assert_eq!(inspect(&rig).1[&LOG].end(), base(&rig, 2));

    let rig = written(&[LARGE]);
    rig.disk.edit(&first_segment(), |data| data.extend([7; 2 * BLOCK]));
    check(&rig, &["torn-tail", "restorable"]);

    let rig = written(&[LARGE, SMALL, SMALL]);
    flip(&rig, &first_segment(), 500);
    let found = check(&rig, &["offline", "bad-batch"]).remove(1);
    assert_eq!((found.byte, found.offsets), (Some(0), Some(Offset(0)..base(&rig, 1))));

    let rig = closed(&[SMALL]);
    flip(&rig, &first_segment(), BLOCK - 1);
    check(&rig, &["stray-tail"]);
}

#[test]
fn a_damaged_journal_is_named_and_its_whole_commits_are_read() {
    for byte in [2 * BLOCK, 2 * BLOCK + 500] {
        let rig = written(&[SMALL; 3]);
        flip(&rig, &journal(), byte);
        let found = check(&rig, &["bad-journal", "offline", "bad-batch"]);
        assert_eq!(found[0].byte, Some(2 * BLOCK as u64));
        let batches = &rig.models[&LOG].batches;
        assert_eq!(readable(&inspect(&rig).1[&LOG]), [&batches[0][..], &batches[2]].concat());
    }
    let rig = written(&[SMALL; 3]);
    flip(&rig, &journal(), 5);
    assert_eq!(check(&rig, &["bad-journal"])[0].byte, Some(0));
    delete(&rig, &journal());
    check(&rig, &["missing"]);
    let rig = written(&[SMALL; 3]);
    shorten(&rig, &journal(), 2 * BLOCK);
    check(&rig, &["bad-journal", "offline"]);
}

#[test]
fn missing_and_short_segments_name_their_offsets() {
    for segment in 0..3 {
        let rig = rolled();
        let view = inspect(&rig).1[&LOG].segments[segment].clone();
        shorten(&rig, &view.path, byte_of(&rig, 2 * segment + 1) - byte_of(&rig, 2 * segment) + 99);
        let kinds = if segment == 2 { &["offline", "bad-batch"][..] } else { &["bad-batch"] };
        let lost = base(&rig, 2 * segment + 1)..view.offsets().end;
        assert_eq!(check(&rig, kinds).pop().unwrap().offsets, Some(lost));

        delete(&rig, &view.path);
        let found = check(&rig, &["offline", "missing"]).remove(1);
        assert_eq!((&found.path, found.offsets), (&view.path, Some(view.offsets())));
        assert_eq!(batch::split(&readable(&inspect(&rig).1[&LOG])).count(), 4);
    }
}

#[test]
fn a_note_of_damage_is_reported_beside_its_cause() {
    let mut rig = rolled();
    delete(&rig, &first_segment());
    assert!(rig.restart(1).unwrap());
    assert_eq!(check(&rig, &["offline", "offline", "missing"])[0].path, in_log("damaged"));
}

#[test]
fn what_the_broker_can_do_without_is_a_warning() {
    let harms: [fn(&Rig, &Path); 3] =
        [|rig, path| flip(rig, path, 20), |rig, path| shorten(rig, path, 20), delete];
    let files = [
        ("00000000000000000000.index", "lost-index"),
        ("0.checkpoint", "lost-checkpoint"),
        ("1.checkpoint", "lost-checkpoint"),
    ];
    for (harm, (name, kind)) in harms.iter().flat_map(|harm| files.map(|file| (harm, file))) {
        let rig = rolled();
        harm(&rig, &in_log(name));
        let found = check(&rig, &[kind]).remove(0);
        assert_eq!((found.severity(), found.path), (Severity::Warning, in_log(name)));
        assert_eq!(readable(&inspect(&rig).1[&LOG]), rig.models[&LOG].batches.concat());
    }

    let rig = closed(&[SMALL]);
    flip(&rig, &first_segment(), 100);
    assert_eq!(check(&rig, &["restorable"])[0].byte, Some(100));
    let rig = rolled();
    flip(&rig, &first_segment(), byte_of(&rig, 2) + 1);
    check(&rig, &["padding"]);
}

#[test]
fn without_checkpoints_the_segments_are_still_read() {
    let rig = rolled();
    delete(&rig, &in_log("0.checkpoint"));
    delete(&rig, &in_log("1.checkpoint"));
    check(&rig, &["lost-checkpoints"]);
    flip(&rig, &first_segment(), 500);
    check(&rig, &["lost-checkpoints", "offline", "bad-batch"]);
    assert_eq!(readable(&inspect(&rig).1[&LOG]), rig.models[&LOG].batches[1..].concat());
}

#[test]
fn an_index_with_a_right_checksum_and_a_wrong_entry_is_damage() {
    let mut rig = rolled();
    let segment = rig.store(LOG).log(LOG).unwrap().contents.sealed[0];
    let (mut index, directory) = (Index::default(), layout().log(LOG));
    index.note(Offset(0), 0, i64::MIN);
    index.note(base(&rig, 1), 20_000, 0);
    rig.disk.complete(segment::save_index(&rig.disk, &directory, segment, index)).unwrap().unwrap();
    assert_eq!(check(&rig, &["wrong-index"])[0].path, directory.index(Offset(0)));
}

#[test]
fn stray_files_are_told_from_foreign_ones() {
    let rig = rolled();
    for path in
        [in_log("notes"), in_log("00000000000000000000-1.partial"), layout().journals().join("x")]
    {
        rig.disk.complete(rig.disk.create(&path)).unwrap().unwrap();
    }
    check(&rig, &["foreign", "foreign", "leftover"]);
}
