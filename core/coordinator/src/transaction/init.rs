//! Giving a producer its id and epoch, which fences all that came before it.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::InitProducerIdRequest;

use super::TransactionCoordinator;
use super::change::Change;
use super::state::{LAST_EPOCH, State, Transaction};
use crate::limits::TRANSACTION_OVERHEAD_BYTES;
use crate::outbox::Producer;
use crate::request::Reply;
use crate::roster::Tenant;
use crate::scope::{Scope, duration};
use crate::{Caller, GroupError, Now, Operation};

#[derive(Clone, Debug)]
pub struct InitProducer {
    pub request: InitProducerIdRequest,
    /// A producer id that nobody has had. It may go unused.
    pub fresh_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Issued {
    Producer {
        id: i64,
        epoch: i16,
    },
    /// Nothing was changed. Ask again, with a `fresh_id`.
    NeedsId,
}

impl From<Producer> for Issued {
    fn from(Producer { id, epoch }: Producer) -> Self {
        Self::Producer { id, epoch }
    }
}

impl InitProducer {
    /// What a producer has that carries on after an error (KIP-360). A new one claims nothing.
    fn claimed(&self) -> Result<Option<Producer>, GroupError> {
        match (self.request.producer_id, self.request.producer_epoch) {
            (-1, -1) => Ok(None),
            (-1, _) | (_, -1) => {
                let message = "a producer gives both its id and its epoch, or neither";
                Err(GroupError::new(ErrorCode::INVALID_REQUEST, message))
            }
            (id, epoch) => Ok(Some(Producer { id, epoch })),
        }
    }
}

impl Change for InitProducer {
    type Output = Issued;
    const FENCED_VERSION: Option<i16> = Some(4);

    fn attempt(&self, it: &mut Transaction, scope: &mut Scope<'_>) -> Result<Issued, GroupError> {
        let claimed = self.claimed()?;
        let timeout = duration(self.request.transaction_timeout_ms);
        let longest = scope.config.transaction_max_timeout;
        if timeout.is_zero() || timeout > longest {
            let message =
                format!("a transaction's timeout is from 1 to {} ms", longest.as_millis());
            return Err(GroupError::new(ErrorCode::INVALID_TRANSACTION_TIMEOUT, message));
        }
        let is_retry = claimed.is_some() && claimed == it.previous;
        if !it.exists() && TRANSACTION_OVERHEAD_BYTES + scope.id.len() > scope.free_bytes {
            let message = "the coordinator has no memory for another transactional id";
            return Err(GroupError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        if it.exists() && !is_retry && claimed.is_some_and(|claimed| it.check(claimed).is_err()) {
            return Err(ErrorCode::PRODUCER_FENCED.into());
        }
        it.check_settled()?;

        if it.state == State::Ongoing {
            // The abort takes one epoch, and a successor another.
            if it.producer.epoch >= LAST_EPOCH - 1 && self.fresh_id.is_none() {
                return Ok(Issued::NeedsId);
            }
            it.raise_epoch();
            it.previous = claimed;
            it.prepare(false, scope);
            return self.attempt(it, scope);
        }

        let epoch = it.producer.epoch.saturating_add((!is_retry).into());
        it.producer = match self.fresh_id {
            _ if it.exists() && epoch <= LAST_EPOCH => Producer { epoch, ..it.producer },
            Some(id) => Producer { id, epoch: 0 },
            None => return Ok(Issued::NeedsId),
        };
        (it.previous, it.timeout, it.start_timestamp) = (claimed, timeout, -1);
        it.rest(State::Empty, scope);
        Ok(it.producer.into())
    }
}

impl Operation<TransactionCoordinator> for InitProducer {
    type Output = Issued;

    fn perform(
        mut self,
        to: &mut TransactionCoordinator,
        by: Caller,
        reply: Reply<Issued>,
        now: Now,
    ) {
        let id = self.request.transactional_id.take().unwrap_or_default();
        to.serve(&id, self, &by, reply, now);
    }
}
