//! ListConfigResources: the names of everything that has settings.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(ListConfigResources = 74, versions 0..=1, flexible from 0,
    ListConfigResourcesRequest => ListConfigResourcesResponse);

structs! {
    pub struct ListConfigResourcesRequest {
        /// An empty list asks for every type. Version 0 asks for client metrics alone.
        resource_types: Vec<i8> [1..],
    }

    pub struct ListConfigResourcesResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        config_resources: Vec<ConfigResource> [0..],
    }

    pub struct ConfigResource {
        resource_name: String [0..],
        resource_type: i8 [1..] = 16,
    }
}
