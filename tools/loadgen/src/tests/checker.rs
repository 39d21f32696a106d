//! The checker, on sequences with planted faults.

use millrace_protocol::Offset;

use crate::schedule::Lanes;
use crate::verify::Checker;

fn checker(read: impl IntoIterator<Item = u64>) -> Checker {
    let mut checker = Checker::new(Lanes { producers: 1, partitions: 1 });
    for (offset, number) in (0..).zip(read) {
        checker.handle_record(0, number, Offset(offset));
    }
    checker
}

#[track_caller]
fn check(read: &[u64], acknowledged: u64, lost_duplicated_reordered: [u64; 3]) {
    let found = checker(read.iter().copied()).finish(|_| acknowledged);
    assert_eq!([found.lost, found.duplicated, found.reordered], lost_duplicated_reordered);
    assert_eq!(found.passed(), lost_duplicated_reordered == [0; 3]);
}

#[test]
fn each_fault_is_told_from_the_others() {
    check(&[0, 1, 2], 3, [0, 0, 0]);
    check(&[], 3, [3, 0, 0]);
    check(&[1, 2], 3, [1, 0, 0]);
    check(&[0, 3], 4, [2, 0, 0]);
    check(&[0, 1], 3, [1, 0, 0]);
    check(&[0, 1, 1, 2, 0], 3, [0, 2, 0]);
    check(&[0, 2, 1], 3, [0, 0, 1]);
    check(&[4, 2, 2, 0], 5, [2, 1, 2]);
}

#[test]
fn a_record_that_was_not_acknowledged_may_be_there_or_not() {
    check(&[0, 1, 2], 1, [0, 0, 0]);
    check(&[0, 2], 1, [0, 0, 0]);
}

#[test]
fn faults_are_named() {
    assert_eq!(
        checker([1, 0, 0]).finish(|_| 5).to_string(),
        "3 lost, 1 duplicated, 1 reordered, 0 corrupted
  reordered: record 0 of producer 0 in partition 0, at offset 1
  duplicated: record 0 of producer 0 in partition 0, at offset 2
  lost: records 2 to 4 of producer 0 in partition 0"
    );
}

#[test]
fn more_holes_than_are_remembered_still_count() {
    let found = checker((0..300_000).step_by(2)).finish(|_| 300_000);
    assert_eq!((found.lost, found.examples.len()), (150_000, 10));
}
