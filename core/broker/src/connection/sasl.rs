//! A connection's way through SASL, the first time and again before its session ends (KIP-368).
//!
//! While that is under way, one small request is read at a time, and only those that belong to it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use futures_util::FutureExt;
use millrace_metadata::ScramMechanism;
use millrace_protocol::messages::{
    ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use millrace_protocol::{ErrorCode, Request, RequestHeader};
use millrace_security::sasl::{Mechanism, SaslError, read_plain};
use millrace_security::scram::{Challenged, Credential, Greeted, Hash};

use super::{Close, Gate};
use crate::limits::{FAILED_LOGIN_DELAY, LOGIN_FRAME_BYTES, LOGIN_REQUESTS};

/// Why a login failed. What a client chose is shown escaped, and no longer than 100 characters.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("the login of {:?} with {mechanism} failed: {}", shorten(.user), SaslError::WrongCredentials)]
    Wrong { user: String, mechanism: Mechanism },
    #[error("the login failed: {0}")]
    Malformed(#[from] SaslError),
    #[error("the SASL mechanism {:?} is not offered: use SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN", shorten(.0))]
    UnknownMechanism(String),
    #[error("a SASL request came out of turn")]
    OutOfTurn,
    #[error("a connection must log in again as the same user, with the same mechanism")]
    Changed,
    #[error("it sent a request (API key {0}) without logging in: give the client SASL settings")]
    Skipped(i16),
    #[error("it sent over {} KiB at once without logging in: give the client SASL settings", LOGIN_FRAME_BYTES >> 10)]
    TooLarge,
    #[error("it sent {LOGIN_REQUESTS} requests without logging in")]
    TooMany,
    #[error("too many passwords wait to be checked; SCRAM needs no such check")]
    Busy,
}

fn shorten(text: &str) -> &str {
    text.char_indices().nth(100).map_or(text, |(end, _)| &text[..end])
}

impl LoginError {
    /// `None` closes the connection unanswered. Clients then try again, as they never do after a refusal.
    pub(crate) fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Wrong { .. } | Self::Malformed(_) | Self::Changed => {
                Some(ErrorCode::SASL_AUTHENTICATION_FAILED)
            }
            Self::UnknownMechanism(_) => Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM),
            Self::OutOfTurn => Some(ErrorCode::ILLEGAL_SASL_STATE),
            Self::Skipped(_) | Self::TooLarge | Self::TooMany | Self::Busy => None,
        }
    }
}

#[derive(Default)]
enum Stage {
    #[default]
    Unbegun,
    Chosen(Mechanism),
    Challenged(Hash, Challenged),
    /// A token is being judged.
    Judging,
    Done,
    /// The connection closes once that has been answered.
    Failed(LoginError),
}

#[derive(Default)]
pub(super) struct Sasl {
    stage: RefCell<Stage>,
    /// After SaslHandshake version 0, tokens come as frames with no header.
    has_bare_tokens: Cell<bool>,
    /// That of the first login.
    mechanism: Cell<Option<Mechanism>>,
    expiry: Cell<Option<Instant>>,
    /// Since the last login.
    requests: Cell<usize>,
}

/// What a frame holds.
pub(super) enum Content {
    Request,
    Token,
}

/// The answer to a token.
pub(crate) struct Token {
    pub bytes: Vec<u8>,
    /// 0 unless it ends a login that expires.
    pub session_lifetime_ms: i64,
}

impl Gate {
    pub(crate) fn is_logging_in(&self) -> bool {
        self.sasl.as_ref().is_some_and(|sasl| !matches!(*sasl.stage.borrow(), Stage::Done))
    }

    pub(super) fn login_failure(&self) -> Option<LoginError> {
        match &*self.sasl.as_ref()?.stage.borrow() {
            Stage::Failed(error) => Some(error.clone()),
            _ => None,
        }
    }

    /// Lets through only what the connection may send now.
    pub(super) fn screen(&self, frame: &[u8]) -> Result<Content, Close> {
        let Some(sasl) = &self.sasl else { return Ok(Content::Request) };
        if !self.is_logging_in() {
            let has_expired = sasl.expiry.get().is_some_and(|expiry| Instant::now() >= expiry);
            if has_expired && RequestHeader::peek(frame)?.api_key != SaslHandshakeRequest::KEY {
                return Err(Close::SessionExpired);
            }
            return Ok(Content::Request);
        }
        // Few answers fit the socket's buffer, so they need no memory even if they are never read.
        if sasl.requests.replace(sasl.requests.get() + 1) >= LOGIN_REQUESTS {
            return Err(LoginError::TooMany.into());
        }
        if sasl.has_bare_tokens.get() {
            return Ok(Content::Token);
        }
        match RequestHeader::peek(frame)?.api_key {
            ApiVersionsRequest::KEY | SaslHandshakeRequest::KEY | SaslAuthenticateRequest::KEY => {
                Ok(Content::Request)
            }
            other => Err(LoginError::Skipped(other).into()),
        }
    }

    /// Begins a login. On a connection that has none to make, that fails and changes nothing.
    pub(crate) fn choose_mechanism(
        &self,
        name: &str,
        has_bare_tokens: bool,
    ) -> Result<(), LoginError> {
        let sasl = self.sasl.as_ref().ok_or(LoginError::OutOfTurn)?;
        let is_in_turn = match *sasl.stage.borrow() {
            Stage::Unbegun => true,
            Stage::Done if sasl.expiry.get().is_none() => return Err(LoginError::OutOfTurn),
            Stage::Done => !has_bare_tokens,
            _ => false,
        };
        let chosen = match is_in_turn {
            true => name.parse().map_err(|_| LoginError::UnknownMechanism(name.into())),
            false => Err(LoginError::OutOfTurn),
        };
        sasl.has_bare_tokens.set(has_bare_tokens);
        sasl.stage.replace(chosen.clone().map_or_else(Stage::Failed, Stage::Chosen));
        chosen.map(drop)
    }

    /// Only while [`Gate::is_logging_in`]. A failure takes the same time whatever its cause. It
    /// stops waiting for a password's check once the client `is_leaving`.
    pub(crate) async fn take_token(
        &self,
        token: &[u8],
        is_leaving: &Cell<bool>,
    ) -> Result<Token, LoginError> {
        let sasl = self.sasl.as_ref().ok_or(LoginError::OutOfTurn)?;
        let refuse_at = Instant::now() + FAILED_LOGIN_DELAY;
        let judged = self.judge(sasl, token, is_leaving).await;
        if let Err(error) = &judged {
            sasl.stage.replace(Stage::Failed(error.clone()));
            let mut timer = self.core.timers.timer();
            poll_fn(|context| timer.poll_until(refuse_at, context)).await;
        }
        judged
    }

    async fn judge(
        &self,
        sasl: &Sasl,
        token: &[u8],
        is_leaving: &Cell<bool>,
    ) -> Result<Token, LoginError> {
        match sasl.stage.replace(Stage::Judging) {
            Stage::Chosen(mechanism @ Mechanism::Plain) => {
                let (user, password) = read_plain(token)?;
                let check =
                    self.entrance().stretchers.check(self.credential(&user, None), password);
                let mut check = check.ok_or(LoginError::Busy)?;
                let verdict = poll_fn(|context| match is_leaving.get() {
                    true => Poll::Ready(None),
                    false => check.poll_unpin(context).map(Result::ok),
                });
                match verdict.await.ok_or(LoginError::Busy)? {
                    true => self.finish(sasl, &user, mechanism, Vec::new()),
                    false => Err(LoginError::Wrong { user, mechanism }),
                }
            }
            Stage::Chosen(Mechanism::Scram(hash)) => {
                let greeted = Greeted::read(token)?;
                let credential = self.credential(greeted.user(), Some(hash));
                let (challenged, bytes) = greeted.challenge(credential);
                sasl.stage.replace(Stage::Challenged(hash, challenged));
                Ok(Token { bytes, session_lifetime_ms: 0 })
            }
            Stage::Challenged(hash, challenged) => {
                let (user, mechanism) = (challenged.user().to_owned(), Mechanism::Scram(hash));
                match challenged.finish(token) {
                    Ok((user, bytes)) => self.finish(sasl, &user, mechanism, bytes),
                    Err(SaslError::WrongCredentials) => Err(LoginError::Wrong { user, mechanism }),
                    Err(other) => Err(other.into()),
                }
            }
            _ => Err(LoginError::OutOfTurn),
        }
    }

    fn finish(
        &self,
        sasl: &Sasl,
        user: &str,
        mechanism: Mechanism,
        bytes: Vec<u8>,
    ) -> Result<Token, LoginError> {
        let is_other_user = self.with_user(|known| known.is_some_and(|known| known != user));
        let first = sasl.mechanism.replace(Some(mechanism));
        if is_other_user || first.is_some_and(|first| first != mechanism) {
            return Err(LoginError::Changed);
        }
        let lifetime = self.core.shared.settings.access.max_session;
        sasl.expiry.set(lifetime.map(|lifetime| Instant::now() + lifetime));
        sasl.stage.replace(Stage::Done);
        sasl.requests.set(0);
        self.admit(user);
        Ok(Token { bytes, session_lifetime_ms: lifetime.map_or(0, |it| it.as_millis() as i64) })
    }

    /// The user's credential with the `wanted` hash, or with any, or else a decoy. That is keyed by
    /// the cluster's id, which every broker has for good and no stranger is told.
    fn credential(&self, user: &str, wanted: Option<Hash>) -> Credential {
        let decoy =
            Credential::decoy(wanted.unwrap_or(Hash::Sha256), user, &self.core.shared.cluster_id.0);
        let cluster = self.core.cluster();
        let mut stored = cluster.credentials(user).map(|(mechanism, stored)| match mechanism {
            ScramMechanism::Sha256 => (Hash::Sha256, stored),
            ScramMechanism::Sha512 => (Hash::Sha512, stored),
        });
        let found = stored.find(|(hash, _)| wanted.is_none_or(|wanted| wanted == *hash));
        found.map_or(decoy, |(hash, stored)| Credential {
            hash,
            salt: stored.salt.clone(),
            iterations: stored.iterations,
            stored_key: stored.stored_key.clone(),
            server_key: stored.server_key.clone(),
        })
    }
}
