//! IncrementalAlterConfigs: changing some of a resource's settings.

pub use super::alter_configs::AlterConfigsResourceResponse;
use crate::wire::{api, structs};

api!(IncrementalAlterConfigs = 44, versions 0..=1, flexible from 1,
    IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse);

structs! {
    pub struct IncrementalAlterConfigsRequest {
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
        /// 0 sets, 1 deletes, 2 appends to a list and 3 subtracts from one.
        config_operation: i8 [0..],
        value: Option<String> [0..],
    }

    pub struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32 [0..],
        responses: Vec<AlterConfigsResourceResponse> [0..],
    }
}
