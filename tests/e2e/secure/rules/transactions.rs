//! Requests about transactions that name several topics or ids.

use millrace_protocol::messages::*;

use super::requests;
use super::scene::On::{Cluster, Group, Topic, TransactionalId};
use super::scene::Right::*;
use super::scene::Scene;
use crate::process::until;
use crate::secure::rig::TlsClient;
use crate::transactions::producer::{Producer, insist, settled};

const DENIED: &str = "TOPIC_AUTHORIZATION_FAILED";

fn topics(client: &mut TlsClient) -> Vec<String> {
    let state = insist(client, &Producer::describe("p")).transaction_states.remove(0);
    let mut names = Vec::from_iter(state.topics.into_iter().map(|it| it.topic));
    names.sort();
    names
}

#[test]
fn a_transaction_s_requests_reach_only_the_topics_and_ids_that_are_allowed() {
    let scene = &mut Scene::start();
    ["a", "b"].into_iter().for_each(|name| _ = scene.create(name));
    scene.commit("g", &["a", "b"]);
    scene.allow(Write, TransactionalId, "p");
    scene.allow(Write, Topic, "a");
    let mut producer = Producer::start(&mut scene.ann, "p");
    let hidden = Producer::start(&mut scene.admin, "hidden");

    let both = producer.add(&[("a", 0), ("b", 0)]);
    assert_eq!(scene.errors(&both), format!("OPERATION_NOT_ATTEMPTED {DENIED}"));
    assert_eq!(topics(&mut scene.admin), [""; 0]);
    insist(&mut scene.admin, &both);
    assert_eq!([topics(&mut scene.ann), topics(&mut scene.admin)], [&["a"][..], &["a", "b"]]);

    // No right on the offsets topic is needed.
    scene.allow(Read, Group, "g");
    scene.allow(Read, Topic, "a");
    assert_eq!(scene.errors(&producer.commit("g", &["b", "a"])), DENIED);
    producer.finish(&mut scene.ann, true);
    let offsets = until("the offsets count", || {
        let request = OffsetFetchRequest { require_stable: true, ..requests::offsets("g", &[]) };
        let topics = scene.admin.call(&request).groups.remove(0).topics;
        let offsets = Vec::from_iter(topics.iter().map(|it| it.partitions[0].committed_offset));
        (!offsets.contains(&-1)).then_some(offsets)
    });
    assert_eq!(offsets, [1, 0]);

    // Unlike groups, they are not all shown by a right on the cluster.
    scene.allow(Describe, Cluster, "");
    let listed = insist(&mut scene.ann, &ListTransactionsRequest::default()).transaction_states;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it.transactional_id.as_str())), ["p"]);
    let transactional_ids = ["p", "hidden", "none", "p"].map(String::from).into();
    let states = scene.ann.call(&DescribeTransactionsRequest { transactional_ids });
    let codes = states.transaction_states.iter().map(|it| it.error_code.to_string());
    let refused = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED";
    assert_eq!(Vec::from_iter(codes), ["NONE", refused, refused]);

    // A right to one's own id does not begin a transaction for another's producer.
    let borrowed = Producer { name: "p".into(), ..hidden.clone() };
    assert_eq!(scene.errors(&borrowed.produce("a", 0, "x")), "INVALID_PRODUCER_ID_MAPPING");
    let nameless = ProduceRequest { transactional_id: None, ..producer.produce("a", 0, "x") };
    assert_eq!(scene.errors(&nameless), refused);

    insist(&mut scene.admin, &hidden.produce("a", 0, "x"));
    scene.allow(ClusterAction, Cluster, "");
    assert_eq!(scene.errors(&hidden.marker("a")), "");
    assert_eq!(until("it has ended", || settled(&mut scene.admin, "a", 0)), ["first"]);
}
