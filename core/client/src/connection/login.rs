//! Logging in, at first and again before each session ends.

use std::sync::Arc;
use std::time::Duration;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use millrace_security::sasl::Login;
use tokio::time::Instant;

use super::Connection;
use super::pipe::Pipe;
use crate::config::LONGEST;
use crate::error::check;
use crate::security::off_thread;
use crate::{Error, ErrorKind, Result};

/// The one after which the exchange goes in requests, and can be repeated.
const HANDSHAKE_VERSION: i16 = 1;

#[derive(Debug)]
pub(super) struct Session {
    login: Login,
    authenticate_version: i16,
}

impl Session {
    /// Logs in, and lets the requests go that have waited for that.
    async fn begin(self, pipe: &Pipe) -> Result<()> {
        let Login { user, mechanism, .. } = &self.login;
        let what = format!("cannot log in to {} as {user}", pipe.address);
        let handshake = SaslHandshakeRequest { mechanism: mechanism.name().into() };
        let offer = pipe.call_ahead(&handshake, HANDSHAKE_VERSION).await?;
        let detail = match offer.error_code {
            ErrorCode::ILLEGAL_SASL_STATE => "it takes no login on this port".into(),
            _ => format!("it offers {}, and not {mechanism}", offer.mechanisms.join(", ")),
        };
        check(offer.error_code, &what, Some(&detail))?;

        let (mut exchange, mut message) = self.login.begin();
        loop {
            // The broker starts the session's clock after this, so ours is never late.
            let asked = Instant::now();
            let request = SaslAuthenticateRequest { auth_bytes: message.into() };
            let answer = pipe.call_ahead(&request, self.authenticate_version).await?;
            check(answer.error_code, &what, answer.error_message.as_deref())?;
            let token = answer.auth_bytes;
            let step;
            (step, exchange) = off_thread(move || (exchange.step(&token), exchange)).await?;
            let failed =
                |cause| Error::new(ErrorKind::NotAuthenticated, format!("{what}: {cause}"));
            match step.map_err(failed)? {
                Some(next) => message = next,
                None => {
                    pipe.resume(renewal(answer.session_lifetime_ms).map(|it| (asked + it, self)));
                    return Ok(());
                }
            }
        }
    }

    pub(super) async fn renew(self, pipe: Arc<Pipe>) {
        if let Err(error) = self.begin(&pipe).await {
            pipe.close(error);
        }
    }
}

/// How far into a session to log in again. Jitter keeps a client's connections from pausing together.
fn renewal(lifetime_ms: i64) -> Option<Duration> {
    let lifetime = Duration::from_millis(u64::try_from(lifetime_ms).ok().filter(|ms| *ms > 0)?);
    Some(lifetime.min(LONGEST).mul_f32(0.7 + 0.1 * fastrand::f32()))
}

impl Connection {
    pub(super) async fn log_in(&self, login: Login) -> Result<()> {
        let authenticate_version = self.version_up_to::<SaslAuthenticateRequest>(i16::MAX)?;
        Session { login, authenticate_version }.begin(&self.owner.0).await
    }

    /// The error for a client with no login, if this broker requires one. It spends the connection.
    pub(crate) async fn demand_for_login(self) -> Option<Error> {
        let offer = self.send(&SaslHandshakeRequest::default()).await.ok()?;
        (offer.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM).then(|| {
            let (address, mechanisms) = (self.address(), offer.mechanisms.join(", "));
            let message = format!("{address} requires a login, with one of {mechanisms}");
            Error::new(ErrorKind::NotAuthenticated, message)
        })
    }
}
