//! What an operator tells the balancer.

use super::throttle::{hold_copies, release_copies};
use crate::cluster::console::Listing;
use crate::cluster::load::Load;
use crate::cluster::replicas::check_identical;
use crate::cluster::rig::{Rig, THREE};

fn epoch(all: &Listing) -> u64 {
    all.find("partitions", "id", "load/0").unwrap()["epoch"].as_u64().unwrap()
}

#[test]
fn a_manual_placement_stays_until_it_is_given_back() {
    let mut rig = Rig::start(1, 3);
    let (console, load) = (rig.console(), Load::start(&rig));
    let on_three = |all: &Listing, partition| {
        let id = format!("load/{partition}");
        all.brokers(&id, "replicas") == THREE && all.leader(&id) == Some(1)
    };
    rig.until_whole();
    for partition in 0..6 {
        console.run(&format!("MOVE load {partition} TO 1,2,3"));
        console.run(&format!("MOVE load {partition} LEADER 1"));
    }
    console.run("CREATE TOPIC free PARTITIONS 4");

    // The balancer shows that it has run, from a new start, by moving the other topic.
    rig.kill_observer(1);
    rig.start_observer(1);
    rig.start_broker(4);
    let all = console.until("the other topic has moved", |all| {
        all.count(4, "replicas") >= 3 && all.is_healthy()
    });
    assert!((0..6).all(|partition| on_three(&all, partition)), "{}", all.0);
    let plan = console.run("BALANCE PLAN").0.to_string();
    assert!(!plan.contains("load/"), "{plan}");

    (0..6).for_each(|partition| drop(console.run(&format!("MOVE load {partition} AUTO"))));
    console.until("the load is spread", |all| {
        (0..6).any(|partition| all.brokers(&format!("load/{partition}"), "isr").contains(&4))
    });
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_move_is_cancelled_and_then_made() {
    let mut rig = Rig::start(1, 3);
    let (console, mut load) = (rig.console(), Load::start(&rig));
    console.run("BALANCE PAUSE");
    hold_copies(&mut rig);
    rig.start_broker(4);
    let leader = rig.until_whole().leader("load/0").unwrap();
    let command = format!("MOVE load 0 FROM {leader} TO 4");

    console.run(&command);
    load.advance();
    let all = console.run("LIST ALL");
    assert_eq!(all.brokers("load/0", "replicas"), [1, 2, 3, 4]);
    assert_eq!(all.brokers("load/0", "isr"), THREE);
    console.run("MOVE load 0 CANCEL");
    let all = rig.until_whole();
    assert_eq!(
        (all.brokers("load/0", "replicas"), all.leader("load/0")),
        (THREE.into(), Some(leader))
    );

    console.run(&command);
    release_copies(&mut rig);
    let all = rig.until_whole();
    assert_eq!(all.brokers("load/0", "isr"), Vec::from_iter((1..=4).filter(|id| *id != leader)));
    assert_eq!(all.count(4, "replicas"), 1, "a paused balancer adds nothing");
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_mark_reassigns_a_partition_unless_its_epoch_is_old() {
    let mut rig = Rig::start(1, 4);
    let (console, mut load) = (rig.console(), Load::start(&rig));
    // Until it is resumed, any change is the work of a mark.
    console.run("BALANCE PAUSE");
    let before = rig.until_whole();
    let (marked, old_epoch) = (before.leader("load/0").unwrap(), epoch(&before));
    console.run(&format!("MARK UNAVAILABLE load 0 EPOCH {old_epoch}"));
    load.advance();
    let leader = console.run("LIST ALL").leader("load/0").unwrap();
    assert_ne!(leader, marked);

    console.check_refusal(
        &format!("MARK UNAVAILABLE load 0 BROKER {leader} EPOCH {old_epoch}"),
        "epoch",
    );
    let all = console.run("LIST ALL");
    assert_eq!(
        (all.leader("load/0"), all.brokers("load/0", "unavailable")),
        (Some(leader), vec![marked])
    );

    console.run("BALANCE RESUME");
    let all = console
        .until("the replica is replaced", |all| all.brokers("load/0", "unavailable").is_empty());
    assert_eq!(
        all.brokers("load/0", "replicas"),
        Vec::from_iter((1..=4).filter(|id| *id != marked))
    );
    load.verify();
    check_identical(rig, 6);
}
