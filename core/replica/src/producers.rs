//! Sequence numbers, which let an idempotent producer retry without writing twice.

use std::collections::{BTreeMap, VecDeque};

use millrace_protocol::batch::BatchHeader;
use millrace_protocol::{ErrorCode, Offset};
use serde::{Deserialize, Serialize};

/// Clients keep at most five batches in flight for a partition. The one before those is committed,
/// so it outlasts any truncation and still tells which sequence comes next.
const REMEMBERED_BATCHES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Written {
    first_sequence: i32,
    last_sequence: i32,
    base: Offset,
    timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Producer {
    epoch: i16,
    /// Oldest first, and never empty.
    #[serde(deserialize_with = "never_empty")]
    recent: VecDeque<Written>,
}

fn never_empty<'de, D: serde::Deserializer<'de>>(from: D) -> Result<VecDeque<Written>, D::Error> {
    let recent = Some(VecDeque::deserialize(from)?).filter(|recent| !recent.is_empty());
    recent.ok_or_else(|| serde::de::Error::custom("a producer has no batches"))
}

impl Producer {
    fn last(&self) -> &Written {
        self.recent.back().expect("a producer is known by its batches")
    }

    fn last_seen(&self) -> (Offset, i64) {
        (self.last().base, self.last().timestamp)
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = Offset> {
        self.recent.iter().map(|written| written.base)
    }
}

/// Where a producer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastWrite {
    pub producer_id: i64,
    pub epoch: i16,
    /// -1 if it has no batch in this epoch.
    pub sequence: i32,
    pub timestamp: i64,
    /// That of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// Where its open transaction begins.
    pub transaction_start: Option<Offset>,
}

/// What to do with a batch whose sequence is in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Append,
    /// A retry, to be answered as the original was.
    Duplicate {
        base: Offset,
        timestamp: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("producer epoch {sent} has been replaced by {current}")]
    StaleEpoch { sent: i16, current: i16 },
    #[error("the batch starts at sequence {sent}, but {expected} comes next")]
    OutOfOrder { sent: i32, expected: i32 },
    #[error("the batch is not transactional, but its producer's transaction from {first} is open")]
    InTransaction { first: Offset },
}

impl SequenceError {
    pub fn code(self) -> ErrorCode {
        match self {
            Self::StaleEpoch { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
            Self::OutOfOrder { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            Self::InTransaction { .. } => ErrorCode::INVALID_TXN_STATE,
        }
    }
}

/// The latest batches of each producer that wrote to a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producers {
    known: BTreeMap<i64, Producer>,
    /// Some producer with batches in the log is no longer known.
    has_forgotten: bool,
}

impl Producers {
    pub fn knows(&self, producer_id: i64) -> bool {
        self.known.contains_key(&producer_id)
    }

    /// What the batches alone tell. [`crate::Ledger::last_writes`] knows the markers too.
    pub fn last_writes(&self) -> impl Iterator<Item = LastWrite> {
        self.ids().filter_map(|id| self.last_write(id))
    }

    pub(crate) fn last_write(&self, producer_id: i64) -> Option<LastWrite> {
        let producer = self.known.get(&producer_id)?;
        let &Written { last_sequence: sequence, timestamp, .. } = producer.last();
        let (epoch, coordinator_epoch, transaction_start) = (producer.epoch, -1, None);
        Some(LastWrite {
            producer_id,
            epoch,
            sequence,
            timestamp,
            coordinator_epoch,
            transaction_start,
        })
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = i64> {
        self.known.keys().copied()
    }

    /// The offset and timestamp of a producer's last batch.
    pub(crate) fn last_seen(&self, producer_id: i64) -> Option<(Offset, i64)> {
        self.known.get(&producer_id).map(Producer::last_seen)
    }

    pub(crate) fn sightings(&self) -> impl Iterator<Item = (i64, (Offset, i64))> {
        self.known.iter().map(|(id, producer)| (*id, producer.last_seen()))
    }

    /// The first offsets of the batches that are remembered.
    pub(crate) fn batches(&self) -> impl Iterator<Item = Offset> {
        self.known.values().flat_map(Producer::batches)
    }

    /// Whether this batch's producer must have sent earlier ones, which the log has never held.
    pub fn lacks_start_of(&self, header: &BatchHeader) -> bool {
        let id = header.producer_id();
        id >= 0 && header.base_sequence() > 0 && !self.knows(id) && !self.has_forgotten
    }

    /// As in Kafka, an unknown producer may start at any sequence: it may have been forgotten.
    pub(crate) fn admit(&self, header: &BatchHeader) -> Result<Admission, SequenceError> {
        let Some(known) = self.known.get(&header.producer_id()) else {
            return Ok(Admission::Append);
        };
        let (epoch, sent) = (header.producer_epoch(), header.base_sequence());
        if epoch < known.epoch {
            return Err(SequenceError::StaleEpoch { sent: epoch, current: known.epoch });
        }
        let mut expected = 0;
        if epoch == known.epoch {
            let sequences = (sent, header.last_sequence());
            let same = |old: &&Written| (old.first_sequence, old.last_sequence) == sequences;
            if let Some(&Written { base, timestamp, .. }) =
                known.recent.iter().rev().take(REMEMBERED_BATCHES - 1).find(same)
            {
                return Ok(Admission::Duplicate { base, timestamp });
            }
            expected = known.last().last_sequence.checked_add(1).unwrap_or(0);
        }
        if sent != expected {
            return Err(SequenceError::OutOfOrder { sent, expected });
        }
        Ok(Admission::Append)
    }

    /// Tells whether the batch's producer was unknown.
    pub(crate) fn apply(&mut self, header: &BatchHeader) -> bool {
        let (id, epoch, timestamp) =
            (header.producer_id(), header.producer_epoch(), header.max_timestamp());
        if id < 0 {
            // Compaction may have taken a producer's name off it, or put it in place of its batches.
            self.has_forgotten |= header.is_compacted();
            return false;
        }
        let count = self.known.len();
        let producer =
            self.known.entry(id).or_insert_with(|| Producer { epoch, recent: VecDeque::new() });
        if producer.epoch != epoch {
            producer.epoch = epoch;
            producer.recent.clear();
        } else if producer.recent.len() == REMEMBERED_BATCHES {
            producer.recent.pop_front();
        }
        producer.recent.push_back(Written {
            first_sequence: header.base_sequence(),
            last_sequence: header.last_sequence(),
            base: header.base_offset(),
            timestamp,
        });
        self.known.len() > count
    }

    /// A marker has this epoch, which ends the sequences of any earlier one. Returns them as they were.
    pub(crate) fn fence(&mut self, producer_id: i64, epoch: i16) -> Option<Producer> {
        match self.known.get(&producer_id)? {
            producer if producer.epoch >= epoch => Some(producer.clone()),
            _ => self.known.remove(&producer_id),
        }
    }

    pub(crate) fn restore(&mut self, producer_id: i64, sequences: Option<Producer>) {
        self.known.remove(&producer_id);
        self.known.extend(sequences.map(|producer| (producer_id, producer)));
    }

    pub(crate) fn forget(&mut self, producer_id: i64) {
        self.has_forgotten |= self.known.remove(&producer_id).is_some();
    }

    /// The id, epoch and first sequence of each producer that a cut at `end` would forget.
    pub(crate) fn lost_from(&self, end: Offset) -> impl Iterator<Item = (i64, i16, i32)> {
        self.known.iter().filter_map(move |(id, producer)| {
            let first = producer.recent.front().filter(|first| first.base >= end)?;
            Some((*id, producer.epoch, first.first_sequence))
        })
    }

    /// A producer that loses all its remembered batches is forgotten.
    pub(crate) fn truncate(&mut self, end: Offset) {
        self.known.retain(|_, producer| {
            let had_more = producer.recent.front().is_some_and(|first| first.first_sequence > 0);
            producer.recent.retain(|written| written.base < end);
            self.has_forgotten |= had_more && producer.recent.is_empty();
            !producer.recent.is_empty()
        });
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use millrace_protocol::LeaderEpoch;
    use millrace_protocol::batch::{BatchBuilder, Stamp};

    use super::*;

    pub(crate) fn header(
        (id, epoch, sequence): (i64, i16, i32),
        records: usize,
        base: i64,
        max_timestamp: i64,
    ) -> BatchHeader {
        let mut builder = BatchBuilder::new().producer(id, epoch, sequence);
        (0..records).for_each(|_| builder.push(max_timestamp, None, None, &[]));
        let mut batch = builder.finish().to_vec();
        let (base_offset, leader_epoch) = (Offset(base), LeaderEpoch(3));
        Stamp { base_offset, leader_epoch, max_timestamp, log_append_time: false }
            .apply(&mut batch);
        *BatchHeader::view(&batch).unwrap()
    }

    /// Offers batches of two records, each given as epoch, sequence and the expected answer.
    #[track_caller]
    fn check(steps: &[(i16, i32, &str)]) -> Producers {
        let (mut producers, mut end) = (Producers::default(), 0);
        for &(epoch, sequence, expected) in steps {
            let header = header((1, epoch, sequence), 2, end, 0);
            let answer = match producers.admit(&header) {
                Ok(Admission::Append) => {
                    producers.apply(&header);
                    end += 2;
                    "append".into()
                }
                Ok(Admission::Duplicate { base, .. }) => format!("at {base}"),
                Err(SequenceError::StaleEpoch { .. }) => "stale".into(),
                Err(SequenceError::OutOfOrder { expected, .. }) => format!("wants {expected}"),
                Err(error) => error.to_string(),
            };
            assert_eq!(answer, expected, "epoch {epoch}, sequence {sequence}");
        }
        producers
    }

    #[test]
    fn the_last_five_batches_are_recognised() {
        let mut steps: Vec<_> = (0..7).map(|n| (0, 2 * n, "append")).collect();
        steps.extend([(0, 4, "at 4"), (0, 12, "at 12"), (0, 2, "wants 14"), (0, 3, "wants 14")]);
        check(&steps);
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old() {
        check(&[(0, 7, "append"), (1, 9, "wants 0"), (1, 0, "append"), (0, 7, "stale")]);
    }

    #[test]
    fn sequences_wrap() {
        check(&[(0, i32::MAX - 1, "append"), (0, 0, "append")]);
        check(&[(0, i32::MAX, "append"), (0, 0, "wants 1"), (0, i32::MAX, "at 0")]);
    }

    #[test]
    fn a_truncated_batch_can_be_written_again() {
        let mut producers = check(&[(0, 0, "append"), (0, 2, "append")]);
        producers.truncate(Offset(2));
        assert_eq!(producers.admit(&header((1, 0, 2), 2, 0, 0)), Ok(Admission::Append));
        assert!(producers.admit(&header((1, 0, 4), 2, 0, 0)).is_err());
    }

    #[test]
    fn a_producer_outlasts_the_loss_of_all_that_it_had_in_flight() {
        let mut producers = check(&(0..9).map(|n| (0, 2 * n, "append")).collect::<Vec<_>>());
        producers.truncate(Offset(8));
        let refusal = SequenceError::OutOfOrder { sent: 10, expected: 8 };
        assert_eq!(producers.admit(&header((1, 0, 10), 2, 0, 0)), Err(refusal));
    }
}
