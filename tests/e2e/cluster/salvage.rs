//! A replica that `millrace log repair` has rebuilt, among its peers.

use millrace_protocol::ErrorCode;

use super::replicas::check_identical;
use super::rig::{Rig, THREE};
use crate::command::repair::{consume, records, repair, spoil, value};
use crate::process::until;

/// Three records on every broker, all of which are then stopped. Returns the one that led last.
fn stopped(rig: &mut Rig) -> usize {
    rig.client(1).create("t", 1, &[]);
    rig.client(1).until_leader("t", |_| true);
    let leader = rig.until_whole().leader("t/0").unwrap();
    for offset in 0..3 {
        let produced = rig.client(leader).produce_as_leader("t", &value(offset, 5000));
        assert_eq!(produced, (ErrorCode::NONE, offset));
    }
    rig.until_whole();
    THREE.iter().for_each(|id| rig.brokers.remove(id).unwrap().stop());
    3
}

fn salvage(rig: &Rig, id: usize) {
    spoil(&rig.broker_data(id), "log", b"record-1");
    assert_eq!(repair(&rig.broker_data(id), &[])[0]["lost"][0]["start"], 1);
}

#[test]
fn a_salvaged_replica_does_not_lead_and_is_copied_afresh() {
    let mut rig = Rig::start(1, 3);
    let last = stopped(&mut rig);
    salvage(&rig, last);
    rig.start_broker(last);
    rig.brokers.get_mut(&last).unwrap().line_after("was repaired here");
    rig.console().until("it has given up the lead", |all| all.leader("t/0").is_none());
    rig.start_broker(1);
    rig.start_broker(2);
    rig.until_whole();
    assert_eq!(consume(rig.broker_address(1)), records(&[0, 1, 2]));
    check_identical(rig, 1);
}

#[test]
fn with_no_sound_replica_left_a_salvaged_one_can_be_elected() {
    let mut rig = Rig::start(1, 3);
    let last = stopped(&mut rig);
    for id in THREE {
        match id == last {
            true => salvage(&rig, id),
            false => std::fs::remove_dir_all(rig.broker_data(id).join("replicas")).unwrap(),
        }
        rig.start_broker(id);
    }
    rig.brokers.get_mut(&last).unwrap().line_after("was repaired here");
    for id in [1, 2] {
        rig.brokers.get_mut(&id).unwrap().line_after("is offline");
    }
    let console = rig.console();
    until("it is elected", || (console.ask("ELECT t 0 FORCE").0["ok"] == true).then_some(()));
    let leader = rig.until_whole().leader("t/0").unwrap();
    assert_eq!(rig.client(leader).produce_as_leader("t", &value(3, 100)), (ErrorCode::NONE, 3));
    assert_eq!(consume(rig.broker_address(1)), records(&[0, 2, 3]));
    check_identical(rig, 1);
}
