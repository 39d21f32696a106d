//! Agreeing on versions with one broker, and the limits on what it may send.

use bytes::Bytes;
use millrace_protocol::messages::ApiVersionsRequest;
use millrace_protocol::messages::api_versions::ApiVersion;
use millrace_protocol::{Output, Request, decode_response, encode_request};

use crate::Error;
use crate::error::Failure;

pub(crate) const CLIENT_ID: Option<&str> = Some("loadgen");
/// Room for a full fetch and the one oversized batch that may top it.
pub(crate) const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// What a broker serves.
#[derive(Debug)]
pub(crate) struct Versions(Vec<ApiVersion>);

impl Versions {
    /// Asks at version 0, which every broker knows.
    pub(crate) fn ask(output: &mut Output) {
        encode_request(output, 0, 0, CLIENT_ID, &ApiVersionsRequest::default());
    }

    pub(crate) fn decode(frame: Bytes) -> Result<Self, Failure> {
        let response = decode_response::<ApiVersionsRequest>(frame, 0, MAX_RESPONSE_BYTES)?.body;
        if response.error_code.is_error() {
            return Err(Failure::refusal("to list its versions".into(), response.error_code, None));
        }
        Ok(Self(response.api_keys))
    }

    /// The highest version of `R` that both sides speak.
    pub(crate) fn of<R: Request>(&self) -> Result<i16, Error> {
        let served = self.0.iter().find(|api| api.api_key == R::KEY);
        let common = served.and_then(|api| {
            let highest = api.max_version.min(*R::VERSIONS.end());
            (highest >= api.min_version.max(*R::VERSIONS.start())).then_some(highest)
        });
        common.ok_or(Error::Unsupported(R::NAME))
    }

    pub(crate) fn decode_response<R: Request>(&self, frame: Bytes) -> Result<R::Response, Failure> {
        Ok(decode_response::<R>(frame, self.of::<R>()?, MAX_RESPONSE_BYTES)?.body)
    }
}
