//! Offsets that are committed within transactions.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::Rig;
use super::classic::pair;
use super::log::{self, Origin};
use super::script::Script;
use crate::records::{Key, OffsetValue, Value};
use crate::{Config, Machine};

/// As it is, and again with compaction and a new coordinator after every line.
fn check(script: &str) {
    super::script::check(script);
    let mut failing = Script::new(Rig::new());
    for line in script.lines() {
        failing.check(line);
        failing.rig.compact(|| true);
        failing.check("failover");
    }
}

#[test]
fn an_offset_is_unstable_until_its_marker_commits_or_drops_it() {
    check(
        "commit a offset=1 => a: ok
         stage a offset=2 => a: ok
         stage a offset=3 => a: ok
         stage a offset=4 at=t1 => a: ok
         fetch any => any: [t0 1 ok]
         fetch stable => stable: [t0 -1 UNSTABLE_OFFSET_COMMIT]
         fetch stable at=t1 => stable: [t1 -1 UNSTABLE_OFFSET_COMMIT]
         fetch stable at=t2 => stable: [t2 -1 ok]
         mark commit by=2 => commit: ok
         fetch any at=t1 => any: [t1 -1 ok]
         mark commit => commit: ok
         fetch stable => stable: [t0 3 ok, t1 4 ok]
         stage a offset=5 => a: ok
         mark abort => abort: ok
         mark commit => commit: ok
         fetch stable => stable: [t0 3 ok, t1 4 ok]",
    );
}

#[test]
fn one_marker_serves_every_group() {
    check(
        "stage a offset=2 => a: ok
         stage a offset=3 group=h => a: ok
         mark commit => commit: ok
         fetch stable => stable: [t0 2 ok]
         fetch stable group=h => stable: [t0 3 ok]",
    );
}

#[test]
fn the_later_record_wins_whichever_marker_comes_first() {
    for (steps, offset) in [
        ("commit a offset=9; mark commit by=1; mark commit by=2", 9),
        ("mark commit by=1; mark commit by=2", 2),
        ("mark commit by=2; mark commit by=1", 2),
        ("mark abort by=2; mark commit by=1", 1),
        ("stage a by=1 offset=3; mark commit by=1; mark commit by=2", 3),
        ("commit a offset=9; stage a by=1 offset=3; mark commit by=2; mark commit by=1", 3),
        ("forget a; mark commit by=1; mark commit by=2", -1),
        ("forget a; stage a by=2 offset=4; mark commit by=2; mark commit by=1", 4),
    ] {
        let steps = format!("stage a by=1 offset=1; stage a by=2 offset=2; {steps}");
        let lines = steps
            .split("; ")
            .map(|step| format!("{step} => {}: ok\n", step.split(' ').nth(1).unwrap()));
        let lines = lines.collect::<String>();
        check(&format!("{lines} fetch stable at=t0 => stable: [t0 {offset} ok]"));
    }
}

#[test]
fn pending_offsets_go_with_their_group_topic_or_partition() {
    for removal in ["drop g => g: ok", "delete t \n create t", "shrink t index=0 \n grow t"] {
        check(&format!(
            "stage a => a: ok
             {removal}
             fetch stable at=t0 => stable: [t0 -1 ok]
             mark commit => commit: ok
             fetch stable => stable: []"
        ));
    }
    super::script::check(
        "stage a => a: ok
         delete t uncommitted=yes
         create t uncommitted=yes
         failover
         mark commit => commit: ok
         fetch stable => stable: []",
    );
}

#[test]
fn nothing_expires_under_a_pending_offset() {
    let config = Config { offsets_retention: Duration::from_secs(4), ..Config::default() };
    Script::new(Rig::with(config.clone())).check(
        "commit a => a: ok
         commit a at=t1 => a: ok
         stage a offset=2 => a: ok
         wait 9000
         show => classic Empty with 0, t0 at 1
         mark commit => commit: ok
         show => classic Empty with 0, t0 at 2",
    );
    Script::new(Rig::with(config)).check(
        "stage a => a: ok
         wait 9000
         show => classic Empty with 0
         mark abort => abort: ok
         wait 1000
         records => 0",
    );
}

#[test]
fn a_producer_is_fenced_with_the_classic_member_that_it_names() {
    let script = "stage a => a: ok
        stage a epoch=0 => a: ILLEGAL_GENERATION
        stage a epoch=-1 => a: ILLEGAL_GENERATION
        stage a id=other => a: FENCED_INSTANCE_ID
        stage b id=other => b: UNKNOWN_MEMBER_ID
        stage nobody epoch=1 => nobody: UNKNOWN_MEMBER_ID
        stage nobody => nobody: ok";
    super::script::check(&(pair("instance=i", "") + script));
    super::script::check(
        "join a version=3
         wait 200 => a: range 1 leads 1
         commit a => a: REBALANCE_IN_PROGRESS
         stage a => a: ok",
    );
}

#[test]
fn a_producer_is_fenced_with_the_consumer_that_it_names() {
    super::script::check(
        "enter a => a: epoch 1 [t0 t1 t2 t3]
         stage a version=3 => a: ok
         stage a epoch=2 => a: ILLEGAL_GENERATION
         stage a id=other => a: UNKNOWN_MEMBER_ID
         stage nobody => nobody: ok
         grow t
         ack a => a: epoch 2 [t0 t1 t2 t3 t4]
         stage a epoch=1 at=t3 => a: ok
         stage a epoch=1 at=t4 => a: ILLEGAL_GENERATION",
    );
}

#[test]
fn bad_commits_are_refused_and_leave_nothing() {
    check(
        "stage a at=t4 => a: UNKNOWN_TOPIC_OR_PARTITION
         stage a note=4097 => a: OFFSET_METADATA_TOO_LARGE
         stage a epoch=1 => a: ILLEGAL_GENERATION
         stage a group= => a: INVALID_GROUP_ID
         stage a by=-1 => a: INVALID_PRODUCER_ID_MAPPING
         records => 0",
    );
}

#[test]
fn each_producer_and_each_marker_has_batches_of_its_own() {
    let mut script = Script::new(Rig::new());
    let steps = ["stage a", "stage a at=t1", "stage a by=2", "commit a", "mark abort by=3"];
    for step in steps.into_iter().chain(["mark abort by=3"]) {
        script.check(&format!("{step} uncommitted=yes"));
    }
    assert_eq!(script.rig.commit().len(), 6);
    let writers = script.rig.log.iter().map(|(_, _, origin)| match origin {
        Origin::Plain => -1,
        Origin::Transaction(id, _) => *id,
        Origin::Marker(marker) => 10 * marker.producer_id,
    });
    assert_eq!(writers.collect::<Vec<_>>(), [-1, 1, 1, 2, -1, 30, 30]);
}

#[test]
fn a_full_coordinator_lets_transactions_move_the_offsets_that_it_has() {
    let mut script = Script::new(Rig::with(Config { memory_bytes: 4000, ..Config::default() }));
    script.check(
        "commit a note=1800 => a: ok
         stage a at=t1 => a: INVALID_COMMIT_OFFSET_SIZE
         stage a offset=2 => a: ok
         stage a offset=3 => a: ok
         stage a by=2 => a: INVALID_COMMIT_OFFSET_SIZE
         mark commit => commit: ok
         show => classic Empty with 0, t0 at 3
         stage a => a: ok
         drop g => g: ok",
    );
    let coordinator = &script.rig.coordinator;
    assert_eq!((coordinator.groups.used_bytes, coordinator.pending.all()), (0, Vec::new()));
}

/// Of each partition in group `g`, the last committed record.
fn last_in_log(rig: &Rig) -> String {
    let mut offsets = BTreeMap::new();
    for ((key, value, _), fate) in rig.log.iter().zip(log::fates(&rig.log)) {
        if let (Some(("g", Key::Offset(topic, index))), Some(true)) = (Key::decode(key), fate) {
            offsets.insert((topic, index), value.clone());
        }
    }
    let rows = offsets.into_iter().filter_map(|((topic, index), value)| {
        Some(format!("{topic}{index} {} ok", OffsetValue::decode(&value?.into()).unwrap().offset))
    });
    format!("any: [{}]", rows.collect::<Vec<_>>().join(", "))
}

#[test]
fn memory_agrees_with_the_log_and_with_a_coordinator_that_loads_it_compacted() {
    const PLACES: [&str; 3] = ["t0", "t1", "u0"];
    for seed in 0..60 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let [mut steady, mut failing] = [(); 2].map(|()| Script::new(Rig::new()));
        for offset in 0..200 {
            let step = match random.u8(..20) {
                0..=7 => "stage a",
                8..=11 => "mark commit",
                12 | 13 => "mark abort",
                14 | 15 => "commit a",
                16 => "forget a",
                17 => "drop g",
                _ => random.choice(["delete u", "create u", "create u"]).unwrap(),
            };
            let (at, by) = (random.choice(PLACES).unwrap(), random.u8(..3));
            let group = random.choice(["g", "g", "h"]).unwrap();
            let step = format!("{step} at={at} by={by} offset={offset} group={group}");
            assert_eq!(steady.run(&step), failing.run(&step), "{step}");
            if random.u8(..5) == 0 {
                let odds = random.u8(..3);
                failing.rig.compact(|| random.u8(..2) < odds);
                assert_eq!(failing.rig.fail_over(), None);
                assert!(failing.rig.coordinator.is_committed(), "there is nothing to repair");
            }
            let fetch = format!("fetch stable at={at} group={group}");
            for look in ["fetch any", "fetch any group=h", "fetch stable", &fetch] {
                assert_eq!(steady.run(look), failing.run(look), "{look} after {step}");
            }
            let held = |script: &Script| {
                let coordinator = &script.rig.coordinator;
                (coordinator.groups.used_bytes, coordinator.pending.all())
            };
            assert_eq!(held(&steady), held(&failing));
        }
        assert_eq!(steady.run("fetch any"), last_in_log(&steady.rig));
    }
}
