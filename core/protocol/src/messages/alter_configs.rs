//! AlterConfigs: replacing all of a resource's settings.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(AlterConfigs = 33, versions 0..=2, flexible from 2,
    AlterConfigsRequest => AlterConfigsResponse);

structs! {
    pub struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource> [0..],
        validate_only: bool [0..],
    }

    pub struct AlterConfigsResource {
        resource_type: i8 [0..],
        resource_name: String [0..],
        configs: Vec<AlterableConfig> [0..],
    }

    pub struct AlterableConfig {
        name: String [0..],
        value: Option<String> [0..],
    }

    pub struct AlterConfigsResponse {
        throttle_time_ms: i32 [0..],
        responses: Vec<AlterConfigsResourceResponse> [0..],
    }

    pub struct AlterConfigsResourceResponse {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        resource_type: i8 [0..],
        resource_name: String [0..],
    }
}
