//! `MILLRACE_TASKS_SEEDS=FIRST..END` picks the seeds.

use std::ops::Range;

use super::world::{Bug, simulate};

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("MILLRACE_TASKS_SEEDS") else { return 0..40 };
    let (first, end) = range.split_once("..").expect("expected FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_fault_breaks_an_invariant() {
    for seed in seeds() {
        if let Err(broken) = simulate(seed, None) {
            let replay = "cargo test -p millrace-client no_fault_breaks";
            panic!("{broken}; replay with MILLRACE_TASKS_SEEDS={seed}..{} {replay}", seed + 1);
        }
    }
}

#[test]
fn a_seed_replays_and_the_hard_cases_come_up() {
    let seen = Vec::from_iter((0..8).map(|seed| simulate(seed, None).unwrap()));
    assert_eq!(simulate(0, None), Ok(seen[0]));
    assert!(seen.iter().any(|seen| seen.late_assignments > 0), "{seen:?}");
    assert!(seen.iter().any(|seen| seen.late_commits > 0), "{seen:?}");
    assert!(seen.iter().any(|seen| seen.gaps > 0), "{seen:?}");
    assert!(seen.iter().all(|seen| seen.starts > 0), "{seen:?}");
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, broken) in [
        (Bug::JudgesWhileLagging, "a task ran on two workers"),
        (Bug::OutlivesLease, "a task ran on two workers"),
        (Bug::ReportsStopEarly, "a task ran on two workers"),
        (Bug::NoFencing, "a deposed leader's assignment was obeyed"),
        (Bug::OneKeyForEachToken, "a valid assignment was lost"),
        (Bug::CommitsFirst, "a command was committed and not published"),
    ] {
        assert!((0..200).any(|seed| simulate(seed, Some(bug)) == Err(broken)), "{bug:?} is missed");
    }
}
