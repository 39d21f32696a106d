//! ListTransactions: the transactional ids that one broker coordinates.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(ListTransactions = 66, versions 0..=2, flexible from 0,
    ListTransactionsRequest => ListTransactionsResponse);

structs! {
    pub struct ListTransactionsRequest {
        /// An empty filter lets everything through.
        state_filters: Vec<String> [0..],
        producer_id_filters: Vec<i64> [0..],
        /// Only transactions that began more than this many milliseconds ago, unless negative.
        duration_filter: i64 [1..] = -1,
        /// A regular expression for the whole id.
        transactional_id_pattern: Option<String> [2..],
    }

    pub struct ListTransactionsResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        unknown_state_filters: Vec<String> [0..],
        transaction_states: Vec<TransactionState> [0..],
    }

    pub struct TransactionState {
        transactional_id: String [0..],
        producer_id: i64 [0..],
        transaction_state: String [0..],
    }
}
