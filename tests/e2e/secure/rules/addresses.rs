//! A client is told only of addresses on the listener that it came by.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::*;

use super::requests;
use super::scene::call_at;
use crate::client::Client;
use crate::cluster::rig::Rig;
use crate::process::until;

fn at((id, host, port): (i32, &str, i32)) -> String {
    format!("{id} at {host}:{port}")
}

/// The leader that a refused produce and a refused fetch both point to.
fn hint(client: &mut Client, topic: &str) -> Vec<String> {
    let id = client.call(&requests::metadata(&[topic])).topics[0].topic_id;
    let endpoints = client.call(&requests::produce(topic, id)).node_endpoints;
    assert_eq!(call_at(client, 16, &requests::fetch(topic, id)).node_endpoints, endpoints);
    endpoints.iter().map(|it| at((it.node_id, &it.host, it.port))).collect()
}

fn brokers(client: &mut Client) -> Vec<String> {
    let described = client.call(&DescribeClusterRequest::default()).brokers;
    let described =
        Vec::from_iter(described.iter().map(|it| at((it.broker_id, &it.host, it.port))));
    let listed = client.metadata().brokers;
    assert_eq!(
        Vec::from_iter(listed.iter().map(|it| at((it.node_id, &it.host, it.port)))),
        described
    );
    described
}

/// Of enough groups for every broker to have one. Those without an address come first.
fn coordinators(client: &mut Client) -> Vec<String> {
    let coordinator_keys = (0..50).map(|number| char::from(b'A' + number).into()).collect();
    let request = FindCoordinatorRequest { coordinator_keys, ..Default::default() };
    let found = client.call(&request).coordinators;
    let mut found = Vec::from_iter(found.iter().map(|it| at((it.node_id, &it.host, it.port))));
    found.sort();
    found.dedup();
    found
}

#[test]
fn every_address_is_on_the_caller_s_listener() {
    let mut rig = Rig::empty();
    rig.start_observer(1);
    rig.start_broker(3);
    rig.broker_flags = &["--listeners", "side=plaintext://127.0.0.1:0/localhost"];
    [1, 2].into_iter().for_each(|id| rig.start_broker(id));
    rig.until_whole();
    let on_main = [1, 2, 3].map(|id| format!("{id} at {}", rig.broker_address(id)));
    let sides = [1, 2]
        .map(|id| rig.brokers.get_mut(&id).unwrap().line_after("listener side (plaintext) on "));
    let on_side = [1, 2].map(|id| format!("{id} at {}", sides[id - 1]));
    let (main, side) = (&mut rig.client(1), &mut Client::connect(&sides[0]));

    for (name, broker) in [("two", 2), ("three", 3)] {
        let assignment = create_topics::CreatableReplicaAssignment {
            partition_index: 0,
            broker_ids: vec![broker],
        };
        let mut request = requests::create_topic(name);
        let topic = &mut request.topics[0];
        (topic.num_partitions, topic.replication_factor, topic.assignments) =
            (-1, -1, vec![assignment]);
        assert_eq!(main.call(&request).topics[0].error_code, ErrorCode::NONE);
    }
    assert_eq!(brokers(main), on_main);
    assert_eq!(brokers(side), on_side);
    until("every broker coordinates", || (coordinators(main) == on_main).then_some(()));
    assert_eq!(coordinators(side), ["-1 at :-1", &on_side[0], &on_side[1]]);
    assert_eq!([hint(main, "two"), hint(main, "three")].concat(), on_main[1..]);
    assert_eq!([hint(side, "two"), hint(side, "three")].concat(), on_side[1..]);

    for (version, code) in
        [(5, ErrorCode::LEADER_NOT_AVAILABLE), (6, ErrorCode::LISTENER_NOT_FOUND)]
    {
        let response = call_at(side, version, &requests::metadata(&["three"]));
        let row = &response.topics[0].partitions[0];
        assert_eq!((row.error_code, row.leader_id, &*row.offline_replicas), (code, -1, &[3][..]));
    }
}
