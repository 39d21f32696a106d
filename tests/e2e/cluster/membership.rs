//! Brokers and observers joining and leaving.

use std::process::Command;

use millrace_protocol::ErrorCode;

use super::load::Load;
use super::replicas::check_identical;
use super::rig::{Rig, free_address};
use crate::process::Process;

/// The program fails, and its last line holds `words`.
#[track_caller]
fn check_turned_away(command: &mut Command, words: &str) {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.output().lines().last().unwrap().contains(words));
}

#[test]
fn a_standalone_broker_grows_into_a_cluster() {
    let mut rig = Rig::empty();
    rig.start_standalone();
    // It neither grows nor moves by itself, so DISCONNECT has to move its only copy.
    rig.console().run("CREATE TOPIC old PARTITIONS 1 REPLICAS 1");
    rig.console().run("MOVE old 0 TO 1");
    assert_eq!(rig.client(1).produce_as_leader("old", b"kept"), (ErrorCode::NONE, 0));

    for number in [2, 3] {
        rig.start_broker(number);
        rig.start_observer(number);
    }
    let console = rig.console();
    console.until_whole(3, 3);
    let load = Load::start(&rig);
    assert_eq!(console.run("LIST load").rows("topics")[0]["replicas"], 3);
    assert_eq!(rig.values("old"), [b"kept"]);

    // The cluster outlives the broker that it began as, and that broker's observer.
    console.run("DISCONNECT 1 FORCE");
    rig.kill_broker(1);
    assert_eq!(rig.values("old"), [b"kept"]);
    load.verify();
    console.until("another observer leads", |all| rig.leading_observer(all) > Some(1));
    console.run("CREATE TOPIC new PARTITIONS 1");
}

#[test]
fn brokers_are_connected_and_disconnected_under_load() {
    let mut rig = Rig::start(1, 3);
    let (console, mut load) = (rig.console(), Load::start(&rig));
    console.check_refusal("DISCONNECT 1", "FORCE");
    let connect = |rig: &Rig, id| format!("CONNECT {}", rig.broker_address(id));

    // An empty standalone broker takes over from a live one.
    rig.brokers.insert(4, Process::spawn(&mut rig.broker_command(4)));
    rig.client(4);
    console.run(&connect(&rig, 4));
    console.until_whole(1, 4);
    console.run("DISCONNECT 1");
    assert_eq!(console.run("LIST 1").rows("brokers")[0]["state"], "released");
    load.advance();

    // The released one comes back, and takes over from a dead one.
    console.run(&connect(&rig, 1));
    console.until_whole(1, 4);
    rig.kill_broker(2);
    console.run("DISCONNECT 2");
    load.advance();

    // So does one that is looking for an observer where there is none.
    let mut searching = Process::spawn(rig.broker_command(5).arg(free_address()));
    searching.line_after("waiting for an observer");
    rig.brokers.insert(5, searching);
    console.run(&connect(&rig, 5));
    console.until_whole(1, 4);
    console.run("DISCONNECT 3");
    rig.brokers.remove(&3).unwrap().stop();
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn strangers_and_duplicates_are_refused() {
    let mut rig = Rig::start(1, 1);
    let (console, observer) = (rig.console(), rig.observer_address(1).to_owned());
    check_turned_away(rig.broker_command(2).args([&observer, "--broker-id", "1"]), "broker id 1");

    rig.brokers.insert(3, Process::spawn(&mut rig.broker_command(3)));
    let mut stranger = rig.client(3);
    stranger.create("theirs", 1, &[]);
    assert_eq!(stranger.produce("theirs", 0, b"kept").0, ErrorCode::NONE);
    let theirs = stranger.metadata().cluster_id.unwrap();
    console.check_refusal(&format!("CONNECT {}", rig.broker_address(3)), &theirs);
    rig.brokers.remove(&3).unwrap().stop();
    check_turned_away(rig.broker_command(3).arg(&observer), &theirs);

    let mut follower = rig.observer_command(2);
    follower.args(["-f", &observer, "--data-dir"]).arg(rig.broker_data(3).join("observer"));
    check_turned_away(&mut follower, &theirs);

    rig.brokers.insert(3, Process::spawn(&mut rig.broker_command(3)));
    assert_eq!(rig.client(3).values("theirs", 0), [b"kept"]);
    assert_eq!(console.until_whole(1, 1).rows("brokers").len(), 1);
}

#[test]
fn a_dead_observer_is_replaced() {
    let mut rig = Rig::start(3, 1);
    let all = rig.until_whole();
    let id = &all.find("observers", "address", rig.observer_address(3)).unwrap()["id"];
    rig.kill_observer(3);
    rig.console().run(&format!("REMOVE OBSERVER {}", id.as_str().unwrap()));
    rig.start_observer(4);
    assert_eq!(rig.until_whole().rows("observers").len(), 3);

    // The broker was never given the newcomer's address, and has to have learned it.
    rig.kill_observer(1);
    let console = rig.console_of(4);
    console.until("another observer leads", |all| rig.leading_observer(all) > Some(1));
    console.run("CREATE TOPIC t PARTITIONS 1");
    rig.client(1).until_leader("t", |leader| leader == 1);
}
