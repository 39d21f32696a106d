//! A producer's commit or abort.
//!
//! In the second protocol (KIP-890) each one raises the epoch, so a request names its transaction.
//! In the first it can only be taken to mean the latest.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::EndTxnRequest;

use super::change::Change;
use super::state::{LAST_EPOCH, State, Transaction};
use super::{Issued, TransactionCoordinator};
use crate::outbox::Producer;
use crate::request::Reply;
use crate::scope::Scope;
use crate::{Caller, GroupError, Now, Operation};

const SECOND_PROTOCOL_VERSION: i16 = 5;

#[derive(Clone, Debug)]
pub struct EndTransaction {
    pub request: EndTxnRequest,
    /// A producer id that nobody has had. It may go unused.
    pub fresh_id: Option<i64>,
}

#[derive(Debug)]
struct End {
    producer: Producer,
    commits: bool,
    fresh_id: Option<i64>,
    is_second_protocol: bool,
}

impl End {
    /// For a transaction that is decided already. It does not wait for the marks: parked behind the
    /// start of the next transaction, a request of the first protocol would end that one.
    fn repeat(&self, it: &mut Transaction, scope: &mut Scope<'_>) -> Result<Issued, GroupError> {
        if it.state.outcome() != Some(self.commits) {
            return Err(ErrorCode::INVALID_TXN_STATE.into());
        }
        // A timeout took the last epoch, and had no new id at hand.
        if it.issued().epoch > LAST_EPOCH {
            it.check_settled()?;
            let Some(id) = self.fresh_id else { return Ok(Issued::NeedsId) };
            it.producer = Producer { id, epoch: 0 };
            it.rest(it.state, scope);
        }
        Ok(it.issued().into())
    }
}

impl Change for End {
    type Output = Issued;
    const FENCED_VERSION: Option<i16> = Some(2);

    fn attempt(&self, it: &mut Transaction, scope: &mut Scope<'_>) -> Result<Issued, GroupError> {
        let is_decided = it.state.outcome().is_some();
        if self.is_second_protocol && is_decided && it.previous == Some(self.producer) {
            return self.repeat(it, scope);
        }
        it.check(self.producer)?;
        if !self.is_second_protocol && it.state != State::Ongoing {
            return self.repeat(it, scope);
        }
        it.check_settled()?;
        // A producer that is unsure whether its transaction began may abort it anyway.
        if self.commits && it.state != State::Ongoing {
            return Err(ErrorCode::INVALID_TXN_STATE.into());
        }
        if self.is_second_protocol {
            if it.producer.epoch == LAST_EPOCH {
                let Some(id) = self.fresh_id else { return Ok(Issued::NeedsId) };
                it.next_id = Some(id);
            }
            if it.state != State::Ongoing {
                it.open(scope);
            }
            it.raise_epoch();
        }
        it.is_second_protocol = self.is_second_protocol;
        it.prepare(self.commits, scope);
        Ok(it.issued().into())
    }
}

impl Operation<TransactionCoordinator> for EndTransaction {
    type Output = Issued;

    fn perform(self, to: &mut TransactionCoordinator, by: Caller, reply: Reply<Issued>, now: Now) {
        let Self { request, fresh_id } = self;
        let end = End {
            producer: Producer { id: request.producer_id, epoch: request.producer_epoch },
            commits: request.committed,
            fresh_id,
            is_second_protocol: by.version >= SECOND_PROTOCOL_VERSION,
        };
        to.serve(&request.transactional_id, end, &by, reply, now);
    }
}
