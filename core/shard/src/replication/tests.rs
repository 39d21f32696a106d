//! What a follower makes of transactions. The test is its leader.

use std::path::Path;

use millrace_metadata::{Assignment, Layout as Placement, NewTopic};
use millrace_protocol::SIZE_BYTES;
use millrace_protocol::batch::{BatchBuilder, Marker, Stamp};
use millrace_storage::simulation::{SimulatedDisk, leave_space_for};
use millrace_storage::{Claim, Config, Layout, Log, Store, replay};

use super::*;
use crate::partition::log_id;
use crate::tests::Rig;
use crate::{Shard, State, frames};

const LINK: LinkId = LinkId(1);
const CACHE_BYTES: usize = 1 << 20;

struct Follower {
    rig: Rig,
    config: Config,
    id: ReplicaId,
}

impl Follower {
    /// Its partition is in leader epoch 1, and the records that it is sent are from epoch 0.
    fn new() -> Self {
        let assigned = vec![Assignment { partition: 0, brokers: [3, 2, 1].map(BrokerId).into() }];
        let topic = NewTopic { layout: Placement::Assigned(assigned), ..NewTopic::new("t", 1) };
        let mut rig = Rig::leading(3, topic, CACHE_BYTES);
        let epoch = rig.cluster.broker(BrokerId(3)).unwrap().epoch;
        rig.cluster.apply(&millrace_metadata::Command::Fence { broker: BrokerId(3), epoch });

        let (disk, config) = (SimulatedDisk::new(1), Config::new(CACHE_BYTES));
        let layout = Layout::new(Path::new("/"));
        let replayed = disk.complete(replay::<_, State>(&disk, &layout, &config, 1, 1 << 20));
        let plan = replayed.unwrap().unwrap().journals.remove(0);
        let store = disk.complete(Store::start(disk.clone(), layout, config.clone(), plan, 1));
        let (store, (epoch, groups)) = (store.unwrap().unwrap(), Default::default());
        (rig.shard, rig.disk) =
            (Shard::new(BrokerId(1), epoch, CoreId(0), store, &[], groups), disk);
        rig.shard.reconcile(&rig.cluster, rig.now);

        let partition = &rig.cluster.topic("t").unwrap().partitions()[0];
        let id = partition.replica_on(BrokerId(1)).unwrap().id;
        let mut follower = Self { rig, config, id };
        assert!(matches!(follower.probe(0)[..], [AnswerKind::Matched { .. }]));
        follower
    }

    fn log(&self) -> &Log<State> {
        self.rig.shard.store.log(log_id(self.id)).unwrap()
    }

    fn open(&self) -> Vec<i64> {
        self.log().state().ledger.transactions.writers().collect()
    }

    /// Goes through the wire's encoding.
    fn push(&mut self, kind: PushKind, records: Vec<Bytes>) -> Vec<AnswerKind> {
        let (leader, follower, session) = (ReplicaId(99), self.id, Session(1));
        let body = records.concat();
        let head = frames::begin_pushes(&[Push { leader, follower, session, kind, records }]);
        let pushes = frames::decode_pushes([&head[SIZE_BYTES..], &body].concat().into()).unwrap();
        self.rig.shard.handle_pushes(LINK, pushes, 0, self.rig.now);
        self.rig.run_disk();
        let answers = self.rig.shard.poll_answers(LINK).into_iter().map(|answer| answer.kind);
        // A probe ends the session before it.
        answers.filter(|kind| !matches!(kind, AnswerKind::Refused)).collect()
    }

    /// What it would send, were it the leader.
    fn outline(&self, with_ledger: bool) -> Probe {
        Probe::of(self.log(), LeaderEpoch(1), Offset(0), with_ledger)
    }

    /// From a leader with the same history, whose log ends at `end`.
    fn probe(&mut self, end: i64) -> Vec<AnswerKind> {
        self.push(Probe { end: Offset(end), ..self.outline(false) }.into_push(), Vec::new())
    }

    /// A letter is a batch of that producer, and a capital its abort marker.
    fn send(&mut self, letters: &str, marks: Marks) -> Vec<AnswerKind> {
        let batches = letters.bytes().zip(self.log().end().0..).map(|(letter, offset)| {
            let (producer_id, producer_epoch) = (letter.to_ascii_lowercase().into(), 0);
            let marker =
                Marker { producer_id, producer_epoch, coordinator_epoch: 4, commits: false };
            let mut builder = BatchBuilder::new().producer(producer_id, 0, 0).transactional();
            builder.push(0, None, None, &[]);
            let batch =
                if letter.is_ascii_lowercase() { builder.finish() } else { marker.encode(0) };
            let (mut batch, base_offset, leader_epoch) =
                (batch.to_vec(), Offset(offset), LeaderEpoch(0));
            Stamp { base_offset, leader_epoch, max_timestamp: 0, log_append_time: false }
                .apply(&mut batch);
            batch.into()
        });
        self.push(PushKind::Append(marks), batches.collect())
    }
}

const A: i64 = b'a' as i64;
const B: i64 = b'b' as i64;

fn committed(watermark: i64) -> Marks {
    Marks { watermark: Offset(watermark), ..Marks::default() }
}

#[test]
fn a_cut_reopens_a_transaction_unless_its_marker_was_committed() {
    let mut follower = Follower::new();
    follower.send("abAB", committed(3));
    assert!(matches!(follower.probe(3)[..], [AnswerKind::Matched { end: Offset(3), .. }]));
    assert_eq!(follower.open(), [B]);

    assert!(matches!(follower.probe(2)[..], [AnswerKind::Stranded]));
    let probe = Probe { end: Offset(2), ..follower.outline(true) };
    let answers = follower.push(probe.into_push(), Vec::new());
    assert!(matches!(answers[..], [AnswerKind::Matched { end: Offset(0), .. }]));
    follower.send("ab", committed(2));
    assert_eq!(follower.open(), [A, B]);
}

#[test]
fn a_fresh_copy_learns_of_the_transactions_and_fences_before_the_leaders_base() {
    let mut leader = Follower::new();
    leader.send("abB", committed(3));
    assert!(matches!(leader.outline(true).into_push(), PushKind::Probe(_)));
    leader.send("", Marks { start: Offset(3), ..committed(3) });
    assert_eq!(leader.log().base(), Offset(3));
    assert!(matches!(leader.outline(false).into_push(), PushKind::Probe(_)));

    let mut copy = Follower::new();
    copy.push(leader.outline(true).into_push(), Vec::new());
    let known = |of: &Follower| Vec::from_iter(of.log().state().ledger.last_writes());
    assert_eq!((copy.open(), known(&copy)), (vec![A], known(&leader)));
    assert_eq!(copy.log().state().ledger.transactions.coordinator_epoch(B), Some(4));
}

#[test]
fn a_full_disk_still_takes_markers() {
    let mut follower = Follower::new();
    follower.send("ab", committed(2));
    leave_space_for(&follower.config, Claim::Coordinate);
    assert!(matches!(follower.send("A", committed(2))[..], [AnswerKind::Durable(_)]));
    assert!(matches!(follower.send("a", committed(2))[..], [AnswerKind::Full]));

    assert!(matches!(follower.probe(5)[..], [AnswerKind::Full]));
    assert!(matches!(follower.probe(4)[..], [AnswerKind::Matched { .. }]));
    follower.send("B", committed(2));
    assert_eq!((follower.open(), follower.log().durable()), (vec![], Offset(4)));
}
