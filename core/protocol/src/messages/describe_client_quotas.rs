//! DescribeClientQuotas: the quotas of the users and client ids that match a filter.

use crate::ErrorCode;
use crate::wire::{Float64, api, structs};

api!(DescribeClientQuotas = 48, versions 0..=1, flexible from 1,
    DescribeClientQuotasRequest => DescribeClientQuotasResponse);

structs! {
    pub struct DescribeClientQuotasRequest {
        components: Vec<ComponentData> [0..],
        strict: bool [0..],
    }

    pub struct ComponentData {
        entity_type: String [0..],
        match_type: i8 [0..],
        /// Kafka's `match`, which is a keyword here.
        _match: Option<String> [0..],
    }

    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        entries: Option<Vec<EntryData>> [0..],
    }

    pub struct EntryData {
        entity: Vec<EntityData> [0..],
        values: Vec<ValueData> [0..],
    }

    pub struct EntityData {
        entity_type: String [0..],
        entity_name: Option<String> [0..],
    }

    pub struct ValueData {
        key: String [0..],
        value: Float64 [0..],
    }
}
