//! AlterClientQuotas: setting and removing the quotas of users and client ids.

pub use super::describe_client_quotas::EntityData;
use crate::ErrorCode;
use crate::wire::{Float64, api, structs};

api!(AlterClientQuotas = 49, versions 0..=1, flexible from 1,
    AlterClientQuotasRequest => AlterClientQuotasResponse);

structs! {
    pub struct AlterClientQuotasRequest {
        entries: Vec<EntryData> [0..],
        validate_only: bool [0..],
    }

    pub struct EntryData {
        entity: Vec<EntityData> [0..],
        ops: Vec<OpData> [0..],
    }

    pub struct OpData {
        key: String [0..],
        value: Float64 [0..],
        remove: bool [0..],
    }

    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32 [0..],
        entries: Vec<EntryResult> [0..],
    }

    pub struct EntryResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        entity: Vec<EntityData> [0..],
    }
}
