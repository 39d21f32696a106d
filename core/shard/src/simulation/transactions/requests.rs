//! A writer's requests, which take their time, and of which a copy may come much later.

use std::time::Duration;

use bytes::Bytes;
use millrace_coordinator::{
    AddPartitions, Caller, EndTransaction, InitProducer, Issued, Operation, Request,
    TransactionCoordinator, partition_of,
};
use millrace_metadata::{Cluster, OFFSETS_TOPIC, PartitionKey, ReplicaId, TRANSACTIONS_TOPIC};
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::BatchHeader;
use millrace_protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use millrace_protocol::messages::{EndTxnRequest, InitProducerIdRequest, TxnOffsetCommitRequest};
use millrace_storage::Incoming;

use super::writer::{Outcome, Step, Writer};
use crate::simulation::node::Place;
use crate::simulation::observer::topic;
use crate::simulation::world::World;
use crate::transactions::TransactionCommand;
use crate::{Acks, Append, Command, Produce};

/// One request in so many is late.
const LATE_ODDS: u32 = 40;
const COPY_ODDS: u32 = 8;

type Route = (Place, ReplicaId);

/// Who waits for an answer: a writer, and its round. For a late copy nobody does.
type Asker = (usize, Option<u64>);

/// The partition of an internal topic that has a transactional id or a group.
pub(super) fn home(cluster: &Cluster, topic: &str, name: &str) -> PartitionKey {
    let topic = cluster.topic(topic).expect("it is made at the start");
    PartitionKey { topic: topic.id, index: partition_of(name, topic.partitions().len()) }
}

pub(super) fn leader(world: &World, view: &Cluster, partition: PartitionKey) -> Option<Route> {
    let partition = view.partition(partition)?;
    let replica = partition.replica_on(partition.leader?)?;
    Some((world.place(replica.broker, replica.core)?, replica.id))
}

fn issued(result: Result<Issued, ErrorCode>) -> Outcome {
    let Issued::Producer { id, epoch } = result? else { panic!("it was offered an id") };
    Ok(Some((id, epoch)))
}

impl World {
    /// Sends what a writer's step calls for, and tells how many answers it needs.
    pub(super) fn send_requests(&mut self, number: usize) -> usize {
        let view = self.refresh(&self.transacting.writers[number].view.clone());
        let writer = &mut self.transacting.writers[number];
        let Writer { id, step, round, attempt, producer, is_second_version, .. } = *writer;
        writer.view = view.clone();
        let lineage = &self.transacting.ids[id];
        let targets = match step {
            Step::Write => Vec::from_iter(writer.unacknowledged.iter().map(|(index, batches)| {
                (PartitionKey { topic: topic(&view).id, index: *index as i32 }, batches.len())
            })),
            Step::CommitOffsets => vec![(home(&view, OFFSETS_TOPIC, &lineage.name), 1)],
            _ => vec![(home(&view, TRANSACTIONS_TOPIC, &lineage.name), 1)],
        };
        if step == (Step::End { commits: true }) && producer == Some(lineage.newest) {
            self.transacting.attempts[attempt].may_commit = true;
        }
        let may_repeat = step == Step::Write || (is_second_version && step != Step::Init);
        for &(partition, answers) in &targets {
            let Some(to) = leader(self, &view, partition) else {
                for _ in 0..answers {
                    let refusal = Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
                    self.after(Duration::ZERO, move |world| world.hear(number, round, refusal));
                }
                continue;
            };
            let delay = self.transit(LATE_ODDS);
            self.send_request((number, Some(round)), partition, to, delay);
            if may_repeat && self.is_unlucky(COPY_ODDS) {
                let delay = self.transit(1);
                self.send_request((number, None), partition, to, delay);
            }
        }
        targets.iter().map(|(_, answers)| answers).sum()
    }

    fn answer(&mut self, (number, round): Asker, outcome: Outcome) {
        round.into_iter().for_each(|round| self.hear(number, round, outcome));
    }

    fn send_request(&mut self, asker: Asker, partition: PartitionKey, to: Route, delay: Duration) {
        self.transacting.producer_ids += 1;
        let (writer, fresh_id) =
            (&self.transacting.writers[asker.0], Some(self.transacting.producer_ids));
        let (producer_id, producer_epoch) = writer.producer.unwrap_or((-1, -1));
        let transactional_id = self.transacting.ids[writer.id].name.clone();
        let version = if writer.is_second_version { 5 } else { 4 };
        match writer.step {
            Step::Init => {
                let request = InitProducerIdRequest {
                    transactional_id: Some(transactional_id),
                    transaction_timeout_ms: self.random.i32(1000..4000),
                    producer_id,
                    producer_epoch,
                };
                let init = InitProducer { request, fresh_id };
                self.ask_coordinator(to, delay, init, version, move |world, result| {
                    world.answer(asker, issued(result));
                });
            }
            Step::AddPartitions | Step::AddOffsets => {
                let name = topic(&writer.view).name.to_string();
                let indexes = writer.unacknowledged.keys();
                let mut partitions = Vec::from_iter(indexes.map(|it| (name.clone(), *it as i32)));
                if writer.step == Step::AddOffsets {
                    let index = home(&writer.view, OFFSETS_TOPIC, &transactional_id).index;
                    partitions = vec![(OFFSETS_TOPIC.into(), index)];
                }
                let add =
                    AddPartitions { transactional_id, producer_id, producer_epoch, partitions };
                self.ask_coordinator(to, delay, add, version, move |world, result| {
                    world.answer(asker, result.map(|()| None));
                });
            }
            Step::End { commits: committed } => {
                let request =
                    EndTxnRequest { transactional_id, producer_id, producer_epoch, committed };
                let end = EndTransaction { request, fresh_id };
                self.ask_coordinator(to, delay, end, version, move |world, result| {
                    let is_fenced = result == Err(ErrorCode::PRODUCER_FENCED);
                    world.reach("late ends refused", is_fenced && asker.1.is_none());
                    world.answer(asker, issued(result));
                });
            }
            Step::Write => {
                let index = partition.index as usize;
                let batches = writer.unacknowledged[&index].clone();
                self.at_replica(to.0, to.1, delay, move |world, place| {
                    for batch in batches {
                        world.produce_within(asker, index, (place, to.1), batch);
                    }
                });
            }
            Step::CommitOffsets => self.commit_offset(asker, to, delay),
            Step::Begin | Step::Gone => unreachable!("these send nothing"),
        }
    }

    pub(super) fn ask_coordinator<O: Operation<TransactionCoordinator>>(
        &mut self,
        (place, replica): Route,
        delay: Duration,
        operation: O,
        version: i16,
        then: impl FnOnce(&mut Self, Result<O::Output, ErrorCode>) + 'static,
    ) {
        self.at_replica(place, replica, delay, move |world, place| {
            world.note_aside(format_args!("replica {replica} gets {operation:?}"));
            let (request, answer) = Request::new(operation, Caller::new("", "", version));
            let (command, now) = (TransactionCommand::Request { replica, request }, world.now());
            world.shard(place).handle(Command::Transaction(command), now);
            world.await_answer(place, answer, |world, it| then(world, it.map_err(|it| it.code)));
        });
    }

    fn in_name_of(&self, number: usize) -> crate::Writer {
        let Writer { id, is_second_version: adds, .. } = self.transacting.writers[number];
        crate::Writer { transactional_id: self.transacting.ids[id].name.as_str().into(), adds }
    }

    fn produce_within(
        &mut self,
        asker: Asker,
        partition: usize,
        (place, replica): Route,
        batch: Bytes,
    ) {
        let header = *BatchHeader::view(&batch).expect("it is a batch");
        let (serial, writer) = (header.max_timestamp(), Some(self.in_name_of(asker.0)));
        let incoming = Incoming { batch: batch.clone(), buffer_bytes: batch.len() };
        let appends = vec![Append { replica, incoming, max_timestamp: serial, follows_gap: false }];
        let (acks, timeout) = (Acks::All, Duration::from_secs(1));
        let command = |reply| Command::Produce(Produce { appends, acks, timeout, writer, reply });
        self.ask(place, command, move |world, mut results| {
            let result = results.remove(0).map(|it| it.base).map_err(|refusal| refusal.code);
            world.note(format_args!("replica {replica}, {asker:?}, batch {serial}: {result:?}"));
            let is_outside = result == Err(ErrorCode::TRANSACTION_ABORTABLE);
            world.reach("late produces refused", is_outside && asker.1.is_none());
            result.into_iter().for_each(|base| world.histories[partition].commit(base, &batch));

            let writer = &mut world.transacting.writers[asker.0];
            if asker.1 == Some(writer.round) {
                let waiting = writer.unacknowledged.entry(partition).or_default();
                // Its client would give the transaction up.
                let is_gap = result == Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
                assert!(
                    !is_gap || waiting.first() != Some(&batch),
                    "batch {serial} has no gap before it"
                );
                waiting.retain(|other| result.is_err() || *other != batch);
                writer.unacknowledged.retain(|_, waiting| !waiting.is_empty());
            }
            world.answer(asker, result.map(|_| None));
        });
    }

    fn commit_offset(&mut self, asker: Asker, (place, replica): Route, delay: Duration) {
        let (writer, Writer { producer, attempt, view, .. }) =
            (self.in_name_of(asker.0), &self.transacting.writers[asker.0]);
        let (producer_id, producer_epoch) = producer.expect("it has been given one");
        let committed_offset = *attempt as i64;
        let partitions =
            vec![TxnOffsetCommitRequestPartition { committed_offset, ..Default::default() }];
        let commit = TxnOffsetCommitRequest {
            transactional_id: writer.transactional_id.to_string(),
            group_id: writer.transactional_id.to_string(),
            producer_id,
            producer_epoch,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: topic(view).name.to_string(),
                partitions,
            }],
            ..Default::default()
        };
        self.at_replica(place, replica, delay, move |world, place| {
            world.note_aside(format_args!("replica {replica} gets offset {committed_offset}"));
            let ((request, answer), now) = (Request::new(commit, Caller::default()), world.now());
            let command = TransactionCommand::Offsets {
                replica,
                writer,
                producer_id,
                producer_epoch,
                request,
            };
            world.shard(place).handle(Command::Transaction(command), now);
            world.await_answer(place, answer, move |world, result| {
                let code =
                    result.map_or_else(|it| it.code, |it| it.topics[0].partitions[0].error_code);
                world.answer(asker, if code == ErrorCode::NONE { Ok(None) } else { Err(code) });
            });
        });
    }
}
