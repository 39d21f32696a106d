//! Producers. An idempotent one pipelines and retries for ever; a plain one sends each batch once.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use millrace_metadata::{Cluster, ReplicaId};
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{BatchBuilder, BatchHeader};
use millrace_storage::Incoming;

use super::history::KEYS;
use super::node::Place;
use super::observer::topic;
use super::world::World;
use crate::partition::log_id;
use crate::{Acks, Append, Appended, Command, Produce, Refusal};

const IN_FLIGHT: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Producer {
    pub partition: usize,
    pub is_idempotent: bool,
    pub is_stopping: bool,
    /// Oldest first.
    pub unacknowledged: VecDeque<Bytes>,
    pub acknowledged: u64,
    acks: Acks,
    view: Cluster,
    connection: Option<Rc<Connection>>,
    sequence: i32,
}

/// A producer abandons it at the first failure. What was sent on it still arrives, in order.
struct Connection {
    place: Place,
    replica: ReplicaId,
    sent: Cell<usize>,
    last_arrival: Cell<Duration>,
    last_progress: Cell<Duration>,
    /// The broker turned a batch away before any shard saw it.
    has_gap: Cell<bool>,
}

fn header(batch: &[u8]) -> &BatchHeader {
    BatchHeader::view(batch).expect("it is a batch")
}

impl World {
    pub(super) fn start_producers(&mut self) {
        for partition in 0..self.histories.len() {
            self.add_producer(partition, true, Acks::All);
            let acks = if self.random.u8(..4) == 0 { Acks::All } else { Acks::Leader };
            // Transactions take its share of the run's time.
            if !self.transacting.is_on() {
                self.add_producer(partition, false, acks);
            }
        }
    }

    pub(super) fn add_producer(&mut self, partition: usize, is_idempotent: bool, acks: Acks) {
        self.producers.push(Producer {
            partition,
            is_idempotent,
            is_stopping: false,
            unacknowledged: VecDeque::new(),
            acknowledged: 0,
            acks,
            view: self.observer.cluster.clone(),
            connection: None,
            sequence: 0,
        });
        self.run_producer(self.producers.len() - 1);
    }

    fn run_producer(&mut self, id: usize) {
        if self.producers[id].is_stopping && self.producers[id].unacknowledged.is_empty() {
            return;
        }
        // Long pauses let a partition come to rest, where no tick covers for a lost signal.
        let longest = if self.random.u8(..25) == 0 { 1500 } else { 120 };
        let pause = self.up_to(longest);
        self.after(pause, move |world| world.run_producer(id));
        for _ in 0..[1, 1, 1, IN_FLIGHT][self.random.usize(..4)] {
            self.write_batch(id);
        }

        let (producer, time) = (&mut self.producers[id], self.time);
        let is_silent = |c: &Connection| c.sent.get() > 0 && time > c.last_progress.get() + TIMEOUT;
        if producer.connection.as_deref().is_some_and(is_silent) {
            producer.disconnect();
        }
        let Some(connection) = producer.connection.clone().or_else(|| self.find_leader(id)) else {
            return;
        };
        if connection.sent.get() == 0 {
            connection.last_progress.set(time);
        }
        while let Some(batch) = self.producers[id].unacknowledged.get(connection.sent.get()) {
            let (batch, connection) = (batch.clone(), connection.clone());
            let longest = if self.is_unlucky(40) { 1500 } else { 3 };
            let arrival = connection.last_arrival.get().max(time + self.up_to(longest));
            connection.last_arrival.set(arrival);
            connection.sent.set(connection.sent.get() + 1);
            self.at_replica(
                connection.place,
                connection.replica,
                arrival - time,
                move |world, place| {
                    world.produce(id, place, connection, batch);
                },
            );
        }
    }

    fn write_batch(&mut self, id: usize) {
        let producer = &mut self.producers[id];
        if producer.is_stopping || producer.unacknowledged.len() == IN_FLIGHT {
            return;
        }
        let serial = &mut self.histories[producer.partition].serials;
        *serial += 1;
        let mut builder = BatchBuilder::new();
        if producer.is_idempotent {
            builder = builder.producer(id as i64, 0, producer.sequence);
        }
        let longest = if self.random.u8(..40) == 0 { 8000 } else { 200 };
        for _ in 0..self.random.u8(1..4) {
            let value = vec![*serial as u8; self.random.usize(..longest)];
            // Only batches that are sure to be acknowledged decide what a key must come to.
            let (key, value) = match producer.is_idempotent {
                true => {
                    (self.random.u8(..KEYS), Some(&value[..]).filter(|_| self.random.u8(..4) > 0))
                }
                false => (KEYS, Some(&value[..])),
            };
            builder.push(*serial, Some(&[key]), value, &[]);
            producer.sequence += 1;
        }
        producer.unacknowledged.push_back(builder.finish());
    }

    fn find_leader(&mut self, id: usize) -> Option<Rc<Connection>> {
        let view = self.refresh(&self.producers[id].view.clone());
        let partition = &topic(&view).partitions()[self.producers[id].partition];
        let leader = partition.leader.and_then(|leader| partition.replica_on(leader)).copied();
        self.producers[id].view = view;
        let (place, replica) = leader.and_then(|r| Some((self.place(r.broker, r.core)?, r.id)))?;
        let (sent, last_arrival, last_progress, has_gap) = Default::default();
        let connection = Connection { place, replica, sent, last_arrival, last_progress, has_gap };
        Some(self.producers[id].connection.insert(Rc::new(connection)).clone())
    }

    fn produce(&mut self, id: usize, place: Place, connection: Rc<Connection>, batch: Bytes) {
        let (replica, acks) = (connection.replica, self.producers[id].acks);
        let shard = self.shard(place);
        let follows_gap = connection.has_gap.get() && header(&batch).producer_id() >= 0;
        let is_known = shard.partitions.contains_key(&replica)
            || shard.handovers.arriving.contains_key(&replica);
        connection.has_gap.set(follows_gap || !is_known);
        let end = shard.store.log(log_id(replica)).map(|log| log.end());
        let incoming = Incoming { batch: batch.clone(), buffer_bytes: batch.len() };
        let max_timestamp = header(&batch).max_timestamp();
        let appends = vec![Append { replica, incoming, max_timestamp, follows_gap }];
        let (timeout, writer) = (TIMEOUT, None);
        let command = |reply| Command::Produce(Produce { appends, acks, timeout, writer, reply });
        self.ask(place, command, move |world, mut results| {
            let result = results.remove(0);
            let is_duplicate = result.as_ref().is_ok_and(|appended| Some(appended.base) < end);
            world.reach("duplicates recognised", is_duplicate);
            world.take_result(id, &connection, &batch, result);
        });
    }

    fn take_result(
        &mut self,
        id: usize,
        connection: &Rc<Connection>,
        batch: &Bytes,
        result: Result<Appended, Refusal>,
    ) {
        let outcome = result.map(|appended| appended.base).map_err(|refusal| refusal.code);
        let (serial, replica) = (header(batch).max_timestamp(), connection.replica);
        self.note(format_args!("replica {replica}, producer {id}, batch {serial}: {outcome:?}"));
        self.reach("acknowledgements", outcome.is_ok());
        let is_reply_lost = self.is_unlucky(200);
        let producer = &mut self.producers[id];
        let history = &mut self.histories[producer.partition];
        match outcome {
            Ok(base) if producer.acks == Acks::All => history.commit(base, batch),
            Ok(_)
            | Err(ErrorCode::REQUEST_TIMED_OUT | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND) => {}
            Err(_) => history.refused.extend((!producer.is_idempotent).then_some(serial)),
        }
        if !producer.connection.as_ref().is_some_and(|current| Rc::ptr_eq(current, connection)) {
            return;
        }
        if outcome.is_ok() && !is_reply_lost && producer.unacknowledged.front() == Some(batch) {
            producer.unacknowledged.pop_front();
            producer.acknowledged += 1;
            connection.sent.set(connection.sent.get() - 1);
            connection.last_progress.set(self.time);
        } else {
            producer.disconnect();
        }
    }
}

impl Producer {
    fn disconnect(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| !self.is_idempotent) {
            self.unacknowledged.drain(..connection.sent.get());
        }
    }
}
