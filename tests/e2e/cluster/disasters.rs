//! The ways out when a majority of observers, or every in-sync replica, is gone.

use millrace_protocol::ErrorCode;

use super::load::Load;
use super::replicas::check_identical;
use super::rig::{Rig, others};
use crate::process::{Process, until};

#[test]
fn a_quorum_is_rebuilt_from_a_survivor() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);
    let before = rig.until_whole();
    // Only the leader is sure to have every change.
    let survivor = rig.leading_observer(&before).unwrap();
    for lost in others(survivor) {
        rig.kill_observer(lost);
        std::fs::remove_dir_all(rig.observer_data(lost)).unwrap();
    }
    load.advance();

    rig.observers.remove(&survivor).unwrap().stop();
    let rebuilt = Process::spawn(rig.observer_command(survivor).arg("--recover"));
    rig.observers.insert(survivor, rebuilt);
    let after = rig.until_whole();
    assert_eq!(after.rows("observers").len(), 1);
    assert_eq!((&after.0["topics"], &after.0["notes"]), (&before.0["topics"], &before.0["notes"]));

    for number in others(survivor) {
        let mut command = rig.observer_command(number);
        command.args(["--follow", rig.observer_address(survivor)]);
        rig.observers.insert(number, Process::spawn(&mut command));
    }
    let leader = rig.until_whole().leader("load/0").unwrap();
    rig.kill_broker(leader);
    rig.console().until("the broker is replaced", |all| all.does_without(leader));
    load.advance();
    rig.start_broker(leader);
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn only_a_forced_election_makes_a_stale_replica_lead() {
    let mut rig = Rig::start(1, 3);
    let console = rig.console();
    rig.client(1).create("t", 1, &[]);
    let leader = rig.client(1).until_leader("t", |_| true);
    let [stale, follower] = others(leader);
    let mut client = rig.client(leader);
    assert_eq!(client.produce_as_leader("t", b"kept"), (ErrorCode::NONE, 0));
    rig.until_whole();
    rig.kill_broker(stale);
    console.until("the broker is out of sync", |all| all.does_without(stale));
    assert_eq!(client.produce_as_leader("t", b"lost"), (ErrorCode::NONE, 1));

    rig.kill_broker(leader);
    rig.kill_broker(follower);
    console.until("the partition is offline", |all| all.leader("t/0").is_none());
    rig.start_broker(stale);
    let mut client = rig.client(stale);
    console.check_refusal("ELECT t 0", "FORCE");
    assert_eq!(console.run("LIST ALL").leader("t/0"), None);
    console.run("ELECT t 0 FORCE");
    client.until_leader("t", |named| named == stale);

    // The others come back with a longer log, and are cut to match.
    rig.start_broker(leader);
    rig.start_broker(follower);
    let leader = rig.until_whole().leader("t/0").unwrap();
    let mut client = rig.client(leader);
    until("the leader has its followers", || {
        (client.partitions("t")[0].isr_nodes.len() == 3).then_some(())
    });
    assert_eq!(client.produce_as_leader("t", b"next"), (ErrorCode::NONE, 1));
    assert_eq!(client.values("t", 0), [b"kept", b"next"]);
    check_identical(rig, 1);
}
