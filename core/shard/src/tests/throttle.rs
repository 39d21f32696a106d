//! The pace at which a leader copies its logs to replicas being added.

use millrace_metadata::{
    Alteration, Assignment, Edit, Layout as Placement, PartitionKey, Rearrangement, Resource, Step,
};

use super::*;
use crate::{Answer, AnswerKind, Peer, Push, PushKind, Synced};

const RATE: usize = 100_000;
const BATCH: usize = 10_000;
/// The most that a copy may be ahead of its rate, or behind.
const MARGIN: usize = 2 * BATCH;
const CACHED: usize = 64 << 20;
const COLD: usize = 64 << 10;

/// Broker 1 has each partition's only replica, and copies it to a broker that never syncs.
struct Copies {
    rig: Rig,
    leaders: Vec<ReplicaId>,
    peers: Vec<Peer>,
}

impl Copies {
    /// Each partition is given as the broker that it goes to, and its number of batches.
    fn new(partitions: &[(i32, i32)], cache_bytes: usize) -> Self {
        let assigned = (0..).map(|partition| Assignment { partition, brokers: vec![BrokerId(1)] });
        let layout = Placement::Assigned(assigned.take(partitions.len()).collect());
        let mut rig = Rig::leading(4, NewTopic { layout, ..NewTopic::new("t", 1) }, cache_bytes);
        let topic = rig.cluster.topic("t").unwrap().clone();
        let leaders = Vec::from_iter(topic.partitions().iter().map(|it| it.replicas[0].id));
        for (index, (&(broker, batches), &leader)) in (0..).zip(partitions.iter().zip(&leaders)) {
            (0..batches).for_each(|sequence| drop(rig.produce(leader, sequence, BATCH)));
            let partition = PartitionKey { topic: topic.id, index };
            let step = Step::Replicas(vec![(BrokerId(broker), None)]);
            let step = Rearrangement { partition, epoch: None, step, is_manual: true };
            rig.cluster.apply(&Order::Rearrange(vec![step]));
        }
        rig.run_disk();
        let edits = vec![("leader.replication.throttled.rate".into(), Edit::Set(RATE.to_string()))];
        let alterations = vec![Alteration { resource: Resource::Cluster, replaces: false, edits }];
        rig.cluster.apply(&Order::AlterSettings { alterations, validate_only: false });
        rig.shard.reconcile(&rig.cluster, rig.now);
        let peers =
            Vec::from_iter((2..=4).map(|id| Peer { broker: BrokerId(id), core: CoreId(0) }));
        peers.iter().for_each(|&peer| rig.shard.handle_link(peer, true, rig.now));
        Self { rig, leaders, peers }
    }

    /// The bytes sent for each partition. Links take their turns in a fixed order.
    fn run(&mut self, milliseconds: usize) -> Vec<usize> {
        let (Self { rig, leaders, peers }, step) = (self, 5);
        let mut sent = vec![0; leaders.len()];
        for _ in 0..milliseconds / step {
            rig.run_disk();
            while let Some(read) = rig.shard.poll_read() {
                let result = rig.disk.complete(read.extent.read(&rig.disk)).unwrap();
                rig.shard.handle_read(read, result, rig.now);
            }
            for &peer in &*peers {
                for Push { leader, session, kind, records, .. } in
                    rig.shard.poll_pushes(peer, rig.now)
                {
                    let index = leaders.iter().position(|it| *it == leader).unwrap();
                    sent[index] += records.iter().map(Bytes::len).sum::<usize>();
                    if matches!(kind, PushKind::Probe(_)) {
                        let broker_epoch = rig.cluster.broker(peer.broker).unwrap().epoch;
                        let synced = Synced { start: Offset(0), end: Offset(0) };
                        let kind = AnswerKind::Matched { broker_epoch, synced, end: Offset(0) };
                        let answers = vec![Answer { leader, session, kind }];
                        rig.shard.handle_answers(peer, answers, rig.now);
                    }
                }
            }
            rig.now.instant += Duration::from_millis(step as u64);
        }
        sent
    }

    fn assert_shared_evenly(&mut self) {
        let sent = self.run(6000);
        assert!(sent.iter().sum::<usize>().abs_diff(6 * RATE) <= MARGIN, "{sent:?}");
        let share = 6 * RATE / sent.len();
        assert!(sent.iter().all(|bytes| bytes.abs_diff(share) <= MARGIN), "{sent:?}");
    }
}

#[test]
fn copies_to_one_broker_keep_the_rate_and_take_turns() {
    for cache_bytes in [CACHED, COLD] {
        Copies::new(&[(2, 100)], cache_bytes).assert_shared_evenly();
        Copies::new(&[(2, 100); 3], cache_bytes).assert_shared_evenly();
    }
}

#[test]
fn copies_to_several_brokers_keep_the_rate_and_take_turns() {
    for cache_bytes in [CACHED, COLD] {
        Copies::new(&[(2, 100), (3, 100), (4, 100)], cache_bytes).assert_shared_evenly();
    }
}

#[test]
fn a_link_that_takes_nothing_holds_up_no_other() {
    let mut copies = Copies::new(&[(2, 100), (3, 100)], CACHED);
    copies.run(500);
    copies.peers.remove(0);
    assert!(copies.run(3000)[1].abs_diff(3 * RATE) <= MARGIN);
}

#[test]
fn a_link_that_breaks_earns_no_extra_turns() {
    let mut copies = Copies::new(&[(2, 100), (2, 100), (3, 100), (3, 100)], CACHED);
    for _ in 0..5 {
        copies.run(15);
        copies.rig.shard.handle_link(copies.peers[0], true, copies.rig.now);
    }
    copies.run(15);
    copies.assert_shared_evenly();
}

#[test]
fn new_appends_are_not_paced_whether_or_not_there_was_a_backlog() {
    for backlog in [0, 1] {
        let mut copies = Copies::new(&[(2, 100), (2, backlog)], CACHED);
        copies.run(500);
        for sequence in backlog..backlog + 3 {
            drop(copies.rig.produce(copies.leaders[1], sequence, 5 * RATE));
            assert!(copies.run(5)[1] > 5 * RATE, "batch {sequence} after {backlog}");
        }
        assert!(copies.run(1000)[0].abs_diff(RATE) <= MARGIN);
    }
}
