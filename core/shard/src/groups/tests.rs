//! Coordinators on a shard, over a simulated disk.

use std::time::Duration;

use millrace_coordinator::{Config, EndOffsets, Operation, partition_of};
use millrace_metadata::{BrokerId, Command as Order, NewTopic, OFFSETS_TOPIC, TopicRef};
use millrace_protocol::batch::Marker;
use millrace_protocol::messages::join_group::JoinGroupRequestProtocol;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::messages::offset_fetch::OffsetFetchRequestGroup;
use millrace_protocol::messages::{JoinGroupRequest, OffsetCommitRequest, OffsetCommitResponse};
use millrace_protocol::{ErrorCode, TopicId};

use super::*;
use crate::Command;
use crate::partition::log_id;
use crate::tests::{FIRST, Rig};

const CACHE_BYTES: usize = 1 << 20;

/// The shard's broker leads the group, and never reaches any other broker.
struct Host {
    rig: Rig,
    group_id: String,
    replica: ReplicaId,
}

impl Host {
    fn new(brokers: u8) -> Self {
        let mut rig = Rig::leading(brokers, NewTopic::new("t", 2), CACHE_BYTES);
        rig.cluster.apply(&Order::CreateOffsetsTopic(TopicId([5; 16])));
        rig.shard.reconcile(&rig.cluster, rig.now);
        let partitions = rig.cluster.topic(OFFSETS_TOPIC).unwrap().partitions();
        let led = (0..).map(|number| format!("g{number}")).find_map(|group_id| {
            let home = &partitions[partition_of(&group_id, partitions.len()) as usize];
            let replica = home.replica_on(BrokerId(1))?.id;
            (home.leader == Some(BrokerId(1))).then_some((group_id, replica))
        });
        let (group_id, replica) = led.unwrap();
        Self { rig, group_id, replica }
    }

    /// Does all that needs no time and no other broker, and gives the number of cold reads.
    fn run(&mut self) -> usize {
        let (rig, mut cold_reads) = (&mut self.rig, 0);
        loop {
            rig.run_disk();
            if let Some(read) = rig.shard.poll_group_read() {
                let result = rig.disk.complete(read.extent.read(&rig.disk)).unwrap();
                rig.shard.handle_group_read(read, result, rig.now);
                cold_reads += 1;
            } else if rig.shard.coordinators.deadline().is_none_or(|at| at > rig.now.instant) {
                return cold_reads;
            }
        }
    }

    fn wait(&mut self, milliseconds: u64) {
        self.rig.now.instant += Duration::from_millis(milliseconds);
        self.run();
    }

    fn order(&mut self, order: &Order) {
        self.rig.cluster.apply(order);
        self.rig.shard.reconcile(&self.rig.cluster, self.rig.now);
    }

    fn fence(&mut self, broker: i32) {
        let (broker, cluster) = (BrokerId(broker), &self.rig.cluster);
        self.order(&Order::Fence { broker, epoch: cluster.broker(broker).unwrap().epoch });
    }

    fn restart(mut self) -> Self {
        self.rig.shard.stop_groups();
        self.rig.shard.store().begin_close();
        self.run();
        self.rig.disk.complete(self.rig.shard.store().finish_close()).unwrap().unwrap();
        Self { rig: Rig::start(self.rig.disk, self.rig.cluster, CACHE_BYTES), ..self }
    }

    fn ask<O: Operation>(&mut self, operation: O) -> Answer<O::Output> {
        let (request, answer) = Request::new(operation, Caller::default());
        let command = GroupCommand::Request { replica: self.replica, request, receipt: None };
        self.rig.shard.handle(Command::Group(command), self.rig.now);
        answer
    }

    fn commit(&mut self, committed_offset: i64) -> Answer<OffsetCommitResponse> {
        let committed_metadata = Some("x".repeat(4000));
        let row = OffsetCommitRequestPartition {
            committed_offset,
            committed_metadata,
            ..Default::default()
        };
        let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions: vec![row] }];
        self.ask(OffsetCommitRequest {
            group_id: self.group_id.clone(),
            topics,
            ..Default::default()
        })
    }

    fn join(&mut self) -> Answer<millrace_protocol::messages::JoinGroupResponse> {
        self.ask(JoinGroupRequest {
            group_id: self.group_id.clone(),
            session_timeout_ms: 10_000,
            protocol_type: "consumer".into(),
            protocols: vec![JoinGroupRequestProtocol::default()],
            ..Default::default()
        })
    }

    /// Every committed offset on the core.
    fn offsets(&mut self) -> Vec<i64> {
        let mut answer = self.rig.ask(|reply| Command::Group(GroupCommand::Summaries(reply)));
        self.run();
        let groups = answer.try_recv().unwrap().unwrap();
        groups.iter().flat_map(|group| &group.offsets).map(|it| it.offset).collect()
    }
}

/// As a handler reports it. `None` while it has not come.
fn outcome<T>(answer: &mut Answer<T>) -> Option<ErrorCode> {
    let result = answer.try_recv().unwrap_or(Some(Err(ErrorCode::NOT_COORDINATOR.into())));
    Some(result?.err().map(|error| error.code).unwrap_or_default())
}

const OK: Option<ErrorCode> = Some(ErrorCode::NONE);
const MOVED: Option<ErrorCode> = Some(ErrorCode::NOT_COORDINATOR);

#[test]
fn a_commit_is_neither_answered_nor_shown_before_it_is_synced() {
    let mut host = Host::new(1);
    host.run();
    assert_eq!(
        (host.rig.shard.coordinators.deadline(), host.rig.shard.coordinators.groups.due.len()),
        (None, 0)
    );
    let mut commit = host.commit(7);
    let mut shown = host.rig.ask(|reply| Command::Group(GroupCommand::Summaries(reply)));
    host.rig.shard.drive_coordinators(host.rig.now);
    assert_eq!((outcome(&mut commit), shown.try_recv()), (None, Ok(None)));
    host.run();
    assert_eq!(outcome(&mut commit), OK);
    assert_eq!(shown.try_recv().unwrap().unwrap()[0].offsets[0].offset, 7);
    assert!(host.rig.shard.coordinators.groups.due.is_empty());
}

#[test]
fn a_restart_loads_a_long_log_in_steps_and_holds_requests_meanwhile() {
    let mut host = Host::new(1);
    for offset in 0..=300 {
        drop(host.commit(offset));
        host.run();
    }
    let mut host = host.restart();
    let mut early = host.commit(1000);
    host.rig.run_disk();
    host.rig.now.instant += Duration::from_secs(1);
    host.rig.run_disk();
    assert_eq!(outcome(&mut early), Some(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));

    let group_id = host.group_id.clone();
    let mut held =
        host.ask(OffsetFetchRequestGroup { group_id, topics: None, ..Default::default() });
    assert!(host.run() >= 4);
    assert_eq!(held.try_recv().unwrap().unwrap().unwrap()[0].partitions[0].committed_offset, 300);
}

#[test]
fn offsets_go_with_their_topic() {
    let mut host = Host::new(1);
    drop(host.commit(7));
    assert_eq!(host.offsets(), [7]);
    host.order(&Order::DeleteTopics(vec![TopicRef::Name("t".into())]));
    assert_eq!(host.offsets(), [0; 0]);
}

#[test]
fn a_commit_gets_past_producers_that_wait_for_room() {
    let mut host = Host::new(1);
    host.run();
    let mut produces: Vec<_> = (0..8).map(|n| host.rig.produce(FIRST, n, 400_000)).collect();
    let mut commit = host.commit(7);
    host.rig.shard.drive_coordinators(host.rig.now);
    assert_eq!(host.rig.shard.queued.len(), 6);
    host.run();
    assert_eq!(outcome(&mut commit), OK);
    assert!(produces.iter_mut().all(|it| it.try_recv().unwrap().unwrap()[0].is_ok()));
}

#[test]
fn losing_the_lead_answers_everyone_who_waits() {
    let mut host = Host::new(2);
    host.run();
    let (mut commit, mut join) = (host.commit(7), host.join());
    host.run();
    assert_eq!((outcome(&mut commit), outcome(&mut join)), (None, None));
    host.fence(1);
    assert_eq!(outcome(&mut host.commit(8)), MOVED);
    assert_eq!((outcome(&mut commit), outcome(&mut join)), (MOVED, MOVED));
    host.run();
    assert_eq!(host.rig.shard.coordinators.deadline(), None);
}

#[test]
fn an_append_with_an_unknown_outcome_is_loaded_once_it_is_committed() {
    let mut host = Host::new(2);
    host.run();
    let mut commit = host.commit(7);
    (0..250).for_each(|_| host.wait(25));
    assert_eq!(outcome(&mut commit), MOVED);
    host.fence(2);
    host.wait(500);
    assert_eq!(host.offsets(), [7]);
}

#[test]
fn without_enough_replicas_only_reads_are_served() {
    let mut host = Host::new(3);
    host.fence(2);
    host.fence(3);
    let mut fetch = host.ask(OffsetFetchRequestGroup::default());
    host.run();
    assert_eq!(outcome(&mut fetch), OK);
    assert_eq!(outcome(&mut host.commit(7)), Some(ErrorCode::COORDINATOR_NOT_AVAILABLE));
}

#[test]
fn timers_wake_the_shard_until_it_stops() {
    let mut host = Host::new(1);
    let mut join = host.join();
    host.run();
    let delay = Config::default().join_delay;
    assert_eq!(host.rig.shard.coordinators.deadline(), Some(host.rig.now.instant + delay));
    host.wait(delay.as_millis() as u64);
    assert_eq!(outcome(&mut join), OK);

    let mut second = host.join();
    host.rig.shard.stop_groups();
    assert_eq!((outcome(&mut second), outcome(&mut host.join())), (MOVED, MOVED));
    assert_eq!(host.rig.shard.coordinators.deadline(), None);
}

#[test]
fn the_markers_of_many_producers_share_one_sync() {
    let mut host = Host::new(1);
    host.run();
    let mut answers = Vec::from_iter((0..20).map(|producer_id| {
        let marker = Marker { producer_id, producer_epoch: 0, coordinator_epoch: 0, commits: true };
        host.ask(EndOffsets(marker))
    }));
    host.rig.shard.drive_coordinators(host.rig.now);
    let log = host.rig.shard.store.log(log_id(host.replica)).unwrap();
    assert_eq!((log.durable().0, log.end().0), (0, 20));
    assert!(answers.iter_mut().all(|answer| answer.try_recv() == Ok(None)));
    host.run();
    assert!(answers.iter_mut().all(|answer| answer.try_recv() == Ok(Some(Ok(())))));
}
