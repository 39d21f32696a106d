//! One login, as requests out and frames in, for blocking and non-blocking connections alike.

use std::time::Duration;

use bytes::Bytes;
use millrace_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use millrace_protocol::{ErrorCode, Output, encode_request};
use millrace_security::sasl::{Exchange, Login};

use crate::Error;
use crate::error::Failure;
use crate::versions::{CLIENT_ID, Versions};

#[derive(Debug)]
pub(crate) struct LoggingIn {
    login: Login,
    /// `None` until the broker has accepted the mechanism.
    exchange: Option<Exchange>,
}

#[derive(Debug)]
pub(crate) enum Step {
    /// Another request is in the output.
    Asked,
    /// With the time after which to log in again, if the session has an end.
    Done(Option<Duration>),
}

impl LoggingIn {
    pub(crate) fn begin(
        login: &Login,
        versions: &Versions,
        output: &mut Output,
    ) -> Result<Self, Error> {
        let request = SaslHandshakeRequest { mechanism: login.mechanism.name().into() };
        // A broker that has SaslAuthenticate has the version of the handshake that leads to it.
        versions.of::<SaslAuthenticateRequest>()?;
        encode_request(output, versions.of::<SaslHandshakeRequest>()?, 0, CLIENT_ID, &request);
        Ok(Self { login: login.clone(), exchange: None })
    }

    pub(crate) fn handle_frame(
        &mut self,
        frame: Bytes,
        versions: &Versions,
        output: &mut Output,
    ) -> Result<Step, Failure> {
        let Login { user, mechanism, .. } = &self.login;
        let refused = |cause| Failure::Fatal(Error::Login { user: user.clone(), cause });
        let message = if let Some(exchange) = &mut self.exchange {
            let answer = versions.decode_response::<SaslAuthenticateRequest>(frame)?;
            if answer.error_code.is_error() {
                return Err(refused(answer.error_message.unwrap_or(answer.error_code.to_string())));
            }
            match exchange.step(&answer.auth_bytes).map_err(|error| refused(error.to_string()))? {
                Some(message) => message,
                None => return Ok(Step::Done(renewal(answer.session_lifetime_ms))),
            }
        } else {
            let offer = versions.decode_response::<SaslHandshakeRequest>(frame)?;
            match offer.error_code {
                ErrorCode::NONE => {}
                ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                    let offered = offer.mechanisms.join(", ");
                    return Err(refused(format!(
                        "the broker offers {offered}, and not {mechanism}"
                    )));
                }
                code => {
                    return Err(refused(format!(
                        "the broker takes no login on this port ({code})"
                    )));
                }
            }
            let (exchange, first) = self.login.begin();
            self.exchange = Some(exchange);
            first
        };
        let request = SaslAuthenticateRequest { auth_bytes: message.into() };
        encode_request(output, versions.of::<SaslAuthenticateRequest>()?, 0, CLIENT_ID, &request);
        Ok(Step::Asked)
    }
}

/// Jitter keeps the connections from all pausing together.
fn renewal(lifetime_ms: i64) -> Option<Duration> {
    let lifetime = Duration::from_millis(u64::try_from(lifetime_ms).ok().filter(|ms| *ms > 0)?);
    Some(lifetime.mul_f64(0.6 + 0.2 * fastrand::f64()))
}
