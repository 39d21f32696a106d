//! A whole cluster from one seed: break it, heal it, then demand progress. docs/simulation.md
//! says what is real here and what is modelled.

mod cleaning;
mod consumer;
mod damage;
mod ending;
mod faults;
mod history;
mod network;
mod node;
mod observer;
mod producer;
mod publish;
mod transactions;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Duration;

use self::world::{Planted, World};
use crate::transactions::Bug;

const STORM: Duration = Duration::from_secs(15);
const SEEDS: Range<u64> = 0..150;

/// What the default seeds must reach between them, or passing would prove little.
const GOALS: [&str; 26] = [
    "acknowledgements",
    "below-minimum spells",
    "catch-up reads",
    "cut-off leaders",
    "damage met by consumers",
    "deleted journals",
    "deleted replicas",
    "deletions on request",
    "duplicates recognised",
    "elections",
    "elections from outside the ISR",
    "empty disks",
    "evictions",
    "flipped bits",
    "followers copied afresh",
    "full followers",
    "hand-overs between cores",
    "leaders handing over",
    "messages after a link's successor",
    "moves",
    "purged tombstones",
    "reads below the start",
    "rearrangements",
    "repairs from a peer",
    "stale proposals",
    "truncations",
];

const TRANSACTION_GOALS: [&str; 20] = [
    "aborted batches skipped",
    "aborts, first version",
    "aborts, second version",
    "commits, first version",
    "commits, second version",
    "coordinators changing core",
    "coordinators elected",
    "coordinators loading from disk",
    "fenced producers",
    "files of aborts",
    "late ends refused",
    "late produces refused",
    "letters that took seconds",
    "lost letters",
    "offsets read",
    "purged markers",
    "repeated letters",
    "transactional batches shown",
    "transactions left to time out",
    "unstable offsets",
];

/// Such a seed takes more than twice as long.
fn has_transactions(seed: u64) -> bool {
    seed % 3 == 1
}

fn run(seed: u64, planted: Option<Planted>) -> World {
    let mut world = World::new(seed, planted);
    world.found_cluster();
    world.start_producers();
    world.start_consumers();
    world.start_transactions();
    world.start_deleting();
    world.storm(STORM);
    world.demand_progress();
    world.check_disks();
    world
}

fn chosen_seeds() -> Option<Range<u64>> {
    let range = std::env::var("MILLRACE_SEEDS").ok()?;
    let (from, to) = range.split_once("..").expect("MILLRACE_SEEDS looks like 0..1000");
    Some(from.parse().unwrap()..to.parse().unwrap())
}

#[test]
fn committed_records_survive_any_faults() {
    let mut reached = BTreeMap::<_, u64>::new();
    for seed in chosen_seeds().unwrap_or(SEEDS) {
        let Ok(counts) = catch_unwind(|| run(seed, None).reached) else {
            panic!(
                "replay with: MILLRACE_TRACE=1 MILLRACE_SEEDS={seed}..{} cargo test -p millrace-shard any_faults",
                seed + 1
            );
        };
        counts.into_iter().for_each(|(what, count)| *reached.entry(what).or_default() += count);
    }
    println!("{reached:#?}");
    for goal in GOALS.iter().chain(&TRANSACTION_GOALS).filter(|_| chosen_seeds().is_none()) {
        assert!(reached.contains_key(goal), "no seed reached any {goal}");
    }
}

#[test]
fn one_seed_gives_one_trace() {
    let traces = || [0, 1, 2].map(|seed| run(seed, None).trace_hash());
    let first = traces();
    assert_eq!(first, traces());
    assert!(first[0] != first[1] && first[1] != first[2]);
}

/// Whether some seed fails with a message that has this word.
fn is_caught(planted: Planted, word: &str) -> bool {
    let applies = |seed: &u64| planted == Planted::TruncatesToWatermark || has_transactions(*seed);
    SEEDS.filter(applies).any(|seed| {
        let failure = catch_unwind(|| drop(run(seed, Some(planted)))).err();
        failure.is_some_and(|f| f.downcast_ref::<String>().is_some_and(|m| m.contains(word)))
    })
}

#[test]
fn truncating_to_the_watermark_is_caught() {
    assert!(is_caught(Planted::TruncatesToWatermark, "committed"));
}

#[test]
fn taking_a_batch_without_the_coordinators_word_is_caught() {
    assert!(is_caught(Planted::InTransactions(Bug::SkipsEnlisting), "a consumer"));
}

#[test]
fn a_late_marker_that_ends_the_next_transaction_is_caught() {
    assert!(is_caught(Planted::InTransactions(Bug::IgnoresSerials), "a consumer"));
}
