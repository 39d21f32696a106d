//! Three observers and three brokers lose members under a verified load.

use millrace_protocol::ErrorCode;
use rustix::process::Signal;

use super::load::Load;
use super::replicas::check_identical;
use super::rig::{Rig, THREE, others};
use crate::process::until;

/// The leader of the load's first partition.
fn leader(rig: &mut Rig) -> usize {
    rig.until_whole().leader("load/0").unwrap()
}

fn leading_observer(rig: &mut Rig) -> usize {
    let all = rig.until_whole();
    rig.leading_observer(&all).unwrap()
}

fn carry_on_without(rig: &Rig, load: &mut Load, broker: usize) {
    rig.console().until("the broker is replaced", |all| all.does_without(broker));
    load.advance();
}

/// For the lines that the cluster benchmark counts, which would otherwise change unnoticed.
#[track_caller]
fn until_logged(rig: &Rig, text: &str) {
    let members = || rig.brokers.values().chain(rig.observers.values());
    until(text, || members().find(|member| member.output().contains(text)));
}

#[test]
fn brokers_are_killed_and_frozen() {
    let mut rig = Rig::start(3, 3);
    // Who leads is the point here, and only a fault may change it.
    rig.console().run("BALANCE PAUSE");
    let mut load = Load::start(&rig);
    // The second time, the victim has just come back, and is only a follower.
    let victim = leader(&mut rig);
    for _ in 0..2 {
        rig.kill_broker(victim);
        carry_on_without(&rig, &mut load, victim);
        rig.start_broker(victim);
        rig.until_whole();
    }
    let victim = leader(&mut rig);
    for _ in 0..2 {
        rig.brokers[&victim].freeze();
        carry_on_without(&rig, &mut load, victim);
        rig.brokers[&victim].signal(Signal::CONT);
        rig.until_whole();
    }
    until_logged(&rig, " is down");
    until_logged(&rig, "changed the in-sync replicas");
    assert!(load.verify().leader_changes > 0);
    check_identical(rig, 6);
}

#[test]
fn observers_are_killed_and_frozen() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);

    let (observer, broker) = (leading_observer(&mut rig), leader(&mut rig));
    rig.kill_observer(observer);
    rig.kill_broker(broker);
    carry_on_without(&rig, &mut load, broker);
    until_logged(&rig, "now leads the quorum");
    rig.start_observer(observer);
    rig.start_broker(broker);

    for is_leading in [true, false] {
        let (leading, broker) = (leading_observer(&mut rig), leader(&mut rig));
        let frozen = if is_leading { leading } else { others(leading)[0] };
        rig.observers[&frozen].freeze();
        rig.kill_broker(broker);
        // A command that was forwarded to the frozen observer would wait for its time-out.
        let mut client = rig.client(others(broker)[0]);
        client.until_leader("load", |leader| leader != broker);
        load.advance();
        rig.observers[&frozen].signal(Signal::CONT);
        rig.start_broker(broker);
    }
    rig.until_whole();
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn everything_is_killed_at_once() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);
    for _ in 0..2 {
        rig.kill_all();
        THREE.into_iter().for_each(|id| rig.start_broker(id));
        THREE.into_iter().for_each(|number| rig.start_observer(number));
        rig.until_whole();
        load.advance();
    }
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn traffic_goes_on_without_any_observer() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);
    rig.until_whole();
    THREE.iter().for_each(|number| rig.observers.remove(number).unwrap().stop());
    // At the load's rate this takes several seconds, long enough for every broker to notice.
    (0..18).for_each(|_| load.advance());
    THREE.into_iter().for_each(|number| rig.start_observer(number));
    rig.until_whole();
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_rolling_restart_hands_leadership_over() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);
    for id in THREE {
        rig.until_whole();
        let mut broker = rig.brokers.remove(&id).unwrap();
        broker.signal(Signal::TERM);
        assert_eq!(broker.wait().code(), Some(0));
        assert!(!broker.output().contains("without handing over"));
        let all = rig.console().run("LIST ALL");
        assert!(all.does_without(id), "{}", all.0);
        load.advance();
        rig.start_broker(id);
    }
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn an_empty_disk_catches_up_under_load() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);
    // With every disk replaced in turn, the first records survive only as copies of copies.
    for id in THREE {
        rig.until_whole();
        rig.kill_broker(id);
        std::fs::remove_dir_all(rig.broker_data(id)).unwrap();
        carry_on_without(&rig, &mut load, id);
        rig.start_broker(id);
    }
    rig.until_whole();
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn messages_of_10_mib_survive_a_failover() {
    let mut rig = Rig::start(1, 3);
    rig.console().run("CREATE TOPIC large PARTITIONS 1");
    let values = [1, 2].map(|seed| Vec::from_iter((0..10 << 20).map(|at| (at * seed % 251) as u8)));
    let first = rig.client(1).until_leader("large", |_| true);
    assert_eq!(rig.client(first).produce_as_leader("large", &values[0]), (ErrorCode::NONE, 0));

    rig.until_whole();
    rig.kill_broker(first);
    let second = rig.client(others(first)[0]).until_leader("large", |leader| leader != first);
    let mut client = rig.client(second);
    assert_eq!(client.produce_as_leader("large", &values[1]), (ErrorCode::NONE, 1));
    assert!(client.values("large", 0) == values);
    rig.start_broker(first);
    check_identical(rig, 1);
}
