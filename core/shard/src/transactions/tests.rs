//! One partition's leader, where a test plays the coordinator on another broker.

use std::time::Duration;

use futures_channel::oneshot::Receiver;
use millrace_coordinator::{Enlisted, Mark, partition_of};
use millrace_metadata::{
    Assignment, BrokerId, Command as Order, CoreId, Layout, NewTopic, TRANSACTIONS_TOPIC, TopicRef,
};
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::{LeaderEpoch, Offset, TopicId};
use millrace_storage::Incoming;

use super::enlist::Ticket;
use super::letters::Content;
use super::*;
use crate::partition::log_id;
use crate::tests::{FIRST, Rig, base};
use crate::{Acks, Append, Appended, Command, Peer, Produce, Refusal};

const PRODUCER: i64 = 7;
const COORDINATOR: Peer = Peer { broker: BrokerId(2), core: CoreId(0) };

type Pending = Receiver<Vec<Result<Appended, Refusal>>>;

struct Leader {
    rig: Rig,
    transactional_id: String,
    follows_gap: bool,
}

fn ids_elsewhere(rig: &Rig) -> impl Iterator<Item = String> {
    let homes = rig.cluster.topic(TRANSACTIONS_TOPIC).unwrap().partitions();
    (0..).map(|number| format!("x{number}")).filter(|id| {
        homes[partition_of(id, homes.len()) as usize].leader == Some(COORDINATOR.broker)
    })
}

impl Leader {
    fn new() -> Self {
        let layout =
            Layout::Assigned(vec![Assignment { partition: 0, brokers: vec![BrokerId(1)] }]);
        let mut rig = Rig::leading(2, NewTopic { layout, ..NewTopic::new("t", 1) }, 1 << 20);
        rig.cluster.apply(&Order::CreateTransactionsTopic(TopicId([5; 16])));
        rig.shard.reconcile(&rig.cluster, rig.now);
        let transactional_id = ids_elsewhere(&rig).next().unwrap();
        Self { rig, transactional_id, follows_gap: false }
    }

    fn write(&mut self, epoch: i16, sequence: i32) -> Pending {
        self.append(BatchBuilder::new().producer(PRODUCER, epoch, sequence).transactional())
    }

    fn append(&mut self, mut builder: BatchBuilder) -> Pending {
        builder.push(5, None, None, &[]);
        let batch = builder.finish();
        let (incoming, follows_gap) =
            (Incoming { buffer_bytes: batch.len(), batch }, self.follows_gap);
        let appends = vec![Append { replica: FIRST, incoming, max_timestamp: 5, follows_gap }];
        let transactional_id = self.transactional_id.as_str().into();
        let writer = Some(Writer { transactional_id, adds: false });
        let (acks, timeout) = (Acks::All, Duration::ZERO);
        self.rig.ask(|reply| Command::Produce(Produce { appends, acks, timeout, writer, reply }))
    }

    fn outcome(&mut self, pending: &mut Pending) -> Option<Result<i64, ErrorCode>> {
        self.rig.run_disk();
        base(pending)
    }

    fn letters(&mut self, after_milliseconds: u64) -> Vec<Content> {
        self.rig.now.instant += Duration::from_millis(after_milliseconds);
        self.rig.run_disk();
        let letters = std::iter::from_fn(|| self.rig.shard.poll_letter());
        letters.inspect(|(to, _)| assert_eq!(*to, COORDINATOR)).map(|(_, it)| it.content).collect()
    }

    #[track_caller]
    fn question(&mut self, after_milliseconds: u64) -> Ticket {
        let letters = self.letters(after_milliseconds);
        let mut tickets = letters.iter().filter_map(|content| match content {
            Content::Enlist { ticket, .. } => Some(*ticket),
            _ => None,
        });
        tickets.next_back().expect("it asks")
    }

    fn send(&mut self, content: Content) {
        let letter = TransactionCommand::Letter(Letter { from: COORDINATOR, content });
        self.rig.shard.handle(Command::Transaction(letter), self.rig.now);
    }

    fn grant(&mut self, ticket: Ticket, serial: u64, coordinator_epoch: i32) {
        self.send(Content::Enlisted { ticket, result: Ok(Enlisted { serial, coordinator_epoch }) });
    }

    fn deny(&mut self, ticket: Ticket, code: ErrorCode) {
        self.send(Content::Enlisted { ticket, result: Err((code, None)) });
    }

    fn open(&mut self, serial: u64, sequence: i32) -> i64 {
        let mut pending = self.write(0, sequence);
        let ticket = self.question(0);
        self.grant(ticket, serial, 1);
        self.outcome(&mut pending).unwrap().unwrap()
    }

    fn mark(&self, serial: u64) -> Mark {
        let partition = &self.rig.shard.partitions[&FIRST];
        let marker = Marker {
            producer_id: PRODUCER,
            producer_epoch: 0,
            coordinator_epoch: 1,
            commits: true,
        };
        Mark { partition: partition.key(), leader_epoch: partition.replica.epoch(), serial, marker }
    }

    fn send_mark(&mut self, mark: Mark) {
        self.send(Content::Mark { home: ReplicaId(99), replica: FIRST, mark });
    }

    #[track_caller]
    fn end(&mut self, mark: Mark) -> Result<(), ErrorCode> {
        self.send_mark(mark);
        match self.letters(0)[..] {
            [Content::Marked { result, .. }] => result,
            ref others => panic!("it sent {others:?}"),
        }
    }

    /// The stable offset, and the log's end.
    fn edges(&self) -> (i64, i64) {
        let log = self.rig.shard.store.log(log_id(FIRST)).unwrap();
        let Offset(stable) = self.rig.shard.partitions[&FIRST].stable(log);
        (stable, log.end().0)
    }
}

#[test]
fn a_transactions_batches_wait_in_order_for_one_answer() {
    let mut leader = Leader::new();
    let mut pending = [leader.write(0, 0), leader.write(0, 1)];
    let ticket = leader.question(0);
    assert_eq!((leader.outcome(&mut pending[0]), leader.edges()), (None, (0, 0)));
    assert_eq!(leader.question(250), ticket);
    leader.grant(ticket, 1, 1);
    assert_eq!(pending.each_mut().map(|it| leader.outcome(it)), [Some(Ok(0)), Some(Ok(1))]);

    let mut third = leader.write(0, 2);
    assert_eq!((leader.outcome(&mut third), leader.edges()), (Some(Ok(2)), (0, 3)));
    assert!(leader.letters(1000).is_empty());
    assert_eq!((leader.end(leader.mark(1)), leader.edges()), (Ok(()), (4, 4)));
}

#[test]
fn a_refusal_reaches_the_producer_and_writes_nothing() {
    for (given, shown) in [
        (ErrorCode::TRANSACTION_ABORTABLE, ErrorCode::TRANSACTION_ABORTABLE),
        (ErrorCode::PRODUCER_FENCED, ErrorCode::INVALID_PRODUCER_EPOCH),
    ] {
        let mut leader = Leader::new();
        let (mut old, mut new) = (leader.write(0, 0), leader.write(1, 0));
        let ticket = leader.question(0);
        leader.deny(ticket, given);
        assert_eq!((base(&mut old), base(&mut new)), (Some(Err(shown)), None));
        assert_ne!(leader.question(0), ticket);
        assert_eq!(leader.edges(), (0, 0));
    }
}

#[test]
fn an_answer_that_a_marker_overtook_opens_nothing() {
    let mut leader = Leader::new();
    let mut pending = leader.write(0, 0);
    let overtaken = leader.question(0);
    leader.send_mark(leader.mark(1));
    leader.grant(overtaken, 1, 1);
    let ticket = leader.question(0);
    assert_eq!((leader.outcome(&mut pending), leader.edges()), (None, (1, 1)));
    leader.deny(ticket, ErrorCode::TRANSACTION_ABORTABLE);
    assert_eq!(base(&mut pending), Some(Err(ErrorCode::TRANSACTION_ABORTABLE)));
}

#[test]
fn a_deposed_coordinator_neither_opens_nor_ends_a_transaction() {
    let mut leader = Leader::new();
    leader.open(1, 0);
    assert_eq!(leader.end(leader.mark(1)), Ok(()));
    let mut pending = leader.write(0, 1);
    for (serial, coordinator_epoch) in [(2, 0), (1, 1)] {
        let ticket = leader.question(20);
        leader.grant(ticket, serial, coordinator_epoch);
        assert_eq!(leader.outcome(&mut pending), None);
    }
    let ticket = leader.question(20);
    leader.grant(ticket, 2, 1);
    assert_eq!(leader.outcome(&mut pending), Some(Ok(2)));

    let mut mark = leader.mark(2);
    mark.marker.coordinator_epoch = 0;
    assert_eq!(leader.end(mark), Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED));
    assert_eq!(leader.edges(), (2, 3));
}

#[test]
fn a_repeated_or_late_mark_writes_nothing() {
    let mut leader = Leader::new();
    leader.open(1, 0);
    leader.send_mark(leader.mark(1));
    assert!(leader.rig.shard.poll_letter().is_none(), "it is not synced yet");
    for _ in 0..2 {
        assert_eq!((leader.end(leader.mark(1)), leader.edges()), (Ok(()), (2, 2)));
    }
    assert_eq!(leader.open(2, 1), 2);
    assert_eq!((leader.end(leader.mark(1)), leader.edges()), (Ok(()), (2, 3)));

    let mark = Mark { leader_epoch: LeaderEpoch(9), ..leader.mark(2) };
    assert_eq!((leader.end(mark), leader.edges()), (Err(ErrorCode::UNKNOWN_LEADER_EPOCH), (2, 3)));
}

#[test]
fn without_a_coordinator_the_producer_tries_again_from_its_first_batch() {
    let mut leader = Leader::new();
    let mut first = leader.write(0, 0);
    let ticket = leader.question(0);
    leader.deny(ticket, ErrorCode::NOT_COORDINATOR);
    assert_eq!((leader.question(20), base(&mut first)), (ticket, None));
    leader.letters(3000);
    assert_eq!(base(&mut first), Some(Err(ErrorCode::NOT_ENOUGH_REPLICAS)));

    let mut second = leader.write(0, 1);
    let ticket = leader.question(0);
    leader.grant(ticket, 1, 1);
    assert_eq!(leader.outcome(&mut second), Some(Err(ErrorCode::NOT_ENOUGH_REPLICAS)));
    let mut again = [leader.write(0, 0), leader.write(0, 1)];
    assert_eq!(again.each_mut().map(|it| leader.outcome(it)), [Some(Ok(0)), Some(Ok(1))]);
}

#[test]
fn deleting_the_topic_answers_the_batches_that_wait() {
    let mut leader = Leader::new();
    let mut pending = leader.write(0, 0);
    let ticket = leader.question(0);
    leader.rig.cluster.apply(&Order::DeleteTopics(vec![TopicRef::Name("t".into())]));
    leader.rig.shard.reconcile(&leader.rig.cluster, leader.rig.now);
    assert_eq!(base(&mut pending), Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)));
    leader.grant(ticket, 1, 1);
    assert!(leader.rig.shard.produces.is_empty() && leader.letters(1000).is_empty());
}

#[test]
fn a_fenced_producer_is_told_so_and_not_of_a_gap() {
    let mut leader = Leader::new();
    leader.open(1, 0);
    let mut mark = leader.mark(1);
    mark.marker.producer_epoch = 1;
    assert_eq!(leader.end(mark), Ok(()));
    leader.follows_gap = true;
    assert_eq!(base(&mut leader.write(0, 1)), Some(Err(ErrorCode::INVALID_PRODUCER_EPOCH)));
}

#[test]
fn the_refusal_of_a_stranger_with_the_producers_id_does_not_reach_the_producer() {
    let mut leader = Leader::new();
    let mut strangers = leader.write(0, 0);
    let ticket = leader.question(0);
    leader.transactional_id = ids_elsewhere(&leader.rig).nth(1).unwrap();
    let mut own = leader.write(0, 0);
    leader.deny(ticket, ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    assert_eq!(base(&mut strangers), Some(Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)));
    let ticket = leader.question(0);
    leader.grant(ticket, 1, 1);
    assert_eq!(leader.outcome(&mut own), Some(Ok(0)));
}

#[test]
fn a_mark_that_needs_no_marker_still_ends_its_grant() {
    let mut leader = Leader::new();
    leader.follows_gap = true;
    let mut refused = leader.write(0, 1);
    let ticket = leader.question(0);
    leader.grant(ticket, 1, 1);
    assert!(leader.outcome(&mut refused).unwrap().is_err());
    leader.follows_gap = false;
    let mut plain = leader.append(BatchBuilder::new().producer(PRODUCER, 5, 0));
    assert_eq!(leader.outcome(&mut plain), Some(Ok(0)));

    assert_eq!((leader.end(leader.mark(1)), leader.edges()), (Ok(()), (1, 1)));
    assert!(
        !leader.rig.shard.partitions[&FIRST].standing.as_ref().unwrap().is_granted(PRODUCER, 0)
    );
}
