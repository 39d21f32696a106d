//! A repair keeps every batch that is provably in its place, and nothing else.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use millrace_protocol::batch::{self, BatchBuilder, HEADER_BYTES, Stamp};
use millrace_protocol::{LeaderEpoch, Offset};

use super::inspection::{byte_of, in_log, inspect, inspector, readable, rolled};
use super::model::header;
use super::recovery::{
    LARGE, LOG, SMALL, append, base, closed, contents, delete, first_segment, flip, journal,
    written,
};
use super::rig::{Rig, layout};
use crate::inspect::{Replica, Severity, Source, Standing};
use crate::salvage::{Proof, Report};
use crate::simulation::SimulatedDisk;
use crate::{BLOCK, Event, recovery};

/// `None` if the disk stops first.
pub(super) fn repair_from(rig: &Rig, source: Rc<dyn Source>, proof: Proof) -> Option<Report> {
    let (inspector, before) = (inspector(rig, source), rig.disk.bytes_written());
    let wanted = [Replica { standing: Standing::Unnamed, id: LOG }];
    let plan = inspector.plans(&wanted, proof).next().unwrap().1.unwrap();
    assert_eq!(rig.disk.bytes_written(), before, "a plan writes nothing");
    let report = plan.report.clone();
    rig.disk.complete(plan.carry_out(&rig.disk))?.unwrap();
    Some(report)
}

fn repair(rig: &Rig, proof: Proof) -> Report {
    repair_from(rig, Rc::new(rig.disk.clone()), proof).unwrap()
}

fn offsets(rig: &Rig, Range { start, end }: Range<usize>) -> Range<Offset> {
    base(rig, start)..header(&rig.models[&LOG].batches[end - 1]).next_offset()
}

/// After a power cut and a start, the log is sound and has every batch but the lost ones.
#[track_caller]
fn check_log(rig: &Rig, lost: Range<usize>) {
    rig.disk.lose_unsynced();
    rig.start_bare();
    let (mut findings, logs) = inspect(rig);
    findings.retain(|it| it.severity() != Severity::Harmless && it.problem.kind() != "lost-index");
    assert_eq!(findings, []);
    let (mut expected, stored) = (rig.models[&LOG].batches.clone(), readable(&logs[&LOG]));
    expected.drain(lost);
    let kept = batch::split(&stored).filter(|(header, _)| header.record_count() > 0);
    assert!(kept.map(|(_, batch)| batch).eq(expected.iter().map(|it| &it[..])), "other batches");
    assert_eq!(logs[&LOG].end(), rig.models[&LOG].end());
}

#[track_caller]
fn check(rig: &Rig, lost: Range<usize>) -> Report {
    let report = repair(rig, Proof::Strict);
    assert_eq!(report.lost, Vec::from_iter((!lost.is_empty()).then(|| offsets(rig, lost.clone()))));
    check_log(rig, lost);
    report
}

pub(super) fn lose_checkpoints(rig: &Rig) {
    ["0.checkpoint", "1.checkpoint"].iter().for_each(|name| delete(rig, &in_log(name)));
}

fn zero(rig: &Rig, path: &Path, bytes: Range<usize>) {
    rig.disk.edit(path, |data| data[bytes].fill(0));
}

#[test]
fn a_flip_costs_at_most_its_batch_and_nothing_if_the_field_follows_from_others() {
    for (byte, has_checkpoints) in (0..HEADER_BYTES + 9).flat_map(|it| [(it, true), (it, false)]) {
        let rig = closed(&[100, 100, 100, 5000]);
        flip(&rig, &first_segment(), byte_of(&rig, 1) + byte);
        if !has_checkpoints {
            lose_checkpoints(&rig);
        }
        check(&rig, if (8..=16).contains(&byte) { 0..0 } else { 1..2 });
    }
}

#[test]
fn the_original_is_kept_and_sound_segments_stay_where_they_are() {
    let rig = rolled();
    flip(&rig, &first_segment(), 500);
    let (damaged, second) =
        (contents(&rig, &first_segment()), layout().log(LOG).segment(base(&rig, 2)));
    assert!(!check(&rig, 0..1).is_end_unknown);
    let originals = layout().originals().join("0-1");
    assert_eq!(contents(&rig, &originals.join(first_segment().file_name().unwrap())), damaged);
    assert_eq!(rig.disk.names(&originals).unwrap().len(), 4);
    assert!(rig.disk.length(&second).is_ok());
}

#[test]
fn a_missing_or_short_segment_keeps_its_offsets_with_or_without_a_start_in_between() {
    for (segment, variant) in (0..3).flat_map(|it| (0..4).map(move |variant| (it, variant))) {
        let rig = rolled();
        let path = layout().log(LOG).segment(base(&rig, 2 * segment));
        let first_bytes = rig.models[&LOG].batches[2 * segment].len();
        match variant % 2 {
            0 => delete(&rig, &path),
            _ => rig.disk.edit(&path, |data| data.truncate(first_bytes + 99)),
        }
        if variant >= 2 {
            rig.start_bare();
            let directory = layout().log(LOG);
            let opening = recovery::recover::<_, super::model::Ends>(
                &rig.disk,
                &directory,
                Default::default(),
            );
            _ = rig.disk.complete(opening);
        }
        check(&rig, 2 * segment + variant % 2..2 * segment + 2);
    }
}

#[test]
fn without_checkpoints_an_index_or_a_header_still_shows_the_offsets() {
    let rig = rolled();
    lose_checkpoints(&rig);
    delete(&rig, &first_segment());
    assert!(check(&rig, 0..2).is_end_unknown);

    let rig = rolled();
    lose_checkpoints(&rig);
    flip(&rig, &layout().log(LOG).segment(base(&rig, 4)), LARGE + 5000);
    check(&rig, 5..6);
}

/// Batch 1 has three records. The last one's value is a batch for its own offset, less the final
/// zero, which the outer record supplies. So the two end together, and batch 2 follows both.
fn with_planted_batch() -> (Rig, usize) {
    let mut rig = written(&[SMALL]);
    let mut inner = BatchBuilder::new();
    inner.push(0, None, Some(b"forged"), &[]);
    let (mut inner, base_offset) =
        (Vec::from(inner.finish()), Offset(rig.models[&LOG].end().0 + 2));
    Stamp { base_offset, leader_epoch: LeaderEpoch(3), max_timestamp: 0, log_append_time: false }
        .apply(&mut inner);
    let mut outer = BatchBuilder::new();
    for value in [&[7; 300], &[8; 300], &inner[..inner.len() - 1]] {
        outer.push(0, None, Some(value), &[]);
    }
    rig.append_batch(LOG, outer.finish(), 0);
    rig.settle();
    append(&mut rig, &[SMALL, LARGE, LARGE]);
    rig.close();
    let inner_at = byte_of(&rig, 2) - inner.len();
    assert!(batch::verify(&contents(&rig, &first_segment())[inner_at..]).is_ok());
    (rig, inner_at)
}

fn forget_journals(rig: &Rig) {
    for name in rig.disk.names(&layout().journals()).unwrap() {
        delete(rig, &layout().journals().join(name));
    }
}

#[test]
fn a_batch_inside_a_value_is_never_taken_for_one() {
    let (rig, inner_at) = with_planted_batch();
    let outer_at = byte_of(&rig, 1);
    let length = (inner_at - outer_at - 12) as u32;
    rig.disk.edit(&first_segment(), |data| {
        data[outer_at + 8..][..4].copy_from_slice(&length.to_be_bytes())
    });
    forget_journals(&rig);
    check(&rig, 0..0);

    let (rig, _) = with_planted_batch();
    flip(&rig, &first_segment(), outer_at + 100);
    forget_journals(&rig);
    check(&rig, 1..2);

    // A retired journal knows where the next batch starts. Without it, only the index knows a place.
    let (rig, _) = with_planted_batch();
    zero(&rig, &first_segment(), outer_at..outer_at + 512);
    check(&rig, 1..2);
    let (rig, _) = with_planted_batch();
    zero(&rig, &first_segment(), outer_at..outer_at + 512);
    forget_journals(&rig);
    assert!(check(&rig, 1..4).unproven > 0);
}

#[test]
fn a_weaker_proof_keeps_what_lies_between_a_destroyed_header_and_the_next_index_entry() {
    let rig = closed(&[SMALL, SMALL, SMALL, LARGE, LARGE]);
    zero(&rig, &first_segment(), byte_of(&rig, 1)..byte_of(&rig, 1) + 512);
    forget_journals(&rig);
    assert_eq!(repair(&rig, Proof::Consecutive).lost, [offsets(&rig, 1..2)]);
    check_log(&rig, 1..2);
}

#[test]
fn a_damaged_journal_gives_each_whole_commit_with_or_without_a_start_in_between() {
    for (byte, lost) in [(5, 0..0), (2 * BLOCK + 500, 1..2), (2 * BLOCK, 1..2)] {
        for starts in [false, true] {
            let rig = written(&[SMALL; 4]);
            flip(&rig, &journal(), byte);
            if starts {
                rig.start_bare();
                rig.disk.complete(crate::distrust(
                    &rig.disk,
                    &layout(),
                    &[LOG][..usize::from(byte == 5)],
                ));
            }
            check(&rig, lost.clone());
        }
    }
}

#[test]
fn the_offsets_in_a_log_s_last_commit_are_not_given_out_again_though_it_is_broken() {
    let mut rig = written(&[SMALL; 2]);
    let other = rig.create();
    assert!(rig.append(other, SMALL));
    rig.settle();
    flip(&rig, &journal(), 2 * BLOCK + 500);
    assert!(check(&rig, 1..2).is_end_unknown);
}

#[test]
fn an_acknowledged_bypass_keeps_its_offsets_after_its_journal_is_gone() {
    let rig = written(&[SMALL, LARGE, SMALL]);
    zero(&rig, &first_segment(), 2 * BLOCK..3 * BLOCK);
    rig.start_bare();
    forget_journals(&rig);
    check(&rig, 1..2);
}

#[derive(Debug)]
struct BadBlock(SimulatedDisk, u64);

impl Source for BadBlock {
    fn names(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.0.names(directory)
    }

    fn length(&self, path: &Path) -> io::Result<u64> {
        self.0.length(path)
    }

    fn bytes(&self, path: &Path, at: u64, length: usize) -> io::Result<Vec<u8>> {
        match path == first_segment() && (at..at + length as u64).contains(&self.1) {
            true => Err(io::ErrorKind::InvalidData.into()),
            false => self.0.bytes(path, at, length),
        }
    }
}

#[test]
fn a_block_that_cannot_be_read_costs_only_its_batch() {
    let rig = rolled();
    repair_from(&rig, Rc::new(BadBlock(rig.disk.clone(), 9000)), Proof::Strict).unwrap();
    check_log(&rig, 0..1);
}

#[test]
fn a_power_cut_at_any_step_leaves_a_repair_that_can_be_repeated() {
    for has_checkpoints in [true, false] {
        for steps in 1.. {
            let mut rig = closed(&[LARGE; 3]);
            assert!(rig.restart(1).unwrap());
            append(&mut rig, &[SMALL; 2]);
            flip(&rig, &first_segment(), 500);
            let damaged = contents(&rig, &first_segment());
            if !has_checkpoints {
                lose_checkpoints(&rig);
                rig.disk.complete(crate::Disk::sync_directory(&rig.disk, &in_log("")));
            }
            rig.disk.stop_after(steps);
            let is_done = repair_from(&rig, Rc::new(rig.disk.clone()), Proof::Strict).is_some();
            rig.disk.cut_power();
            rig.disk.stop_after(u64::MAX);
            if steps % 2 == 0 {
                rig.start_bare();
            }
            if !is_done {
                repair(&rig, Proof::Strict);
            }
            check_log(&rig, 0..1);
            let (root, name) =
                (layout().originals(), first_segment().file_name().unwrap().to_owned());
            let copies =
                rig.disk.names(&root).unwrap().into_iter().map(|it| root.join(it).join(&name));
            assert!(
                copies.flat_map(|it| rig.disk.bytes(&it, 0, usize::MAX)).any(|it| it == damaged)
            );
            if is_done {
                break;
            }
        }
    }
}

#[test]
fn a_segment_lost_while_in_use_costs_only_what_its_checkpoint_covered() {
    let losses: [fn(&Rig); 2] =
        [|rig| delete(rig, &first_segment()), |rig| rig.disk.edit(&first_segment(), Vec::clear)];
    for lose in losses {
        let mut rig = written(&[SMALL; 8]);
        rig.age();
        lose(&rig);
        append(&mut rig, &[SMALL; 3]);
        rig.age();
        let failure = rig.models[&LOG].failure.as_ref().unwrap().to_string();
        assert!(failure.ends_with(&format!("up to {}", rig.models[&LOG].end())), "{failure}");
        // The journal, which held the only other copy of the last three, is retired.
        rig.close();
        let Report { offsets, lost, .. } = repair(&rig, Proof::Strict);
        assert!(matches!(&lost[..], [lost] if lost.end <= base(&rig, 8)), "{lost:?}");
        assert_eq!(offsets.end, rig.models[&LOG].end());
    }
}

#[test]
fn a_start_keeps_the_end_that_only_the_journal_knew() {
    let mut rig = written(&[LARGE]);
    rig.age();
    append(&mut rig, &[LARGE, SMALL]);
    delete(&rig, &first_segment());
    let acknowledged = base(&rig, 2);
    // The second start writes over the retired journal.
    (0..2).for_each(|_| assert!(rig.restart(1).unwrap()));
    assert!(repair(&rig, Proof::Strict).offsets.end >= acknowledged);
}

#[test]
fn a_start_keeps_the_next_file_that_proves_the_batches_after_a_hole() {
    let mut rig = Rig::new(1);
    assert!(rig.restart(1).unwrap());
    rig.create();
    append(&mut rig, &[SMALL; 6]);
    flip(&rig, &journal(), 3 * BLOCK + 500);
    (0..2).for_each(|_| assert!(rig.restart(1).unwrap()));
    assert_eq!(repair(&rig, Proof::Strict).lost, [offsets(&rig, 2..3)]);
}

#[test]
fn a_repaired_log_that_nobody_has_opened_is_no_orphan() {
    let rig = closed(&[LARGE; 2]);
    flip(&rig, &first_segment(), 300);
    check(&rig, 0..1);
    let mut store = rig.start_bare();
    store.remove_if_sound(LOG);
    while let Some(job) = store.poll_job(rig.now) {
        store.handle_done(rig.disk.complete(job.run()).unwrap()).unwrap();
    }
    assert!(matches!(store.poll_event(), Some(Event::Spared(LOG))));
}
