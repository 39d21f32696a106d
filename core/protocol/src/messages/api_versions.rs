//! ApiVersions: which APIs and versions a broker serves.

use crate::ErrorCode;
use crate::wire::{api, structs};

api!(ApiVersions = 18, versions 0..=4, flexible from 3, ApiVersionsRequest => ApiVersionsResponse);

structs! {
    pub struct ApiVersionsRequest {
        client_software_name: String [3..],
        client_software_version: String [3..],
    }

    pub struct ApiVersionsResponse {
        error_code: ErrorCode [0..],
        api_keys: Vec<ApiVersion> [0..],
        throttle_time_ms: i32 [1..],
        supported_features: Vec<SupportedFeatureKey> [3.., tag 0],
        finalized_features_epoch: i64 [3.., tag 1] = -1,
        finalized_features: Vec<FinalizedFeatureKey> [3.., tag 2],
        zk_migration_ready: bool [3.., tag 3],
    }

    pub struct ApiVersion {
        api_key: i16 [0..],
        min_version: i16 [0..],
        max_version: i16 [0..],
    }

    pub struct SupportedFeatureKey {
        name: String [0..],
        min_version: i16 [0..],
        max_version: i16 [0..],
    }

    pub struct FinalizedFeatureKey {
        name: String [0..],
        max_version_level: i16 [0..],
        min_version_level: i16 [0..],
    }
}
