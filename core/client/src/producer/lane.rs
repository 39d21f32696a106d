//! One partition's batches, from sealing to their results: order, sequences and retries. No I/O.
//!
//! A batch keeps its numbering until it is known not to be in the log, so a retry never duplicates
//! it. A batch that fails for good leaves a gap in the sequence, and the lane then starts again
//! from 0 under a higher epoch, which is its own: brokers keep epochs for each partition.
//!
//! A transactional producer's epoch is the coordinator's to give. There a gap fails the
//! transaction, and the lane starts again with the epoch that follows its abort.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::Compression;
use tokio::time::Instant;

use super::parcel::{Numbering, Parcel};
use crate::backoff::Backoff;
use crate::{Error, ErrorKind, Result};

/// A broker recognises a retry of any of a producer's last five batches.
const WINDOW: u64 = 5;

/// Names a batch on its way: its place among all that the lane has numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket(u64);

/// Records whose result is final.
#[derive(Debug)]
pub(super) struct Settled {
    pub serial: u64,
    pub records: Range<u32>,
    pub result: Result<i64>,
}

#[derive(Debug)]
struct Entry {
    parcel: Parcel,
    /// Entries that have one come before those that have none.
    number: Option<(Ticket, Numbering)>,
    is_in_flight: bool,
    /// An attempt ended without telling whether the batch was written.
    is_in_doubt: bool,
}

impl Entry {
    fn new(parcel: Parcel) -> Self {
        Self { parcel, number: None, is_in_flight: false, is_in_doubt: false }
    }

    fn settled(self, result: Result<i64>) -> Settled {
        let doubted = |error: Error| match self.is_in_doubt {
            true => error.reworded(error.kind(), format!("{error}; it may have been written")),
            false => error,
        };
        let Parcel { serial, records, .. } = self.parcel;
        Settled { serial, records, result: result.map_err(doubted) }
    }
}

#[derive(Debug, Default)]
pub(super) struct Lane {
    is_transactional: bool,
    queue: VecDeque<Entry>,
    /// For the next batch. `None` until the lane has taken the producer's id.
    next: Option<Numbering>,
    /// An id whose epochs this lane has used up.
    spent_id: Option<i64>,
    next_ticket: u64,
    in_flight: usize,
    /// The broker knows this epoch. Until then it would take any sequence as the first, and a
    /// second batch could overtake.
    is_established: bool,
    /// Something failed, so nothing is sent until every answer is in.
    is_draining: bool,
    /// A numbered batch has left without being acknowledged.
    has_gap: bool,
    /// No batch in the queue is in the log, and none can follow what is.
    must_restart: bool,
    backoff: Backoff,
    resume: Option<Instant>,
    last_error: Option<Error>,
}

impl Lane {
    pub(super) fn new(is_transactional: bool) -> Self {
        Self { is_transactional, ..Self::default() }
    }

    pub(super) fn push(&mut self, parcel: Parcel) {
        self.queue.push_back(Entry::new(parcel));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn spent_id(&self) -> Option<i64> {
        self.spent_id
    }

    /// The batch that is next to go.
    pub(super) fn unsent(&self) -> Option<&Parcel> {
        self.queue.iter().find(|entry| !entry.is_in_flight).map(|entry| &entry.parcel)
    }

    /// When something is due that no answer will bring about.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let expiry = self.queue.front().filter(|_| self.in_flight == 0);
        self.resume.into_iter().chain(expiry.map(|entry| entry.parcel.deadline)).min()
    }

    /// Whether [`Self::launch`] may be called, if there is a batch for it.
    pub(super) fn is_ready(&mut self, now: Instant) -> bool {
        self.resume.take_if(|resume| *resume <= now);
        if self.in_flight == 0 {
            self.is_draining = false;
            let has_numbered = self.queue.front().is_some_and(|entry| entry.number.is_some());
            if self.must_restart || (self.has_gap && !has_numbered) {
                self.restart();
            }
            return self.resume.is_none();
        }
        let ticket = |entry: &Entry| entry.number.map(|(Ticket(ticket), _)| ticket);
        let upcoming = self.queue.iter().find(|entry| !entry.is_in_flight).and_then(ticket);
        let oldest = self.queue.front().and_then(ticket).unwrap_or(self.next_ticket);
        let is_within = upcoming.unwrap_or(self.next_ticket) < oldest + WINDOW;
        self.is_established && !self.is_draining && !self.has_gap && is_within
    }

    fn restart(&mut self) {
        self.queue.iter_mut().for_each(|it| (it.number, it.is_in_doubt) = (None, false));
        (self.must_restart, self.has_gap, self.is_established) = (false, false, false);
        if let Some(old) =
            self.next.filter(|next| *next != Numbering::NONE && !self.is_transactional)
        {
            self.next =
                old.epoch.checked_add(1).map(|epoch| Numbering { epoch, sequence: 0, ..old });
            self.spent_id = self.next.is_none().then_some(old.producer_id);
        }
    }

    /// Sends the next batch. `first` is the numbering to begin with, if the lane has none.
    pub(super) fn launch(
        &mut self,
        first: Numbering,
        codec: Compression,
    ) -> Option<(Ticket, Bytes)> {
        let is_outdated = |next: &mut Numbering| Numbering { sequence: 0, ..*next } != first;
        if self.is_transactional && self.next.take_if(is_outdated).is_some() {
            self.is_established = false;
        }
        let entry = self.queue.iter_mut().find(|entry| !entry.is_in_flight)?;
        let (ticket, numbering) = *entry.number.get_or_insert_with(|| {
            let next = self.next.get_or_insert(first);
            let number = (Ticket(self.next_ticket), *next);
            self.next_ticket += 1;
            if *next != Numbering::NONE {
                next.sequence =
                    next.sequence.wrapping_add(entry.parcel.records.len() as i32) & i32::MAX;
            }
            number
        });
        entry.is_in_flight = true;
        self.in_flight += 1;
        Some((ticket, entry.parcel.encode(numbering, codec, self.is_transactional)))
    }

    /// Takes the broker's answer: the first record's offset, or a failure.
    pub(super) fn land(
        &mut self,
        ticket: Ticket,
        result: Result<i64>,
        now: Instant,
    ) -> Option<Settled> {
        let is_it = |entry: &Entry| entry.number.is_some_and(|(its, _)| its == ticket);
        let place = self.queue.iter().position(is_it).expect("a batch in flight stays queued");
        self.queue[place].is_in_flight = false;
        self.in_flight -= 1;
        let Err(error) = result else {
            self.is_established |= !self.is_draining && self.next != Some(Numbering::NONE);
            self.backoff.reset();
            self.last_error = None;
            return self.queue.remove(place).map(|entry| entry.settled(result));
        };

        let is_first_failure = !std::mem::replace(&mut self.is_draining, true);
        self.is_established = false;
        let code = error.kafka_code().map(ErrorCode);
        let may_pass = error.may_be_stale();
        // Behind a batch whose fate is open, no refusal is final: it may only be a consequence.
        if may_pass || place > 0 || self.must_restart {
            self.queue[place].is_in_doubt |= leaves_doubt(code);
            if may_pass && is_first_failure {
                self.pause(error, now);
            }
            return None;
        }

        let head = &mut self.queue[0];
        if let Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::UNKNOWN_PRODUCER_ID) = code
            && !self.is_transactional
        {
            self.must_restart = true;
            self.pause(error, now);
            return None;
        }
        if head.is_in_doubt || leaves_doubt(code) {
            head.is_in_doubt = true;
            self.has_gap = true;
        } else {
            self.must_restart = true;
            if self.is_transactional {
                // Its halves take its sequences, so the batches behind it get their own again.
                self.next = head.number.map(|(_, numbering)| numbering);
            }
            // Only the records at fault should fail, so they are found by halving.
            if matches!(error.kind(), ErrorKind::InvalidMessage | ErrorKind::MessageTooLarge)
                && let Some([front, back]) = head.parcel.halves()
            {
                *head = Entry::new(back);
                self.queue.push_front(Entry::new(front));
                return None;
            }
        }
        self.queue.pop_front().map(|entry| entry.settled(Err(error)))
    }

    /// Holds the lane back after a failure that may pass.
    pub(super) fn pause(&mut self, error: Error, now: Instant) {
        self.resume = Some(now + self.backoff.next());
        self.last_error = Some(error);
    }

    /// Holds the lane back for as long as its broker has asked.
    pub(super) fn throttle(&mut self, until: Instant) {
        self.resume = Some(until);
        self.last_error = Some(Error::new(ErrorKind::TimedOut, "the client is over its quota"));
    }

    /// Ends a pause early, since the partition has a new leader.
    pub(super) fn resume(&mut self) {
        self.resume = None;
    }

    /// Gives up the oldest batch, if its time is over.
    pub(super) fn expire(&mut self, now: Instant) -> Option<Settled> {
        self.queue.front().filter(|entry| entry.parcel.deadline <= now)?;
        let error = match &self.last_error {
            Some(last) => {
                last.reworded(ErrorKind::TimedOut, format!("not delivered in time: {last}"))
            }
            None => {
                Error::new(ErrorKind::TimedOut, "not delivered in time: too much was ahead of it")
            }
        };
        self.give_up(error)
    }

    /// Fails the oldest batch, unless some answer is still to come.
    pub(super) fn give_up(&mut self, error: Error) -> Option<Settled> {
        let entry = if self.in_flight == 0 { self.queue.pop_front()? } else { return None };
        self.has_gap |= entry.number.is_some();
        Some(entry.settled(Err(error)))
    }
}

/// Whether a batch may be in the log despite this answer, or the lack of one. A leader that is
/// deposed after its append says NOT_LEADER_OR_FOLLOWER.
fn leaves_doubt(code: Option<ErrorCode>) -> bool {
    use ErrorCode as C;
    matches!(
        code,
        None | Some(
            C::REQUEST_TIMED_OUT
                | C::NOT_ENOUGH_REPLICAS_AFTER_APPEND
                | C::NOT_LEADER_OR_FOLLOWER
                | C::KAFKA_STORAGE_ERROR
                | C::NETWORK_EXCEPTION
                | C::DUPLICATE_SEQUENCE_NUMBER
                | C::UNKNOWN_SERVER_ERROR
        )
    )
}
