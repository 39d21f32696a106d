//! DescribeConfigs: settings, and where their values come from.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(DescribeConfigs = 32, versions 1..=4, flexible from 4,
    DescribeConfigsRequest => DescribeConfigsResponse);

structs! {
    pub struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource> [0..],
        include_synonyms: bool [0..],
        include_documentation: bool [3..],
    }

    pub struct DescribeConfigsResource {
        resource_type: i8 [0..],
        resource_name: String [0..],
        /// `None` asks for every setting.
        configuration_keys: Option<Vec<String>> [0..],
    }

    pub struct DescribeConfigsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<DescribeConfigsResult> [0..],
    }

    pub struct DescribeConfigsResult {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        resource_type: i8 [0..],
        resource_name: String [0..],
        configs: Vec<DescribeConfigsResourceResult> [0..],
    }

    pub struct DescribeConfigsResourceResult {
        name: String [0..],
        value: Option<String> [0..],
        read_only: bool [0..],
        config_source: i8 [0..] = -1,
        is_sensitive: bool [0..],
        synonyms: Vec<DescribeConfigsSynonym> [0..],
        config_type: i8 [3..],
        documentation: Option<String> [3..],
    }

    pub struct DescribeConfigsSynonym {
        name: String [0..],
        value: Option<String> [0..],
        source: i8 [0..],
    }
}
