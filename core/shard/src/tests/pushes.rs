//! How a leader shares a link between partitions, at sizes that the simulation does not reach.

use millrace_metadata::{Assignment, IsrChange, Layout as Placement};

use super::*;
use crate::{Answer, AnswerKind, Peer, Push};

const PEER: Peer = Peer { broker: BrokerId(2), core: CoreId(0) };
/// More than fills a message.
const LARGE: usize = 1_100_000;

/// Leads two partitions, whose follower has answered its probes with empty logs.
fn streaming(cache_bytes: usize) -> (Rig, [ReplicaId; 2]) {
    let brokers = vec![BrokerId(1), PEER.broker];
    let assigned = [0, 1].map(|partition| Assignment { partition, brokers: brokers.clone() });
    let topic = NewTopic { layout: Placement::Assigned(assigned.into()), ..NewTopic::new("t", 2) };
    let mut rig = Rig::leading(2, topic, cache_bytes);
    rig.shard.handle_link(PEER, true, rig.now);
    let broker_epoch = rig.cluster.broker(PEER.broker).unwrap().epoch;
    let synced = crate::Synced { start: Offset(0), end: Offset(0) };
    let kind = AnswerKind::Matched { broker_epoch, synced, end: Offset(0) };
    let probes = rig.shard.poll_pushes(PEER, rig.now).into_iter();
    let answers = probes.map(|Push { leader, session, .. }| Answer { leader, session, kind });
    rig.shard.handle_answers(PEER, answers.collect(), rig.now);
    let partitions = rig.cluster.topic("t").unwrap().partitions();
    let leaders = [0, 1].map(|index| partitions[index].replicas[0].id);
    (rig, leaders)
}

fn next_message(rig: &mut Rig) -> Vec<ReplicaId> {
    rig.shard.poll_pushes(PEER, rig.now).iter().map(|push| push.leader).collect()
}

#[test]
fn a_saturated_link_still_lets_a_follower_catch_up() {
    let (mut rig, [in_sync, behind]) = streaming(64 << 20);
    let topic = rig.cluster.topic("t").unwrap().clone();
    rig.cluster.apply(&Order::ChangeIsr(vec![IsrChange {
        topic: topic.id,
        index: 1,
        leader: behind,
        leader_epoch: topic.partitions()[1].leader_epoch,
        partition_epoch: topic.partitions()[1].epoch,
        isr: vec![(BrokerId(1), Default::default())],
    }]));
    rig.shard.reconcile(&rig.cluster, rig.now);
    for sequence in 0..3 {
        drop([in_sync, behind].map(|replica| rig.produce(replica, sequence, LARGE)));
    }
    let messages = [(); 4].map(|()| next_message(&mut rig));
    assert_eq!(messages, [[in_sync], [behind], [in_sync], [behind]]);
}

#[test]
fn reads_from_disk_count_towards_the_size_of_a_message() {
    let (mut rig, leaders) = streaming(1 << 20);
    for sequence in 0..2 {
        drop(leaders.map(|replica| rig.produce(replica, sequence, LARGE)));
    }
    rig.run_disk();
    assert_eq!(next_message(&mut rig), []);
    while let Some(read) = rig.shard.poll_read() {
        let result = rig.disk.complete(read.extent.read(&rig.disk)).unwrap();
        rig.shard.handle_read(read, result, rig.now);
    }
    assert_eq!([(); 2].map(|()| next_message(&mut rig)), leaders.map(|leader| [leader]));
}
