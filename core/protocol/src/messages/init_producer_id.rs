//! InitProducerId: an id and an epoch for an idempotent or transactional producer.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(InitProducerId = 22, versions 0..=5, flexible from 2,
    InitProducerIdRequest => InitProducerIdResponse);

structs! {
    pub struct InitProducerIdRequest {
        /// `None` for a producer that is only idempotent.
        transactional_id: Option<String> [0..],
        transaction_timeout_ms: i32 [0..],
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    pub struct InitProducerIdResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        producer_id: i64 [0..] = -1,
        producer_epoch: i16 [0..],
    }
}
