//! EndTxn: committing or aborting a transaction.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(EndTxn = 26, versions 0..=5, flexible from 3, EndTxnRequest => EndTxnResponse);

structs! {
    pub struct EndTxnRequest {
        transactional_id: String [0..],
        producer_id: i64 [0..],
        producer_epoch: i16 [0..],
        /// False to abort.
        committed: bool [0..],
    }

    pub struct EndTxnResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        /// With the epoch, what the next transaction must use.
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }
}
