//! Giving out producers' ids, from a block that the observer has given this core.

use millrace_coordinator::{Issued, Operation, TransactionCoordinator};
use millrace_protocol::ErrorCode;

use crate::executor::Core;
use crate::handlers::Call;

pub(super) async fn next_id(core: &Core) -> Result<i64, ErrorCode> {
    loop {
        if let Some(id) = core.producer_ids.borrow_mut().next() {
            return Ok(id);
        }
        let block = core.shared.admin.allocate_producer_ids().await;
        core.producer_ids
            .replace(block.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?.value);
    }
}

/// The id and epoch with which a producer is to go on. A fresh id is drawn only if the coordinator
/// asks for one, so that known producers need no observer.
pub(super) async fn issue<O: Operation<TransactionCoordinator, Output = Issued>>(
    call: &Call,
    transactional_id: &str,
    operation: impl Fn(Option<i64>) -> O,
) -> Result<(i64, i16), ErrorCode> {
    let ask = async |fresh_id| {
        let answer = call.consult_transaction(transactional_id, operation(fresh_id)).await;
        answer.map_err(|error| error.code)
    };
    let issued = match ask(None).await? {
        Issued::NeedsId => ask(Some(next_id(call.core()).await?)).await?,
        issued => issued,
    };
    match issued {
        Issued::Producer { id, epoch } => Ok((id, epoch)),
        Issued::NeedsId => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
    }
}

/// The three fields in which a response reports that.
pub(super) fn fields(result: Result<(i64, i16), ErrorCode>) -> (ErrorCode, i64, i16) {
    result.map_or_else(|code| (code, -1, -1), |(id, epoch)| (ErrorCode::NONE, id, epoch))
}
