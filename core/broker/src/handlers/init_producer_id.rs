//! InitProducerId 0-5, for idempotent producers. Each call gets a new id at epoch 0, also when it
//! names an old one. A transactional id is refused.

use millrace_metadata::Operation;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{Call, Handler, Reply, Rights, Rule, Target};
use crate::executor::Core;

async fn next_id(core: &Core) -> Result<i64, ErrorCode> {
    loop {
        if let Some(id) = core.producer_ids.borrow_mut().next() {
            return Ok(id);
        }
        let block = core.shared.admin.allocate_producer_ids().await;
        core.producer_ids
            .replace(block.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?.value);
    }
}

fn check(request: &InitProducerIdRequest, rights: &Rights<'_>) -> Result<(), ErrorCode> {
    match &request.transactional_id {
        Some(id) => rights.check(Operation::Write, Target::TransactionalId(id))?,
        None if rights.allow_on_some_topic(Operation::Write) => {}
        None => rights.check(Operation::IdempotentWrite, Target::Cluster)?,
    }
    let is_half_named = (request.producer_id == -1) != (request.producer_epoch == -1);
    match request.transactional_id.as_deref() {
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        _ if is_half_named => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::UNSUPPORTED_VERSION),
        None => Ok(()),
    }
}

impl Handler for InitProducerIdRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<InitProducerIdResponse>> + 'static {
        async move {
            let checked = check(&self, &call.rights());
            let id = match checked {
                Ok(()) => next_id(call.core()).await,
                Err(code) => Err(code),
            };
            let (error_code, producer_id, producer_epoch) =
                id.map_or_else(|code| (code, -1, -1), |id| (ErrorCode::NONE, id, 0));
            InitProducerIdResponse { error_code, producer_id, producer_epoch, throttle_time_ms: 0 }
                .into()
        }
    }
}
