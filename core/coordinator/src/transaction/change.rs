//! Serving a producer's request, or parking it while its last transaction is being ended.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::time::Instant;

use millrace_protocol::ErrorCode;

use super::TransactionCoordinator;
use super::state::Transaction;
use crate::limits::{ID_BYTES, PARKED_OVERHEAD_BYTES, PARKED_REQUESTS, PARKING_TIME};
use crate::request::Reply;
use crate::roster::Tenant;
use crate::scope::Scope;
use crate::{Caller, GroupError, Now};

/// A request without its transactional id.
pub(super) trait Change: Debug + Send + 'static {
    type Output: Debug + Send + 'static;
    /// The first version that has `PRODUCER_FENCED`, if any has.
    const FENCED_VERSION: Option<i16>;

    /// After `CONCURRENT_TRANSACTIONS` it is tried again, once the transaction is complete.
    fn attempt(
        &self,
        transaction: &mut Transaction,
        scope: &mut Scope<'_>,
    ) -> Result<Self::Output, GroupError>;

    fn heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Debug)]
struct Errand<C: Change> {
    change: C,
    version: i16,
    reply: Reply<C::Output>,
}

trait Parked: Debug + Send {
    fn run(self: Box<Self>, transaction: &mut Transaction, until: Instant, scope: &mut Scope<'_>);
    fn refuse(self: Box<Self>);
}

impl<C: Change> Parked for Errand<C> {
    fn run(self: Box<Self>, transaction: &mut Transaction, until: Instant, scope: &mut Scope<'_>) {
        let mut result = self.change.attempt(transaction, scope);
        match &mut result {
            Err(GroupError { code: ErrorCode::CONCURRENT_TRANSACTIONS, .. }) => {
                let bytes = PARKED_OVERHEAD_BYTES + self.change.heap_bytes();
                return transaction.parking.push(Place { until, bytes, errand: self }, scope);
            }
            Err(GroupError { code: code @ ErrorCode::PRODUCER_FENCED, .. })
                if C::FENCED_VERSION.is_none_or(|first| self.version < first) =>
            {
                *code = ErrorCode::INVALID_PRODUCER_EPOCH;
            }
            _ => {}
        }
        // The answer shows only this id, so it need not wait for the records of others.
        if transaction.exists() && scope.outbox.has_committed(transaction.written) {
            let _ = self.reply.send(result);
        } else {
            scope.answer(self.reply, result);
        }
    }

    fn refuse(self: Box<Self>) {
        let _ = self.reply.send(Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()));
    }
}

#[derive(Debug)]
struct Place {
    until: Instant,
    bytes: usize,
    errand: Box<dyn Parked>,
}

/// In order of arrival. It is empty unless the transaction is being ended.
#[derive(Debug, Default)]
pub(super) struct Parking {
    places: VecDeque<Place>,
    bytes: usize,
}

impl Parking {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    fn push(&mut self, place: Place, scope: &mut Scope<'_>) {
        let is_full = self.places.len() >= PARKED_REQUESTS || place.bytes > scope.spare_bytes;
        if is_full || scope.has_passed(place.until) {
            return place.errand.refuse();
        }
        scope.spend(place.bytes);
        self.bytes += place.bytes;
        self.places.push_back(place);
    }

    pub(super) fn handle_time(&mut self, scope: &mut Scope<'_>) {
        let late = self.places.iter().take_while(|place| scope.has_passed(place.until)).count();
        for place in self.places.drain(..late) {
            self.bytes -= place.bytes;
            place.errand.refuse();
        }
    }
}

impl Transaction {
    pub(super) fn unpark(&mut self, scope: &mut Scope<'_>) {
        for Place { until, errand, .. } in std::mem::take(&mut self.parking).places {
            errand.run(self, until, scope);
        }
    }
}

pub(super) fn check_id(id: &str) -> Result<(), GroupError> {
    if (1..=ID_BYTES).contains(&id.len()) {
        return Ok(());
    }
    let message = format!("a transactional id has from 1 to {ID_BYTES} bytes");
    Err(GroupError::new(ErrorCode::INVALID_REQUEST, message))
}

impl TransactionCoordinator {
    pub(super) fn serve<C: Change>(
        &mut self,
        id: &str,
        change: C,
        by: &Caller,
        reply: Reply<C::Output>,
        now: Now,
    ) {
        if let Err(error) = check_id(id) {
            return drop(reply.send(Err(error)));
        }
        let errand = Box::new(Errand { change, version: by.version, reply });
        self.step(id, now, |it, _, scope| errand.run(it, now.instant + PARKING_TIME, scope));
    }
}
