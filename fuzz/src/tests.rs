//! Each target on its seeds, and on seeded damage to them.

use std::panic::catch_unwind;

use crate::{TARGETS, Target, requests};

fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut fastrand::Rng) {
    let at = random.usize(..=input.len());
    let end = input.len().min(at + [1, 1, 1, 2, 4, 9][random.usize(..6)]);
    match random.u8(..8) {
        0 => drop(input.drain(at..end)),
        1 => drop(input.splice(at..at, other.iter().copied())),
        2 => drop(input.splice(at.., other.iter().copied().skip(at))),
        3 => input[at..end].iter_mut().for_each(|byte| *byte = byte.wrapping_add(1)),
        4 => random.fill(&mut input[at..end]),
        _ => input[at..end].fill(random.choice([0, 1, 2, 0x7f, 0x80, 0xfb, 0xfd, 0xff]).unwrap()),
    }
}

fn target(name: &str) -> Target {
    TARGETS.into_iter().find(|target| target.name == name).unwrap()
}

fn run(name: &str, mutants: u64) {
    let target = target(name);
    let check = |input: &[u8]| {
        catch_unwind(|| (target.check)(input))
            .unwrap_or_else(|_| panic!("{name} fails on b\"{}\"", input.escape_ascii()))
    };
    let seeds = (target.seeds)();
    for seed in &seeds {
        assert!(check(seed), "{name} refuses the seed b\"{}\"", seed.escape_ascii());
    }
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..mutants {
        let mut input = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            mutate(&mut input, random.choice(&seeds).unwrap(), &mut random);
        }
        accepted += u64::from(check(&input));
    }
    assert!(accepted > mutants / 50, "only {accepted} of {mutants} got past the first checks");
}

#[test]
fn requests() {
    run("requests", 15_000);
}

#[test]
fn batches() {
    run("batches", 3000);
}

#[test]
fn internal() {
    run("internal", 3000);
}

#[test]
fn recovery() {
    run("recovery", 60);
}

#[test]
fn console() {
    run("console", 500);
}

/// Inputs that once broke a property, and whether each is accepted now.
#[test]
fn findings_stay_fixed() {
    let findings: [(&str, &[u8], bool); 4] = [
        // A Raft entry with a voter that has no address.
        (
            "internal",
            b"\x04\0\x01\x01a\x01\0\0\x02\x01\x01\0\x01\x02\x01\x05\x02\x01\x01\x07\0\0",
            false,
        ),
        // A probe whose ledger has a producer without batches.
        ("internal", b"\x08\x01\x01\x02\x01\0\0\0\0\0\0\0\x01\0\x01\x0a\0\0\0\0", false),
        // A checkpoint that was written over another log's.
        ("recovery", b"\x06\0\0\0\x07\0\x06", true),
        ("console", b"CONNECT \x1bc:9095\nLIST ALL", true),
    ];
    for (name, input, is_accepted) in findings {
        assert_eq!((target(name).check)(input), is_accepted, "{}", input.escape_ascii());
    }
}

#[test]
fn every_api_is_fuzzed() {
    let declared = include_str!("../../core/protocol/src/messages/mod.rs");
    assert_eq!(requests::APIS.len(), declared.matches("pub mod ").count());
}
