//! Why a run fails, and which failures are worth another try.

use std::io;
use std::time::Duration;

use millrace_protocol::{DecodeError, ErrorCode};
use millrace_security::tls::explain;

use crate::Report;

/// Why a run failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Options(String),
    #[error("cannot reach a broker at {addresses} ({cause}); is one running there?")]
    Unreachable { addresses: String, cause: String },
    #[error("TLS with the broker failed: {0}")]
    Tls(String),
    #[error("cannot log in as {user}: {cause}")]
    Login { user: String, cause: String },
    #[error("the broker requires a login, with one of {0}; give --user")]
    NoLogin(String),
    #[error("the broker serves no version of {0} that this program speaks")]
    Unsupported(&'static str),
    #[error("the broker's response is malformed: {0}")]
    Malformed(String),
    #[error("the broker refused {what}: {code}{}", bracketed(.detail))]
    Refused { what: String, code: ErrorCode, detail: Option<String> },
    #[error("no progress for {timeout:?} while {doing}{}", bracketed(.cause))]
    Stalled { timeout: Duration, doing: &'static str, cause: Option<String> },
    /// The run finished, and its report says what `--verify` found.
    #[error("verification failed: {}", .0.verification.clone().unwrap_or_default())]
    Unverified(Box<Report>),
    #[error("{acknowledged} records were acknowledged, but the topic has grown by {stored}")]
    Miscounted { acknowledged: u64, stored: u64 },
    #[error("cannot wait for events: {0}")]
    Poll(#[source] io::Error),
}

fn bracketed(text: &Option<String>) -> String {
    text.as_ref().map(|text| format!(" ({text})")).unwrap_or_default()
}

/// Why one exchange with a broker failed.
#[derive(Debug)]
pub(crate) enum Failure {
    /// A restart or an election may cure it.
    Passing(String),
    Fatal(Error),
}

impl Failure {
    pub(crate) fn refusal(what: String, code: ErrorCode, detail: Option<String>) -> Self {
        let error = Error::Refused { what, code, detail };
        if is_retriable(code) { Self::Passing(error.to_string()) } else { Self::Fatal(error) }
    }

    /// The cause of a passing failure. A fatal one is passed on.
    pub(crate) fn survive(self) -> Result<String, Error> {
        match self {
            Self::Passing(cause) => Ok(cause),
            Self::Fatal(error) => Err(error),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        explain(&error).map_or_else(|| Self::Passing(error.to_string()), |it| Error::Tls(it).into())
    }
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        Self::Fatal(Error::Malformed(error.to_string()))
    }
}

fn is_retriable(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::LEADER_NOT_AVAILABLE
            | ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::REQUEST_TIMED_OUT
            | ErrorCode::BROKER_NOT_AVAILABLE
            | ErrorCode::REPLICA_NOT_AVAILABLE
            | ErrorCode::NETWORK_EXCEPTION
            | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NOT_COORDINATOR
            | ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
            | ErrorCode::NOT_CONTROLLER
            | ErrorCode::KAFKA_STORAGE_ERROR
            | ErrorCode::FETCH_SESSION_ID_NOT_FOUND
            | ErrorCode::INVALID_FETCH_SESSION_EPOCH
            | ErrorCode::FENCED_LEADER_EPOCH
            | ErrorCode::UNKNOWN_LEADER_EPOCH
            | ErrorCode::OFFSET_NOT_AVAILABLE
            | ErrorCode::THROTTLING_QUOTA_EXCEEDED
            | ErrorCode::UNKNOWN_TOPIC_ID
            | ErrorCode::INCONSISTENT_TOPIC_ID
            | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
    )
}
