//! ApiVersions 0-4. A newer version gets the list at version 0, so that the client can step down.

use millrace_protocol::messages::api_versions::ApiVersion;
use millrace_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use millrace_protocol::{ErrorCode, Request, RequestHeader};

use super::{Call, Client, Handler, Reply, Rule, call, served};
use crate::connection::Pending;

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
            true => list(ErrorCode::NONE),
            false => {
                ApiVersionsResponse { error_code: ErrorCode::INVALID_REQUEST, ..Default::default() }
            }
        };
        std::future::ready(response.into())
    }
}
