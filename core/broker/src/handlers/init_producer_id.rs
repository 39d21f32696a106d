//! InitProducerId 0-5, for idempotent producers. Each call gets a new id at epoch 0, also when it
//! names an old one. A transactional id is refused.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{Call, Handler, Reply};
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

impl Handler for InitProducerIdRequest {
    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<InitProducerIdResponse>> + 'static {
        async move {
            let is_half_named = (self.producer_id == -1) != (self.producer_epoch == -1);
            let id = match self.transactional_id.as_deref() {
                Some("") => Err(ErrorCode::INVALID_REQUEST),
                _ if is_half_named => Err(ErrorCode::INVALID_REQUEST),
                Some(_) => Err(ErrorCode::UNSUPPORTED_VERSION),
                None => next_id(call.core()).await,
            };
            let (error_code, producer_id, producer_epoch) =
                id.map_or_else(|code| (code, -1, -1), |id| (ErrorCode::NONE, id, 0));
            InitProducerIdResponse { error_code, producer_id, producer_epoch, throttle_time_ms: 0 }
                .into()
        }
    }
}
