//! One transactional id: its states, the steps between them, and its clock.

use std::fmt;
use std::time::{Duration, Instant};

use millrace_protocol::ErrorCode;

use super::change::Parking;
use super::marks::{Marking, Post};
use super::partitions::Partitions;
use crate::limits::TRANSACTION_OVERHEAD_BYTES;
use crate::outbox::Producer;
use crate::roster::Tenant;
use crate::scope::Scope;

/// The last that a producer is given. The one above it is for the markers that fence it.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;
/// A longer expiry is cut to this, which any instant can be moved by.
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// With Kafka's names and numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    Empty = 0,
    Ongoing = 1,
    PrepareCommit = 2,
    PrepareAbort = 3,
    CompleteCommit = 4,
    CompleteAbort = 5,
    /// The id is not known, or has expired.
    #[default]
    Dead = 6,
}

impl State {
    pub(super) const STORED: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
    ];

    pub(super) fn is_ending(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort)
    }

    /// Whether the last transaction commits, once that is decided.
    pub(super) fn outcome(self) -> Option<bool> {
        match self {
            Self::PrepareCommit | Self::CompleteCommit => Some(true),
            Self::PrepareAbort | Self::CompleteAbort => Some(false),
            Self::Empty | Self::Ongoing | Self::Dead => None,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    pub(super) state: State,
    /// While a transaction is being ended, this is what its markers carry.
    pub(super) producer: Producer,
    /// What the same producer had before its epoch was raised, for as long as it may not know. A
    /// producer that another has replaced is never here.
    pub(super) previous: Option<Producer>,
    /// The id that takes over once the transaction is complete, if that used the last epoch.
    pub(super) next_id: Option<i64>,
    /// Of the open transaction, or else the last.
    pub(super) serial: u64,
    pub(super) timeout: Duration,
    pub(super) partitions: Partitions,
    /// -1 until its producer has had a transaction.
    pub(super) start_timestamp: i64,
    pub(super) update_timestamp: i64,
    /// Whether the last request that changed a transaction was of the second protocol.
    pub(super) is_second_protocol: bool,
    /// When an open transaction times out, or an idle id expires.
    pub(super) deadline: Option<Instant>,
    /// The number of its last record.
    pub(super) written: u64,
    /// That of a Prepare that the coordinator has yet to take note of.
    pub(super) prepared: Option<u64>,
    pub(super) marking: Option<Marking>,
    pub(super) parking: Parking,
}

impl Tenant for Transaction {
    fn exists(&self) -> bool {
        self.state != State::Dead
    }

    fn end_step(&mut self, scope: &mut Scope<'_>) -> usize {
        TRANSACTION_OVERHEAD_BYTES + scope.id.len() + self.partitions.bytes() + self.parking.bytes()
    }
}

impl Transaction {
    /// What the producer's next transaction is to carry.
    pub(super) fn issued(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    pub(super) fn check(&self, claimed: Producer) -> Result<(), ErrorCode> {
        let issued = self.issued();
        if !self.exists() || claimed.id != issued.id {
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        }
        let is_current = claimed.epoch == issued.epoch && claimed.epoch <= LAST_EPOCH;
        is_current.then_some(()).ok_or(ErrorCode::PRODUCER_FENCED)
    }

    pub(super) fn check_settled(&self) -> Result<(), ErrorCode> {
        if self.state.is_ending() { Err(ErrorCode::CONCURRENT_TRANSACTIONS) } else { Ok(()) }
    }

    /// Only in memory.
    pub(super) fn open(&mut self, scope: &mut Scope<'_>) {
        self.state = State::Ongoing;
        self.serial += 1;
        self.previous = None;
        self.start_timestamp = scope.now.timestamp;
        self.deadline = Some(scope.after(self.timeout));
    }

    pub(super) fn raise_epoch(&mut self) {
        self.previous = Some(self.producer);
        self.producer.epoch = self.producer.epoch.saturating_add(1);
    }

    /// Decides the open transaction.
    pub(super) fn prepare(&mut self, commits: bool, scope: &mut Scope<'_>) {
        self.state = if commits { State::PrepareCommit } else { State::PrepareAbort };
        self.deadline = None;
        if self.partitions.is_empty() {
            return self.complete(scope);
        }
        self.save(scope);
        self.prepared = Some(self.written);
    }

    pub(super) fn complete(&mut self, scope: &mut Scope<'_>) {
        (self.producer, self.next_id) = (self.issued(), None);
        (self.partitions, self.marking) = Default::default();
        let commits = self.state == State::PrepareCommit;
        self.rest(if commits { State::CompleteCommit } else { State::CompleteAbort }, scope);
        // Their records follow this one, so they need not wait for its commit.
        self.unpark(scope);
    }

    /// Enters a state in which the id may expire.
    pub(super) fn rest(&mut self, state: State, scope: &mut Scope<'_>) {
        self.state = state;
        self.deadline = Some(scope.after(expiry(scope)));
        self.save(scope);
    }

    pub(super) fn handle_time(&mut self, post: &mut Post, scope: &mut Scope<'_>) {
        self.send_marks(post, scope);
        self.parking.handle_time(scope);
        if self.deadline.take_if(|at| scope.has_passed(*at)).is_none() {
            return;
        }
        if self.state == State::Ongoing {
            self.raise_epoch();
            self.prepare(false, scope);
        } else {
            self.erase(scope);
        }
    }
}

pub(super) fn expiry(scope: &Scope<'_>) -> Duration {
    scope.config.transactional_id_expiry.min(FOR_EVER)
}
