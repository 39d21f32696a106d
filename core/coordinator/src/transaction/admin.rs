//! What operators ask about transactions.

use std::collections::BTreeSet;

use millrace_metadata::PartitionKey;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_transactions::{self, TopicData};
use millrace_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, list_transactions,
};

use super::TransactionCoordinator;
use super::change::check_id;
use super::state::{State, Transaction};
use crate::request::Reply;
use crate::roster::Tenant;
use crate::scope::{Scope, milliseconds};
use crate::{Caller, GroupError, Now, Operation, pattern};

/// Kafka has these states too. Nothing is ever seen in them.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// Of a transaction that is being ended, it shows the partitions that still lack their marker.
#[derive(Debug)]
pub struct DescribeTransaction(pub String);

impl Transaction {
    fn describe(&self, scope: &Scope<'_>) -> describe_transactions::TransactionState {
        let topics = self.partitions.topics().filter_map(|(name, indexes)| {
            let id = scope.cluster.topic(name).map(|topic| topic.id);
            let is_left = |&index: &i32| match &self.marking {
                Some(marking) => {
                    id.is_some_and(|topic| marking.awaits(PartitionKey { topic, index }))
                }
                None => true,
            };
            let partitions: Vec<_> = indexes.iter().copied().filter(is_left).collect();
            (!partitions.is_empty()).then(|| TopicData { topic: name.into(), partitions })
        });
        describe_transactions::TransactionState {
            error_code: ErrorCode::NONE,
            transactional_id: scope.id.into(),
            transaction_state: self.state.to_string(),
            transaction_timeout_ms: milliseconds(self.timeout),
            transaction_start_time_ms: self.start_timestamp,
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            topics: topics.collect(),
        }
    }
}

impl Operation<TransactionCoordinator> for DescribeTransaction {
    type Output = describe_transactions::TransactionState;
    const ONLY_READS: bool = true;

    fn perform(
        self,
        to: &mut TransactionCoordinator,
        _: Caller,
        reply: Reply<Self::Output>,
        now: Now,
    ) {
        if let Err(error) = check_id(&self.0) {
            return drop(reply.send(Err(error)));
        }
        to.step(&self.0, now, |transaction, _, scope| {
            let found = transaction.exists().then(|| transaction.describe(scope));
            scope.answer(reply, found.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND.into()));
        });
    }
}

/// Lists the ids that pass every filter, in order.
#[derive(Debug)]
pub struct ListTransactions(pub ListTransactionsRequest);

impl TransactionCoordinator {
    fn list(
        &self,
        request: ListTransactionsRequest,
        now: Now,
    ) -> Result<ListTransactionsResponse, GroupError> {
        let text = request.transactional_id_pattern.filter(|text| !text.is_empty());
        let pattern = text.map(|text| pattern::compile(&text, "pattern of ids")).transpose()?;
        let producer_ids = BTreeSet::from_iter(request.producer_id_filters);
        let mut names = BTreeSet::from_iter(request.state_filters);
        let takes_all = names.is_empty();
        let mut states = State::STORED.to_vec();
        states.retain(|state| takes_all || names.remove(&state.to_string()));
        names.retain(|name| !PASSING_STATES.contains(&name.as_str()));

        let least_ms = request.duration_filter;
        let listed = self.ids.iter().filter(|(id, it)| {
            states.contains(&it.state)
                && (producer_ids.is_empty() || producer_ids.contains(&it.producer.id))
                && (least_ms < 0 || now.timestamp.saturating_sub(it.start_timestamp) > least_ms)
                && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
        });
        let listed = listed.map(|(id, it)| list_transactions::TransactionState {
            transactional_id: id.to_string(),
            producer_id: it.producer.id,
            transaction_state: it.state.to_string(),
        });
        Ok(ListTransactionsResponse {
            unknown_state_filters: names.into_iter().collect(),
            transaction_states: listed.collect(),
            ..Default::default()
        })
    }
}

impl Operation<TransactionCoordinator> for ListTransactions {
    type Output = ListTransactionsResponse;
    const ONLY_READS: bool = true;

    fn perform(
        self,
        to: &mut TransactionCoordinator,
        _: Caller,
        reply: Reply<Self::Output>,
        now: Now,
    ) {
        let result = to.list(self.0, now);
        to.ids.outbox.answer(reply, result);
        to.ids.outbox.end_step();
    }
}
