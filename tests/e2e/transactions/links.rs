//! Letters between brokers.

use std::collections::BTreeSet;
use std::io::{Read, Write};

use millrace_metadata::ClusterId;
use millrace_protocol::Request;
use millrace_protocol::messages::MetadataRequest;
use millrace_protocol::messages::metadata::MetadataRequestTopic;

use super::producer::{Producer, insist, settled};
use crate::client::Client;
use crate::cluster::rig::{Rig, others};
use crate::process::{Process, broker_command, directory, until};
use crate::secure::cluster::secret_and_certificate;
use crate::secure::rig::Keys;
use crate::secure::rules::scene::errors_in;

const PARTITIONS: i32 = 6;

#[track_caller]
fn on_some<T>(rig: &mut Rig, what: &str, ask: impl Fn(&mut Client) -> Option<T>) -> T {
    let ids = Vec::from_iter(rig.brokers.keys().copied());
    until(what, || ids.iter().find_map(|id| ask(&mut rig.client(*id))))
}

/// Offers a request to each broker, until the one that it is for takes it.
#[track_caller]
fn offer<R: Request>(rig: &mut Rig, request: &R) -> R::Response {
    on_some(rig, R::NAME, |client| {
        Some(client.call(request)).filter(|it| errors_in(&format!("{it:?}")).is_empty())
    })
}

fn write(rig: &mut Rig, producer: &Producer, value: &str) {
    (0..PARTITIONS).for_each(|index| drop(offer(rig, &producer.produce("t", index, value))));
}

fn finish(rig: &mut Rig, producer: &mut Producer, committed: bool, expected: &[&str]) {
    producer.epoch = offer(rig, &producer.end(committed)).producer_epoch;
    for index in 0..PARTITIONS {
        assert_eq!(on_some(rig, "the marker is written", |it| settled(it, "t", index)), expected);
    }
}

/// For a broker that has just died.
fn check_listed_only_to_producers(client: &mut Client) {
    until("it is missed", || (client.metadata().brokers.len() == 2).then_some(()));
    let listed = ["t", "__transaction_state"].map(|name| {
        let topic = MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
        let request = MetadataRequest { topics: Some(vec![topic]), ..Default::default() };
        client.call(&request).brokers.len()
    });
    assert_eq!(listed, [3, 2]);
}

fn check_transactions_across_failures(mut rig: Rig) {
    let rig = &mut rig;
    rig.cores = 2;
    rig.fill(1, 3);
    rig.console().run("BALANCE PAUSE");
    rig.client(1).create("t", PARTITIONS, &[]);
    let leaders = rig.client(1).partitions("t").into_iter().map(|it| it.leader_id);
    assert_eq!(BTreeSet::from_iter(leaders).len(), 3);
    let found = insist(&mut rig.client(1), &Producer::find("p"));
    let coordinator = found.coordinators[0].node_id as usize;
    let mut producer = Producer::start(&mut rig.client(coordinator), "p");
    write(rig, &producer, "a");
    finish(rig, &mut producer, true, &["a"]);
    write(rig, &producer, "aborted");
    finish(rig, &mut producer, false, &["a"]);

    // The links to a broker that has come back are made anew.
    let [other, _] = others(coordinator);
    write(rig, &producer, "b");
    rig.kill_broker(other);
    rig.start_broker(other);
    rig.until_whole();
    rig.console().run(&format!("MOVE t 0 LEADER {other}"));
    rig.client(other).until_leader("t", |leader| leader == other);
    finish(rig, &mut producer, true, &["a", "b"]);

    write(rig, &producer, "c");
    rig.kill_broker(coordinator);
    check_listed_only_to_producers(&mut rig.client(other));
    finish(rig, &mut producer, true, &["a", "b", "c"]);
    for process in rig.brokers.values() {
        assert!(!process.output().contains("refused an internal"), "{}", process.output());
    }
}

#[test]
fn transactions_cross_brokers_under_a_secret_and_tls() {
    let (keys, mut rig) = (Keys::new(), Rig::empty());
    rig.trust_flags = secret_and_certificate(&keys);
    check_transactions_across_failures(rig);
}

#[test]
fn transactions_cross_brokers_without_cluster_trust() {
    check_transactions_across_failures(Rig::empty());
}

#[test]
fn a_link_that_is_unknown_malformed_or_silent_is_closed() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    let listeners = broker.line_after("internal listener on ");
    let metadata = client.metadata();
    let cluster: ClusterId = metadata.cluster_id.unwrap().parse().unwrap();
    let to = [&cluster.0[..], &metadata.controller_id.to_be_bytes(), &[0, 0]].concat();
    let answer = |kind: [u8; 2], frames: &[u8]| {
        let mut link = Client::connect(listeners.split(',').next().unwrap()).0;
        link.write_all(&[b"MILLREPL", &kind[..], &to, frames].concat()).unwrap();
        let mut heard = Vec::new();
        link.read_to_end(&mut heard).unwrap();
        heard
    };
    const HEARTBEAT: [u8; 5] = [0, 0, 0, 1, 0];
    assert_eq!(answer([1, 2], &[]), b"");
    let silent = answer([1, 1], &HEARTBEAT);
    assert!(!silent.is_empty() && silent.chunks(5).all(|it| it == HEARTBEAT), "{silent:?}");
    // A frame that is too large, and one whose letter is missing.
    for frames in [&[0, 2, 0, 1][..], &[0, 0, 0, 1, 1]] {
        assert!(answer([1, 1], frames).len() < silent.len());
    }
    Producer::start(&mut client, "p");
}
