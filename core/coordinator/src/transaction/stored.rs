//! A transactional id as one record, in Kafka's layout, and building a coordinator from those.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use millrace_protocol::batch::{self, BatchError};
use millrace_protocol::wire::structs;

use super::TransactionCoordinator;
use super::state::{State, Transaction, expiry};
use crate::limits::{INFLATED_BYTES, RECORDS_PER_STEP};
use crate::outbox::Producer;
use crate::records::{Value, string};
use crate::scope::{Scope, duration, milliseconds};
use crate::{Now, UnreadableRecord};

const KEY_TYPE: i16 = 0;
const SECOND_PROTOCOL: i16 = 2;

structs! {
    struct TransactionValue {
        producer_id: i64 [0..],
        producer_epoch: i16 [0..],
        timeout_ms: i32 [0..],
        state: i8 [0..],
        /// Null in the state Empty.
        topics: Option<Vec<TopicValue>> [0..],
        update_timestamp: i64 [0..],
        start_timestamp: i64 [0..],
        previous_id: i64 [1.., tag 0] = -1,
        next_id: i64 [1.., tag 1] = -1,
        protocol: i16 [1.., tag 2],
        serial: i64 [1.., tag 10_000],
        /// With it, a retry is recognised after a change of coordinator.
        previous_epoch: i16 [1.., tag 10_001] = -1,
    }

    struct TopicValue {
        name: String [0..],
        partitions: Vec<i32> [0..],
    }
}

impl Value for TransactionValue {
    const VERSION: i16 = 1;
}

fn key_of(id: &str) -> Bytes {
    let mut key = Vec::with_capacity(4 + id.len());
    key.put_i16(KEY_TYPE);
    key.put_i16(id.len().try_into().expect("ids are limited"));
    key.put_slice(id.as_bytes());
    key.into()
}

fn id_of(mut key: &[u8]) -> Option<&str> {
    key.try_get_i16().ok().filter(|kind| *kind == KEY_TYPE)?;
    string(&mut key)
}

impl Transaction {
    fn encode(&self) -> Bytes {
        let topics = self.partitions.topics().map(|(name, indexes)| TopicValue {
            name: name.into(),
            partitions: indexes.iter().copied().collect(),
        });
        let previous = self.previous.unwrap_or(Producer { id: -1, epoch: -1 });
        let value = TransactionValue {
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            timeout_ms: milliseconds(self.timeout),
            state: self.state as i8,
            topics: (self.state != State::Empty).then(|| topics.collect()),
            update_timestamp: self.update_timestamp,
            start_timestamp: self.start_timestamp,
            previous_id: previous.id,
            next_id: self.next_id.unwrap_or(-1),
            protocol: if self.is_second_protocol { SECOND_PROTOCOL } else { 0 },
            serial: self.serial as i64,
            previous_epoch: previous.epoch,
        };
        value.encode()
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        let value = TransactionValue::decode(bytes)?;
        let state = State::STORED.into_iter().find(|state| *state as i8 == value.state)?;
        let producer = |id, epoch| (id >= 0 && epoch >= 0).then_some(Producer { id, epoch });
        let mut transaction = Self {
            state,
            producer: producer(value.producer_id, value.producer_epoch)?,
            previous: producer(value.previous_id, value.previous_epoch),
            next_id: Some(value.next_id).filter(|id| *id >= 0 && state.is_ending()),
            serial: value.serial.try_into().ok()?,
            timeout: duration(value.timeout_ms),
            start_timestamp: value.start_timestamp,
            update_timestamp: value.update_timestamp,
            is_second_protocol: value.protocol >= SECOND_PROTOCOL,
            ..Self::default()
        };
        let topics = value.topics.filter(|_| state == State::Ongoing || state.is_ending());
        for TopicValue { name, partitions } in topics.into_iter().flatten() {
            partitions.into_iter().for_each(|index| transaction.partitions.insert(&name, index));
        }
        Some(transaction)
    }

    pub(super) fn save(&mut self, scope: &mut Scope<'_>) {
        self.update_timestamp = scope.now.timestamp;
        self.written = scope.outbox.write(key_of(scope.id), Some(self.encode()));
    }

    /// Saves in place of its last record, if that has yet to leave. Partitions that enlist one by
    /// one would each write all the others again.
    pub(super) fn amend(&mut self, scope: &mut Scope<'_>) {
        if scope.outbox.has_given(self.written) {
            return self.save(scope);
        }
        self.update_timestamp = scope.now.timestamp;
        scope.outbox.rewrite(self.written, self.encode());
    }

    pub(super) fn erase(&mut self, scope: &mut Scope<'_>) {
        *self = Self::default();
        scope.outbox.write(key_of(scope.id), None);
    }

    /// Goes on where the last coordinator stopped. Only here does the wall clock set a deadline.
    fn resume(&mut self, scope: &mut Scope<'_>) {
        let now = scope.now.timestamp;
        let (since, allowed) = match self.state {
            State::PrepareCommit | State::PrepareAbort => {
                return self.prepared = Some(self.written);
            }
            State::Ongoing => (&mut self.start_timestamp, self.timeout),
            _ => (&mut self.update_timestamp, expiry(scope)),
        };
        let passed = u64::try_from(now.saturating_sub(*since)).map(Duration::from_millis);
        self.deadline = Some(scope.after(allowed.saturating_sub(passed.unwrap_or_default())));
        // The clock went back. Unless the record follows it, each coordinator would start afresh.
        if passed.is_err() {
            *since = now;
            self.save(scope);
        }
    }
}

/// The last value of each transactional id.
#[derive(Debug, Default)]
pub struct TransactionLoader {
    values: BTreeMap<String, Bytes>,
    pub(super) unreadable: Option<UnreadableRecord>,
}

impl TransactionLoader {
    pub(super) fn read(&mut self, batch: &[u8]) -> Result<(), BatchError> {
        if batch::BatchHeader::view(batch).is_some_and(|header| header.is_control()) {
            return Ok(());
        }
        batch::visit(batch, INFLATED_BYTES, |record| {
            let Some(id) = record.key.and_then(id_of) else { return };
            match (self.values.get_mut(id), record.value.map(Bytes::copy_from_slice)) {
                (Some(last), Some(value)) => *last = value,
                (None, Some(value)) => drop(self.values.insert(id.into(), value)),
                (_, None) => drop(self.values.remove(id)),
            }
        })
    }

    pub(super) fn build(&mut self, coordinator: &mut TransactionCoordinator, now: Now) -> bool {
        for (id, value) in std::iter::from_fn(|| self.values.pop_first()).take(RECORDS_PER_STEP) {
            let Some(stored) = Transaction::decode(&value) else {
                let owner = format!("transactional id {id}");
                self.unreadable.get_or_insert(UnreadableRecord { owner });
                continue;
            };
            coordinator.step(&id, now, |transaction, _, scope| {
                *transaction = stored;
                transaction.resume(scope);
            });
        }
        self.values.is_empty()
    }
}
