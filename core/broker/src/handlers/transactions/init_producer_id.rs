//! InitProducerId 0-5. A producer that is only idempotent gets a new id at epoch 0, also when it
//! names an old one. A transactional one gets a new epoch, which fences its predecessor.

use millrace_coordinator::InitProducer;
use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::issue::{fields, issue, next_id};
use crate::handlers::{Call, Handler, Reply, Rights, Rule, Target};

fn check(request: &InitProducerIdRequest, rights: &Rights<'_>) -> Result<(), ErrorCode> {
    match &request.transactional_id {
        Some(id) => rights.check(Operation::Write, Target::TransactionalId(id))?,
        None if rights.allow_on_some_topic(Operation::Write) => {}
        None => rights.check(Operation::IdempotentWrite, Target::Cluster)?,
    }
    let is_half_named = (request.producer_id == -1) != (request.producer_epoch == -1);
    if is_half_named { Err(ErrorCode::INVALID_REQUEST) } else { Ok(()) }
}

async fn init(request: &InitProducerIdRequest, call: &Call) -> Result<(i64, i16), ErrorCode> {
    check(request, &call.rights())?;
    let operation = |fresh_id| InitProducer { request: request.clone(), fresh_id };
    match &request.transactional_id {
        Some(id) => issue(call, id, operation).await,
        None => Ok((next_id(call.core()).await?, 0)),
    }
}

impl Handler for InitProducerIdRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    fn goes_alone(&self) -> bool {
        self.transactional_id.is_some()
    }

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<InitProducerIdResponse>> + 'static {
        async move {
            let (error_code, producer_id, producer_epoch) = fields(init(&self, &call).await);
            InitProducerIdResponse { error_code, producer_id, producer_epoch, throttle_time_ms: 0 }
                .into()
        }
    }
}
