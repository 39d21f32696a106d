//! Three brokers with one partition, no spare broker and a paused balancer.

use std::fs;
use std::path::{Path, PathBuf};

use super::Harm::{self, Delete, Flip, Shorten};
use super::{FOR_EVER, SCRUBBING, SEGMENTS, entries, fill, of_kind, records, segment};
use crate::cluster::replicas::check_identical;
use crate::cluster::rig::{Rig, THREE, others};
use crate::process::until;

/// With a minimum of three, every replica stays electable whatever order the brokers end in.
fn filled(broker_flags: &'static [&'static str]) -> Rig {
    let mut rig = Rig::empty();
    rig.broker_flags = broker_flags;
    rig.fill(1, 3);
    rig.console().run("BALANCE PAUSE");
    rig.client(1).create("t", 1, &[SEGMENTS, FOR_EVER, ("min.insync.replicas", "3")]);
    let leader = leader(&mut rig);
    fill(&mut rig.client(leader), "t");
    rig
}

fn leader(rig: &mut Rig) -> usize {
    rig.until_whole().leader("t/0").unwrap()
}

fn replicas(rig: &Rig, id: usize) -> Vec<PathBuf> {
    entries(&rig.broker_data(id).join("replicas"))
}

/// Leaves the broker stopped, with everything in its segments.
fn stop(rig: &mut Rig, id: usize) -> PathBuf {
    rig.brokers.remove(&id).unwrap().stop();
    replicas(rig, id).remove(0)
}

#[track_caller]
fn check_repaired(rig: &mut Rig, id: usize, old: &Path) {
    rig.brokers.get_mut(&id).unwrap().line_after("removing the damaged replica");
    until("the damaged files are gone", || (!old.exists()).then_some(()));
    rig.until_whole();
    assert!(rig.values("t") == records());
    assert!(rig.brokers.values().all(|it| !it.output().contains("loses its committed records")));
}

/// Finds a file, given the replica's directory.
type Target = fn(&Path) -> PathBuf;
const SEALED: Target = |replica| segment(replica, 3);
const ACTIVE: Target = |replica| segment(replica, 6);
const REPLICA: Target = Path::to_owned;
const REPLICAS: Target = |replica| replica.parent().unwrap().into();

#[test]
fn a_running_replica_is_scrubbed_and_repaired() {
    let mut rig = filled(SCRUBBING);
    // Byte 15 is in the leader epoch, which the batch's checksum leaves out.
    let cases: [(Target, Harm); 8] = [
        (SEALED, Flip(30_000)),
        (SEALED, Flip(15)),
        (SEALED, Shorten(30_000)),
        (SEALED, Delete),
        (ACTIVE, Flip(100)),
        (ACTIVE, Shorten(8192)),
        (ACTIVE, Delete),
        (REPLICAS, Delete),
    ];
    for (id, (target, harm)) in THREE.into_iter().cycle().zip(cases) {
        let replica = stop(&mut rig, id);
        rig.start_broker(id);
        rig.until_whole();
        harm.inflict(&target(&replica));
        check_repaired(&mut rig, id, &replica);
    }
    check_identical(rig, 1);
}

#[test]
fn a_replica_that_comes_back_first_and_short_makes_nobody_truncate() {
    let mut rig = filled(&[]);
    let cases: [(Target, Harm); 4] =
        [(ACTIVE, Shorten(20_480)), (ACTIVE, Delete), (REPLICA, Delete), (REPLICAS, Delete)];
    for (id, (target, harm)) in THREE.into_iter().cycle().zip(cases) {
        let replica = stop(&mut rig, id);
        others(id).into_iter().for_each(|other| rig.kill_broker(other));
        harm.inflict(&target(&replica));
        return_first(&mut rig, id, &replica);
    }
    check_identical(rig, 1);
}

#[track_caller]
fn return_first(rig: &mut Rig, id: usize, replica: &Path) {
    // One that still counted as alive would be elected, and the replica replaced instead of marked.
    rig.console().until("all are missed", |all| {
        all.rows("brokers").iter().all(|row| row["state"] != "alive")
    });
    rig.start_broker(id);
    rig.brokers.get_mut(&id).unwrap().line_after("partition t-0 is offline: ");
    rig.console().until("it is marked, and nobody leads", |all| {
        all.brokers("t/0", "unavailable") == [id] && all.leader("t/0").is_none()
    });
    others(id).into_iter().for_each(|other| rig.start_broker(other));
    check_repaired(rig, id, replica);
}

#[test]
fn a_replica_whose_journal_is_lost_makes_nobody_truncate() {
    let mut rig = filled(&[]);
    let file: Target = |journal| of_kind(journal, "journal").remove(0);
    let cases: [(Target, Harm); 4] =
        [(file, Flip(20)), (file, Shorten(4096)), (file, Delete), (Path::to_owned, Delete)];
    for (id, (target, harm)) in THREE.into_iter().cycle().zip(cases) {
        THREE.into_iter().for_each(|each| rig.kill_broker(each));
        harm.inflict(&target(&rig.broker_data(id).join("journal")));
        let replica = replicas(&rig, id).pop().unwrap_or(rig.broker_data(id).join("none"));
        return_first(&mut rig, id, &replica);
    }
    check_identical(rig, 1);
}

/// Each broker's replica, damaged in one of its segments while all were stopped.
fn damage_each(rig: &mut Rig, places: &[(usize, u8)]) -> [PathBuf; 3] {
    let held = THREE.map(|id| stop(rig, id));
    places.iter().for_each(|(id, base)| Flip(30_000).inflict(&segment(&held[id - 1], *base)));
    held
}

#[test]
fn damage_that_a_catch_up_meets_is_repaired() {
    let mut rig = filled(&["--scrub-rate", "0"]);
    let held = damage_each(&mut rig, &[(1, 3)]);
    Delete.inflict(&held[2]);
    for id in [1, 3] {
        rig.start_broker(id);
        rig.brokers.get_mut(&id).unwrap().address();
    }
    rig.console().until("the third has stopped being electable", |all| {
        !all.brokers("t/0", "electable").contains(&3)
    });
    rig.brokers.get_mut(&1).unwrap().line_after("no valid batch at offset 4");
    rig.start_broker(2);
    check_repaired(&mut rig, 1, &held[0]);
    check_identical(rig, 1);
}

fn files(replica: &Path) -> [Option<Vec<u8>>; 3] {
    [0, 3, 6].map(|base| fs::read(segment(replica, base)).ok())
}

/// Reads until the partition has been served whole, or every replica has been found damaged.
fn read_through(rig: &mut Rig, held: &[PathBuf; 3]) -> Option<Vec<Vec<u8>>> {
    THREE.into_iter().for_each(|id| rig.start_broker(id));
    until("the damage has had its effect", || {
        let values = THREE.into_iter().find_map(|id| rig.client(id).try_values("t", 0).ok());
        let is_lost = held.iter().all(|replica| replica.join("damaged").exists());
        (values.is_some() || is_lost).then_some(values)
    })
}

#[test]
fn replicas_damaged_in_different_places_mend_each_other_or_are_all_kept() {
    let mut rig = filled(&["--scrub-rate", "0"]);
    let held = damage_each(&mut rig, &[(1, 0), (2, 3), (3, 6)]);
    let before = held.each_ref().map(|replica| files(replica));
    // A new replica may get past each one's damage with the next, if they lead in a lucky order.
    match read_through(&mut rig, &held) {
        Some(values) => assert!(values == records()),
        None => {
            let is_kept = held.each_ref().map(|replica| files(replica)) == before;
            assert!(is_kept || rig.values("t") == records());
        }
    }
}

#[test]
fn nothing_is_thrown_away_when_no_replica_has_a_record() {
    let mut rig = filled(&["--scrub-rate", "0"]);
    let held = damage_each(&mut rig, &THREE.map(|id| (id, 3)));
    let before = held.each_ref().map(|replica| files(replica));
    assert_eq!(read_through(&mut rig, &held), None);
    let all = rig.console().until("the last is marked", |all| {
        let row = all.find("partitions", "id", "t/0").unwrap();
        ["isr", "electable"].iter().all(|set| row[set].as_array().unwrap().is_empty())
    });
    for id in THREE {
        rig.brokers.remove(&id).unwrap().stop();
        rig.start_broker(id);
        rig.brokers.get_mut(&id).unwrap().address();
    }
    assert!(held.each_ref().map(|replica| files(replica)) == before);

    // The last to lead is still assigned, and its file is restored.
    let last = all.brokers("t/0", "unavailable")[0];
    rig.brokers.remove(&last).unwrap().stop();
    Flip(30_000).inflict(&segment(&held[last - 1], 3));
    Delete.inflict(&held[last - 1].join("damaged"));
    rig.start_broker(last);
    rig.brokers.get_mut(&last).unwrap().address();
    rig.console().until("all are alive", |all| {
        all.rows("brokers").iter().all(|row| row["state"] == "alive")
    });
    rig.console().run("ELECT t 0 FORCE");
    rig.until_whole();
    assert!(rig.values("t") == records());
    check_identical(rig, 1);
}
