//! ListTransactions 0-2: the transactional ids that this broker coordinates. It fails as a whole
//! while any of its coordinators cannot answer, so that a list is never silently short.

use millrace_coordinator::{Caller, ListTransactions, Machine, Request, TransactionCoordinator};
use millrace_metadata::{Operation, TRANSACTIONS_TOPIC};
use millrace_protocol::messages::list_transactions::TransactionState;
use millrace_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use millrace_protocol::{ErrorCode, LeaderEpoch};

use crate::executor::Core;
use crate::handlers::consult::listing_error;
use crate::handlers::{Call, Handler, Reply, Rule, Target};

/// What an empty coordinator says, so that a broker without any also reports faults in the filters.
async fn list_nothing(
    request: &ListTransactionsRequest,
    core: &Core,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let (request, answer) = Request::new(ListTransactions(request.clone()), Caller::default());
    TransactionCoordinator::begin(&core.shared.settings.groups, &core.cluster(), LeaderEpoch(0), 0)
        .handle(request, Core::now().into());
    answer.await.map_err(|_| ErrorCode::COORDINATOR_NOT_AVAILABLE)?.map_err(|error| error.code)
}

/// Coordinators are asked in turn, since each takes a copy of the filters.
async fn list(
    request: &ListTransactionsRequest,
    call: &Call,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let (mut all, rights) = (list_nothing(request, call.core()).await?, call.rights());
    let is_shown = |it: &TransactionState| {
        rights.allow(Operation::Describe, Target::TransactionalId(&it.transactional_id))
    };
    for place in call.places(TRANSACTIONS_TOPIC) {
        let answer = call.consult_transactions_at(Some(place), ListTransactions(request.clone()));
        let part = answer.await.map_err(|error| listing_error(&error))?;
        all.transaction_states.extend(part.transaction_states.into_iter().filter(is_shown));
    }
    Ok(all)
}

fn size(response: &ListTransactionsResponse) -> usize {
    let bytes = |it: &TransactionState| size_of_val(it) + it.transactional_id.len();
    2 * response.transaction_states.iter().map(bytes).sum::<usize>()
}

impl Handler for ListTransactionsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ListTransactionsResponse>> + 'static {
        async move {
            let refuse = |error_code| ListTransactionsResponse { error_code, ..Default::default() };
            let build = async || list(&self, &call).await.unwrap_or_else(refuse);
            let (response, memory) = call.build_response(build, size).await;
            Reply::Send(response, memory)
        }
    }
}
