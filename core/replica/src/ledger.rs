//! All that a replica derives from its log's batch headers and markers.

mod forgetting;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use millrace_protocol::Offset;
use millrace_protocol::batch::{Aborted, BatchHeader, Marker};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::transactions::Fence;
use crate::{Admission, Epochs, LastWrite, Producers, SequenceError, Transactions};

/// The first byte of the encoding. bincode does not describe itself, so any change needs a new one.
const PLAIN: u8 = 1;
/// The transactions follow the rest.
const TRANSACTIONAL: u8 = 2;

/// Equal logs have equal ledgers, so one is rebuilt by applying the batches after a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub epochs: Epochs,
    pub producers: Producers,
    /// Stored and sent apart from the rest, whose form is fixed.
    #[serde(skip)]
    pub transactions: Transactions,
    /// How many producers have a fence and no sequences.
    #[serde(skip)]
    only_fenced: usize,
}

fn take<T: DeserializeOwned>(data: &mut &[u8]) -> Option<T> {
    let (value, used) =
        bincode::serde::decode_from_slice(data, bincode::config::standard()).ok()?;
    *data = &data[used..];
    Some(value)
}

impl Ledger {
    /// Takes the log's next batch, and returns the transaction that it aborts.
    pub fn apply(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Aborted> {
        self.epochs.note(header.leader_epoch(), header.base_offset());
        let id = header.producer_id();
        if id >= 0 && header.is_control() {
            return self.apply_marker(header, marker);
        }
        if id >= 0 && header.is_transactional() {
            self.transactions.begin(header);
        }
        if self.producers.apply(header) {
            match self.transactions.fences.contains_key(&id) {
                true => self.only_fenced -= 1,
                false => self.note_newcomer(header.max_timestamp()),
            }
        }
        None
    }

    /// Without `marker` it is one that compaction has emptied, after its transaction's records.
    fn apply_marker(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<Aborted> {
        let (producer_id, epoch) = (header.producer_id(), header.producer_epoch());
        let (offset, timestamp) = (header.base_offset(), header.max_timestamp());
        let earlier = self.transactions.coordinator_epoch(producer_id);
        let coordinator_epoch = marker.map(|it| it.coordinator_epoch).or(earlier).unwrap_or(-1);
        let sequences = self.producers.fence(producer_id, epoch);
        let is_newcomer = sequences.is_none() && earlier.is_none();
        let loses_sequences = sequences.is_some() && !self.producers.knows(producer_id);
        self.only_fenced += usize::from(is_newcomer || loses_sequences);

        let fence = Fence { epoch, coordinator_epoch, offset, timestamp };
        let ended = self.transactions.end(producer_id, fence, sequences);
        if is_newcomer {
            self.note_newcomer(timestamp);
        }
        let aborted = ended.filter(|_| marker.is_some_and(|marker| !marker.commits));
        aborted.map(|open| Aborted { producer_id, first: open.first, marker: offset })
    }

    /// Whether a producer's batch comes next, or has come before.
    pub fn admit(&self, header: &BatchHeader) -> Result<Admission, SequenceError> {
        let id = header.producer_id();
        if let Some(fence) = self.transactions.fences.get(&id) {
            let (epoch, sequence) = (header.producer_epoch(), header.base_sequence());
            if epoch < fence.epoch {
                return Err(SequenceError::StaleEpoch { sent: epoch, current: fence.epoch });
            }
            if sequence != 0 && !self.producers.knows(id) {
                return Err(SequenceError::OutOfOrder { sent: sequence, expected: 0 });
            }
        }
        let admission = self.producers.admit(header)?;
        let is_plain = admission == Admission::Append && !header.is_transactional();
        match self.transactions.open(id).filter(|_| is_plain) {
            Some(open) => Err(SequenceError::InTransaction { first: open.first }),
            None => Ok(admission),
        }
    }

    /// The highest epoch of the producer's batches and markers.
    pub fn epoch_of(&self, producer_id: i64) -> Option<i16> {
        self.last_write(producer_id).map(|last| last.epoch)
    }

    fn last_write(&self, producer_id: i64) -> Option<LastWrite> {
        let (open, fence) =
            (self.transactions.open(producer_id), self.transactions.fences.get(&producer_id));
        let written = self.producers.last_write(producer_id);
        let epochs =
            [written.map(|it| it.epoch), open.map(|it| it.epoch), fence.map(|it| it.epoch)];
        Some(LastWrite {
            producer_id,
            epoch: epochs.into_iter().max().flatten()?,
            sequence: written.map_or(-1, |written| written.sequence),
            timestamp: self.last_seen(producer_id).map_or(-1, |(_, timestamp)| timestamp),
            coordinator_epoch: fence.map_or(-1, |fence| fence.coordinator_epoch),
            transaction_start: open.map(|open| open.first),
        })
    }

    /// Every producer that is remembered, in order of id.
    pub fn last_writes(&self) -> impl Iterator<Item = LastWrite> {
        let ids = BTreeSet::from_iter(self.remembered().chain(self.transactions.writers()));
        ids.into_iter().filter_map(|id| self.last_write(id))
    }

    /// The first offsets of the batches and markers that a copy of the log needs, in order to know
    /// the same producers.
    pub fn batches(&self) -> impl Iterator<Item = Offset> {
        self.producers.batches().chain(self.transactions.batches())
    }

    /// Undoes the batches at and after `end`. Unless [`Transactions::can_undo`], the result is
    /// right only once the same batches have been applied again.
    pub fn truncate(&mut self, end: Offset) {
        self.epochs.truncate(end);
        self.transactions.truncate(end, |id, sequences| self.producers.restore(id, sequences));
        self.producers.truncate(end);
        self.recount();
    }

    /// What a copy of the log starts with, if it is to get the batches from `base` on. It lacks the
    /// transactions that were open there and are settled since: the copy learns of them from those
    /// of their batches that it gets.
    pub fn before(&self, base: Offset) -> Self {
        let mut ledger = self.clone();
        ledger.truncate(base);
        ledger.transactions.forget_markers();
        ledger
    }

    /// Joins the two parts that are sent apart.
    pub fn with_transactions(self, transactions: Transactions) -> Self {
        let mut ledger = Self { transactions, ..self };
        ledger.recount();
        ledger
    }

    pub fn encode(&self) -> Vec<u8> {
        let config = bincode::config::standard();
        let encoded = match self.transactions.is_empty() {
            true => bincode::serde::encode_to_vec((PLAIN, self), config),
            false => {
                bincode::serde::encode_to_vec((TRANSACTIONAL, self, &self.transactions), config)
            }
        };
        encoded.expect("a ledger is plain data")
    }

    /// The ledger, and the bytes that follow it.
    pub fn decode(data: &[u8]) -> Option<(Self, &[u8])> {
        let (&version, mut rest) = data.split_first()?;
        let ledger = match version {
            PLAIN => take(&mut rest)?,
            TRANSACTIONAL => take::<Self>(&mut rest)?.with_transactions(take(&mut rest)?),
            _ => return None,
        };
        Some((ledger, rest))
    }
}
