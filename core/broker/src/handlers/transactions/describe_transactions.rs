//! DescribeTransactions 0. An id that is named twice is described once, and topics that the caller
//! may not describe are left out.

use std::collections::BTreeSet;

use millrace_coordinator::DescribeTransaction;
use millrace_metadata::Operation;
use millrace_protocol::messages::describe_transactions::{TopicData, TransactionState};
use millrace_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::handlers::consult::Consultation;
use crate::handlers::{Call, Handler, Reply, Rule, Target};

async fn describe(ids: &[String], call: &Call) -> Vec<TransactionState> {
    let (rights, mut seen) = (call.rights(), BTreeSet::new());
    let answers = ids.iter().filter(|id| seen.insert(*id)).map(|id| {
        let answer = match rights.check(Operation::Describe, Target::TransactionalId(id)) {
            Ok(()) => call.consult_transaction(id, DescribeTransaction(id.clone())),
            Err(denial) => Consultation::refused(denial.into()),
        };
        (id, answer)
    });
    let mut states = Vec::new();
    for (id, answer) in answers.collect::<Vec<_>>() {
        let mut state = answer.await.unwrap_or_else(|error| TransactionState {
            error_code: error.code,
            transactional_id: id.clone(),
            ..Default::default()
        });
        state.topics.retain(|it| rights.allow(Operation::Describe, Target::Topic(&it.topic)));
        states.push(state);
    }
    states
}

fn size(states: &[TransactionState]) -> usize {
    let bytes = |it: &TopicData| size_of_val(it) + it.topic.len() + size_of_val(&*it.partitions);
    2 * states.iter().flat_map(|state| &state.topics).map(bytes).sum::<usize>()
}

impl Handler for DescribeTransactionsRequest {
    const RULE: Rule<Self> = Rule::EachItem;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeTransactionsResponse>> + 'static {
        async move {
            let build = async || describe(&self.transactional_ids, &call).await;
            let (transaction_states, memory) = call.build_response(build, |it| size(it)).await;
            let response = DescribeTransactionsResponse { transaction_states, throttle_time_ms: 0 };
            Reply::Send(response, memory)
        }
    }
}
