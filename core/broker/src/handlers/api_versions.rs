//! ApiVersions 0-4. A newer version gets the list at version 0, so that the client can step down.

use millrace_protocol::messages::api_versions::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use millrace_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use millrace_protocol::{ErrorCode, Request, RequestHeader};

use super::{Call, Client, Handler, Reply, Rule, call, served};
use crate::connection::Pending;

/// At this level, producers that can do so add partitions by writing, and get an epoch for each
/// transaction (KIP-890). The others are served as before.
const TRANSACTIONS: (&str, i16) = ("transaction.version", 2);
/// Older clients fail on a supported range that starts at 0, so they are told only of the level in force.
const LEVEL_ZERO_VERSION: i16 = 4;

fn with_features(response: ApiVersionsResponse, version: i16) -> ApiVersionsResponse {
    let (name, level) = TRANSACTIONS;
    let supported = SupportedFeatureKey { name: name.into(), min_version: 0, max_version: level };
    ApiVersionsResponse {
        supported_features: Vec::from_iter((version >= LEVEL_ZERO_VERSION).then_some(supported)),
        // Clients ignore features with a negative epoch. These never change, so any other will do.
        finalized_features_epoch: 0,
        finalized_features: vec![FinalizedFeatureKey {
            name: name.into(),
            min_version_level: level,
            max_version_level: level,
        }],
        ..response
    }
}

fn list(error_code: ErrorCode) -> ApiVersionsResponse {
    let api_keys = served().into_iter().map(|(key, versions)| ApiVersion {
        api_key: *key,
        min_version: *versions.start(),
        max_version: *versions.end(),
    });
    ApiVersionsResponse { error_code, api_keys: api_keys.collect(), ..Default::default() }
}

pub(super) fn answer_if_too_new(client: &Client, header: RequestHeader) -> Option<Pending> {
    let is_known = ApiVersionsRequest::VERSIONS.contains(&header.api_version);
    (header.api_key == ApiVersionsRequest::KEY && !is_known).then(|| {
        let header = RequestHeader { api_version: 0, ..header };
        call::respond::<ApiVersionsRequest>(client, header, list(ErrorCode::UNSUPPORTED_VERSION))
    })
}

/// Letters, digits, dots and hyphens, with a letter or digit at each end.
fn is_label(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || matches!(c, '.' | '-'))
}

impl Handler for ApiVersionsRequest {
    const RULE: Rule<Self> = Rule::Anyone;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<ApiVersionsResponse>> + 'static {
        let is_named =
            is_label(&self.client_software_name) && is_label(&self.client_software_version);
        let response = match call.version < 3 || is_named {
            true => with_features(list(ErrorCode::NONE), call.version),
            false => {
                ApiVersionsResponse { error_code: ErrorCode::INVALID_REQUEST, ..Default::default() }
            }
        };
        std::future::ready(response.into())
    }
}
