//! A replica changes core while clients use it.

use std::collections::VecDeque;

use millrace_coordinator::{Caller, Request};
use millrace_metadata::{OFFSETS_TOPIC, PartitionKey, Rearrangement, Step};
use millrace_protocol::messages::join_group::JoinGroupRequestProtocol;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::messages::{JoinGroupRequest, OffsetCommitRequest};
use millrace_storage::Disk;

use super::*;
use crate::groups::GroupCommand;

/// The two cores of the first broker.
struct Pair([Rig; 2]);

impl Pair {
    fn new(brokers: u8) -> Self {
        let mut cluster = cluster_of(brokers, 2);
        let topics = vec![(TopicId([4; 16]), NewTopic::new("t", 1))];
        cluster.apply(&Order::CreateTopics { topics, validate_only: false });
        Self(Rig::start_cores(BrokerId(1), SimulatedDisk::new(1), cluster, 1 << 20))
    }

    fn order(&mut self, order: &Order) {
        for rig in &mut self.0 {
            rig.cluster.apply(order);
            rig.shard.reconcile(&rig.cluster, rig.now);
        }
    }

    /// Gives partition 0's replica, the core that has it, and the core that it is to go to.
    fn place(&self, topic: &str) -> (ReplicaId, usize, usize) {
        let replica = self.0[0].cluster.topic(topic).unwrap().partitions()[0].replicas[0];
        (replica.id, replica.core.0.into(), 1 - usize::from(replica.core.0))
    }

    fn begin_move(&mut self, topic: &str) {
        let partition =
            PartitionKey { topic: self.0[0].cluster.topic(topic).unwrap().id, index: 0 };
        let step = Step::Core { broker: BrokerId(1), core: CoreId(self.place(topic).2 as u16) };
        let (epoch, is_manual) = (None, true);
        self.order(&Order::Rearrange(vec![Rearrangement { partition, epoch, step, is_manual }]));
    }

    /// After its first turn a core runs only when it is sent something.
    fn run(&mut self) {
        let mut woken = VecDeque::from([0, 1]);
        while let Some(from) = woken.pop_front() {
            self.0[from].run_disk();
            while let Some((to, command)) = self.0[from].shard.poll_handover() {
                let rig = &mut self.0[usize::from(to.0)];
                rig.shard.handle(command, rig.now);
                woken.push_back(to.0.into());
            }
        }
    }

    fn release(&mut self) {
        self.0.iter_mut().for_each(|rig| rig.shard.release_leaving());
        self.run();
        assert!(self.0.iter().all(|rig| !rig.shard.is_handing_over()));
    }
}

#[test]
fn appends_keep_their_order_and_readers_wait_for_the_new_core() {
    let mut pair = Pair::new(1);
    let (id, old, new) = pair.place("t");
    pair.begin_move("t");
    // One connection's core routes by the new metadata before another's does.
    let mut early = pair.0[new].produce(id, 2, 10);
    let mut reader = pair.0[new].fetch(&[(id, 2)], 0);
    // The second has to wait for room.
    let mut late = [0, 1].map(|sequence| pair.0[old].produce(id, sequence, 900_000));
    assert_eq!((base(&mut early), news(&mut reader)), (None, None));

    pair.release();
    assert_eq!(late.each_mut().map(base), [Some(Ok(0)), Some(Ok(1))]);
    assert_eq!(base(&mut early), Some(Ok(2)));
    assert!(news(&mut reader).unwrap()[0].1.is_ok());
    assert_eq!(base(&mut pair.0[new].produce(id, 1, 900_000)), Some(Ok(1)));
    assert_eq!(pair.0[new].shard.partitions[&id].traffic.requests, 3);
}

#[test]
fn a_held_append_goes_before_a_later_one_that_waits_for_room() {
    let mut pair = Pair::new(1);
    let topics = vec![(TopicId([6; 16]), NewTopic::new("u", 1))];
    pair.order(&Order::CreateTopics { topics, validate_only: false });
    let ((id, old, new), (other, ..)) = (pair.place("t"), pair.place("u"));
    // The replica arrives before the new core's disk has had a turn.
    assert_eq!((old, pair.place("u").1), (0, new));
    pair.begin_move("t");
    drop(pair.0[new].produce(other, 0, 900_000));
    let mut answers = [(0, 10), (1, 900_000)].map(|(at, bytes)| pair.0[new].produce(id, at, bytes));
    assert!(!pair.0[new].shard.queued.is_empty());
    pair.release();
    assert_eq!(answers.each_mut().map(base), [Some(Ok(0)), Some(Ok(1))]);
}

#[test]
fn an_append_that_waits_for_a_follower_is_answered_after_several_moves() {
    let mut pair = Pair::new(2);
    let (id, first, _) = pair.place("t");
    let mut answer = pair.0[first].produce(id, 0, 10);
    for _ in 0..3 {
        pair.begin_move("t");
        pair.release();
    }
    assert_eq!(base(&mut answer), None);

    let epoch = pair.0[0].cluster.broker(BrokerId(2)).unwrap().epoch;
    pair.order(&Order::Fence { broker: BrokerId(2), epoch });
    pair.run();
    assert_eq!(base(&mut answer), Some(Ok(0)));
    assert!(pair.0.iter().all(|rig| rig.shard.produces.is_empty()));
}

#[test]
fn an_append_still_times_out_after_its_replica_has_left() {
    let mut pair = Pair::new(2);
    let (replica, old, _) = pair.place("t");
    let mut builder = BatchBuilder::new();
    builder.push(5, None, None, &[]);
    let incoming = Incoming { batch: builder.finish(), buffer_bytes: 100 };
    let appends = vec![Append { replica, incoming, max_timestamp: 5, follows_gap: false }];
    let (acks, timeout) = (Acks::All, Duration::from_millis(500));
    let mut answer = pair.0[old]
        .ask(|reply| Command::Produce(Produce { appends, acks, timeout, writer: None, reply }));
    pair.begin_move("t");
    pair.release();
    pair.0[old].wait();
    assert_eq!(base(&mut answer), Some(Err(ErrorCode::REQUEST_TIMED_OUT)));
    assert_eq!(pair.0[old].shard.deadline(), None);
}

#[test]
fn an_append_is_answered_if_its_log_fails_while_it_is_being_packed() {
    let mut pair = Pair::new(1);
    let (id, first, second) = pair.place("t");
    drop(pair.0[first].produce(id, 0, 10));
    pair.begin_move("t");
    pair.release();
    let disk = pair.0[0].disk.clone();
    disk.complete(disk.remove_directory(Path::new("/replicas/1"))).unwrap().unwrap();

    let mut answer = pair.0[second].produce(id, 1, 10);
    pair.begin_move("t");
    pair.release();
    assert!(pair.0[first].shard.partitions[&id].offline);
    assert_eq!(base(&mut answer), Some(Err(ErrorCode::REQUEST_TIMED_OUT)));
    assert!(pair.0.iter().all(|rig| rig.shard.produces.is_empty()));
}

#[test]
fn a_coordinator_moves_with_the_members_that_wait_for_it() {
    let mut pair = Pair::new(1);
    pair.order(&Order::CreateOffsetsTopic(TopicId([5; 16])));
    let (replica, old, new) = pair.place(OFFSETS_TOPIC);
    let join = JoinGroupRequest {
        group_id: "g".into(),
        session_timeout_ms: 60_000,
        protocol_type: "any".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "p".into(), metadata: Bytes::new() }],
        ..Default::default()
    };
    let (request, mut answer) = Request::new(join, Caller::default());
    let rig = &mut pair.0[old];
    rig.shard
        .handle(Command::Group(GroupCommand::Request { replica, request, receipt: None }), rig.now);
    pair.run();
    pair.begin_move(OFFSETS_TOPIC);
    pair.release();
    assert!(answer.try_recv().unwrap().is_none());

    pair.0[new].wait();
    assert_eq!(answer.try_recv().unwrap().unwrap().unwrap().generation_id, 1);
}

#[test]
fn a_commit_that_is_being_written_is_answered_by_the_new_core() {
    let mut pair = Pair::new(1);
    pair.order(&Order::CreateOffsetsTopic(TopicId([5; 16])));
    pair.run();
    let (replica, old, _) = pair.place(OFFSETS_TOPIC);
    let partitions = vec![OffsetCommitRequestPartition::default()];
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions }];
    let commit = OffsetCommitRequest { group_id: "g".into(), topics, ..Default::default() };
    let (request, mut answer) = Request::new(commit, Caller::default());
    let command = Command::Group(GroupCommand::Request { replica, request, receipt: None });
    pair.0[old].shard.handle(command, pair.0[old].now);
    pair.begin_move(OFFSETS_TOPIC);
    pair.release();
    let response = answer.try_recv().unwrap().unwrap().unwrap();
    assert_eq!(response.topics[0].partitions[0].error_code, ErrorCode::NONE);
    let shard = &pair.0[1 - old].shard;
    let log = shard.store.log(log_id(replica)).unwrap();
    assert_eq!((shard.partitions[&replica].traffic.requests, log.durable()), (1, log.end()));
}
