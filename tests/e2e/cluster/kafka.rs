//! What Kafka's clients are told about a cluster.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_for_leader_epoch::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use millrace_protocol::messages::*;
use rustix::process::Signal;

use super::rig::{Rig, THREE, others};
use crate::client::{Client, batch_of, fetch, produce};
use crate::process::until;

fn epoch_end(client: &mut Client, current: i32, asked: i32) -> (ErrorCode, i32, i64) {
    let partition = OffsetForLeaderPartition {
        partition: 0,
        current_leader_epoch: current,
        leader_epoch: asked,
    };
    let topics = vec![OffsetForLeaderTopic { topic: "t".into(), partitions: vec![partition] }];
    let mut response = client.call(&OffsetForLeaderEpochRequest { topics, ..Default::default() });
    let row = response.topics.remove(0).partitions.remove(0);
    (row.error_code, row.leader_epoch, row.end_offset)
}

/// Each broker's id, and whether it is fenced.
fn describe(client: &mut Client, include_fenced_brokers: bool) -> Vec<(usize, bool)> {
    let request = DescribeClusterRequest { include_fenced_brokers, ..Default::default() };
    let response = client.call(&request);
    assert_eq!(Some(response.cluster_id), client.metadata().cluster_id);
    response.brokers.iter().map(|broker| (broker.broker_id as usize, broker.is_fenced)).collect()
}

#[test]
fn clients_are_led_through_a_failover() {
    let mut rig = Rig::start(1, 3);
    rig.client(2).create("t", 1, &[]);
    let old = rig.client(2).until_leader("t", |_| true);
    assert_eq!(rig.client(old).produce_as_leader("t", b"a"), (ErrorCode::NONE, 0));
    let old_epoch = rig.client(old).partitions("t")[0].leader_epoch;

    rig.until_whole();
    rig.kill_broker(old);
    let [new, _] = others(old).map(|id| rig.client(id).until_leader("t", |leader| leader != old));
    let mut follower = rig.client(others(old).into_iter().find(|id| *id != new).unwrap());
    let mut leader = rig.client(new);
    assert_eq!(leader.produce_as_leader("t", b"b"), (ErrorCode::NONE, 1));

    let partition = leader.partitions("t").remove(0);
    let epoch = partition.leader_epoch;
    assert_eq!(partition.offline_replicas, [old as i32]);
    assert!(leader.metadata().brokers.iter().all(|broker| broker.node_id != old as i32));
    assert_eq!(describe(&mut leader, true), THREE.map(|id| (id, id == old)));
    assert_eq!(describe(&mut leader, false).len(), 2);
    let controllers = DescribeClusterRequest { endpoint_type: 2, ..Default::default() };
    assert_eq!(leader.call(&controllers).error_code, ErrorCode::MISMATCHED_ENDPOINT_TYPE);

    let hint = LeaderIdAndEpoch { leader_id: new as i32, leader_epoch: epoch };
    let refused = follower.call(&produce("t", 0, batch_of(b"c")));
    let row = &refused.responses[0].partition_responses[0];
    assert_eq!((row.error_code, row.base_offset), (ErrorCode::NOT_LEADER_OR_FOLLOWER, -1));
    assert_eq!(row.current_leader, hint);
    let endpoints =
        refused.node_endpoints.iter().map(|node| format!("{}:{}", node.host, node.port));
    assert_eq!(Vec::from_iter(endpoints), [rig.broker_address(new)]);
    assert_eq!(follower.fetch("t", 0, 0).current_leader, hint);
    let mut stale = fetch("t", 0, 0, 0);
    stale.topics[0].partitions[0].current_leader_epoch = old_epoch;
    let row = leader.call(&stale).responses.remove(0).partitions.remove(0);
    assert_eq!((row.error_code, row.current_leader), (ErrorCode::FENCED_LEADER_EPOCH, hint));

    for (current, asked, expected) in [
        (epoch, old_epoch, (ErrorCode::NONE, old_epoch, 1)),
        (-1, epoch, (ErrorCode::NONE, epoch, 2)),
        (epoch, epoch + 1, (ErrorCode::NONE, -1, -1)),
        (old_epoch, old_epoch, (ErrorCode::FENCED_LEADER_EPOCH, -1, -1)),
        (epoch + 1, epoch, (ErrorCode::UNKNOWN_LEADER_EPOCH, -1, -1)),
    ] {
        assert_eq!(epoch_end(&mut leader, current, asked), expected);
    }
    assert_eq!(epoch_end(&mut follower, epoch, epoch).0, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    follower.delete("t");
}

#[test]
fn a_gap_is_a_partition_with_no_leader() {
    let mut rig = Rig::start(1, 1);
    let (console, mut client) = (rig.console(), rig.client(1));
    for (line, leaders) in [
        ("CREATE TOPIC t", [].as_slice()),
        ("CREATE PARTITION t", &[1]),
        ("CREATE PARTITION t", &[1, 1]),
        ("DELETE PARTITION t 0", &[-1, 1]),
        ("CREATE PARTITION t", &[1, 1]),
    ] {
        console.run(line);
        let topic = until(line, || {
            let topic = client.metadata().topics.pop()?;
            topic.partitions.iter().map(|row| &row.leader_id).eq(leaders).then_some(topic)
        });
        assert_eq!(topic.error_code, ErrorCode::NONE);
        for (index, row) in (0..).zip(topic.partitions) {
            assert_eq!(row.partition_index, index);
            assert_eq!(row.error_code == ErrorCode::LEADER_NOT_AVAILABLE, row.leader_id == -1);
        }
    }
}

#[test]
fn a_leader_that_is_cut_off_stops_naming_itself() {
    let mut rig = Rig::start(1, 3);
    rig.client(1).create("t", 1, &[]);
    let leader = rig.client(1).until_leader("t", |_| true);
    let mut client = rig.client(leader);
    assert_eq!(client.produce_as_leader("t", b"a").0, ErrorCode::NONE);

    let [a, b] = others(leader).map(|id| &rig.brokers[&id]);
    let rest = [&rig.observers[&1], a, b];
    rest.iter().for_each(|process| process.freeze());
    let response = client.call(&produce("t", 0, batch_of(b"b")));
    let row = &response.responses[0].partition_responses[0];
    assert!(row.error_code.is_error());
    assert_eq!((row.base_offset, row.current_leader.leader_id), (-1, -1));
    until("it names no leader", || (client.partitions("t")[0].leader_id == -1).then_some(()));

    rest.iter().for_each(|process| process.signal(Signal::CONT));
    rig.until_whole();
    client.until_leader("t", |_| true);
}

#[test]
fn a_stop_does_not_wait_for_an_answer_that_needs_a_frozen_observer() {
    let mut rig = Rig::start(1, 2);
    let mut client = rig.client(1);
    client.metadata();
    rig.observers[&1].freeze();
    let topic = create_topics::CreatableTopic {
        name: "t".into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    client.send(&CreateTopicsRequest { topics: vec![topic], ..Default::default() });
    // The broker goes on reading while it tries to hand over.
    rig.brokers.remove(&1).unwrap().stop();
    assert!(client.is_closed());
}
