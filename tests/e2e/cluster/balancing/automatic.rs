//! What the balancer does unasked.

use millrace_protocol::messages::FindCoordinatorRequest;

use super::throttle::{hold_copies, release_copies};
use crate::cluster::console::Listing;
use crate::cluster::load::Load;
use crate::cluster::replicas::check_identical;
use crate::cluster::rig::{Rig, THREE};

/// The partitions that `broker` is still copying.
fn arriving(all: &Listing, broker: usize) -> Vec<String> {
    let ids = all.rows("partitions").iter().map(|row| row["id"].as_str().unwrap().to_owned());
    let is_in = |id: &str, column| all.brokers(id, column).contains(&broker);
    ids.filter(|id| is_in(id, "replicas") && !is_in(id, "isr")).collect()
}

#[test]
fn a_new_broker_is_filled_by_two_observers_in_turn_and_another_is_disconnected() {
    let mut rig = Rig::start(3, 3);
    let mut load = Load::start(&rig);
    hold_copies(&mut rig);
    rig.start_broker(4);
    let before = rig.console().until("copies begin", |all| !arriving(all, 4).is_empty());
    let (begun, first) = (arriving(&before, 4), rig.leading_observer(&before).unwrap());

    rig.kill_observer(first);
    let console = rig.console();
    console.until("another observer leads", |all| {
        rig.leading_observer(all).is_some_and(|it| it != first)
    });
    load.advance();
    let during = console.run("LIST ALL");
    for partition in &begun {
        assert!(arriving(&during, 4).contains(partition), "{partition}: {}", during.0);
        assert_eq!(during.brokers(partition, "isr"), THREE);
    }

    release_copies(&mut rig);
    console.until("the broker has its share", |all| {
        all.is_healthy()
            && begun.iter().all(|partition| all.brokers(partition, "isr").contains(&4))
            && all.count(4, "replicas") >= 4
            && all.count(4, "leaders") >= 1
    });
    console.run("DISCONNECT 1");
    assert_eq!(console.run("LIST 1").rows("brokers")[0]["state"], "released");
    rig.brokers.remove(&1).unwrap().stop();
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_dead_brokers_replicas_are_rebuilt_after_the_grace_period() {
    let mut rig = Rig::empty();
    rig.observer_flags = &["--grace", "2s"];
    rig.fill(1, 4);
    let load = Load::start(&rig);
    let victim = rig.until_whole().leader("load/0").unwrap();
    rig.kill_broker(victim);
    rig.console()
        .until("they are rebuilt", |all| all.count(victim, "replicas") == 0 && all.is_healthy());
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_restarted_broker_gets_leaderships_back() {
    let mut rig = Rig::start(1, 3);
    let (console, load) = (rig.console(), Load::start(&rig));
    rig.until_whole();
    rig.kill_broker(2);
    console.until("the broker is replaced", |all| all.does_without(2));
    rig.start_broker(2);
    console
        .until("the leaders are even", |all| THREE.iter().all(|id| all.count(*id, "leaders") == 2));
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_standalone_brokers_topics_grow_to_three_replicas() {
    let mut rig = Rig::empty();
    rig.start_standalone();
    let (console, load) = (rig.console(), Load::start(&rig));
    console.run("CREATE TOPIC single PARTITIONS 1 REPLICAS 1");
    let find = FindCoordinatorRequest { coordinator_keys: vec!["g".into()], ..Default::default() };
    rig.client(1).call(&find);

    for (id, replicas) in [(2, 2), (3, 3), (4, 3)] {
        rig.start_broker(id);
        rig.until_whole();
        console.until("the topics have grown", |all| {
            let has = |topic, count| {
                all.find("topics", "name", topic).is_some_and(|row| row["replicas"] == count)
            };
            has("load", replicas) && has("__consumer_offsets", replicas) && all.is_healthy()
        });
    }
    assert_eq!(rig.until_whole().brokers("single/0", "replicas").len(), 1);
    load.verify();
    check_identical(rig, 6);
}
