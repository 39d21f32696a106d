//! Why a connection ends, and what is said of it.

use std::io::{self, ErrorKind};

use millrace_protocol::{DecodeError, ErrorCode};
use rustls::{AlertDescription as Alert, CertificateError, Error as TlsError};

use super::LoginError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Close {
    #[error("the client left")]
    Left,
    #[error("the broker is stopping")]
    Stopping,
    #[error("it is an observer's, and went to the control thread")]
    HandedOver,
    #[error("it was idle")]
    Idle,
    #[error("the client stopped in the middle of a request or response")]
    Stalled,
    #[error("the client was too slow with a request or response, and others wait for its memory")]
    TooSlow,
    #[error("the client does not take its responses, and no memory is left to keep them")]
    Unread,
    #[error(
        "a request names too much: handling it would take over {} KiB; --memory raises the limit",
        .0 >> 10
    )]
    NamesTooMuch(usize),
    #[error("no memory is left to remember which of its batches were refused")]
    TooManyGaps,
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Malformed(#[from] DecodeError),
    #[error("API key {0} is not served")]
    UnknownApi(i16),
    #[error("a write with acks=0 failed with {0}, and there is no other way to say so")]
    UnacknowledgedFailure(ErrorCode),
    #[error("it sent plaintext to a port that has TLS: set the client's security.protocol to {0}")]
    NotTls(&'static str),
    #[error("it began TLS on a port that has none: set the client's security.protocol to {0}")]
    UnexpectedTls(&'static str),
    #[error("the TLS handshake failed: {}", explain(.0))]
    Handshake(io::Error),
    #[error("TLS failed: {0}")]
    Tls(io::Error),
    #[error("its certificate has no subject to name it by")]
    Nameless,
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("it did not get through its handshake and login within --login-timeout")]
    LoginTimeout,
    #[error("it was the oldest of too many connections that have not logged in")]
    MadeWay,
    #[error("it did not log in again within --max-session")]
    SessionExpired,
}

impl From<io::Error> for Close {
    fn from(error: io::Error) -> Self {
        if tls_cause(&error).is_some() { Self::Tls(error) } else { Self::Io(error) }
    }
}

fn tls_cause(error: &io::Error) -> Option<&TlsError> {
    error.get_ref()?.downcast_ref()
}

fn explain(error: &io::Error) -> String {
    let meaning = match tls_cause(error) {
        Some(TlsError::NoCertificatesPresented) => "the client showed no certificate",
        Some(TlsError::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        )) => "the client's certificate is not signed by --tls-client-ca",
        Some(TlsError::InvalidCertificate(_)) => "the client's certificate is not acceptable",
        Some(TlsError::AlertReceived(
            Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::DecryptError,
        )) => "the client does not trust this broker's certificate",
        Some(TlsError::PeerIncompatible(_)) => {
            "the client needs TLS 1.2 or 1.3 and a modern cipher"
        }
        None if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            "the client left, and may not trust this broker's certificate"
        }
        _ => return error.to_string(),
    };
    format!("{meaning} ({error})")
}

impl Close {
    /// Whether it is nothing that an operator should hear of.
    pub(super) fn is_ordinary(&self) -> bool {
        matches!(self, Self::Left | Self::HandedOver | Self::Stopping | Self::Idle | Self::Io(_))
    }

    /// For metrics.
    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Stopping => "stopping",
            Self::HandedOver => "handed_over",
            Self::Idle => "idle",
            Self::Stalled => "stalled",
            Self::TooSlow => "too_slow",
            Self::Unread => "unread",
            Self::NamesTooMuch(_) => "names_too_much",
            Self::TooManyGaps => "too_many_gaps",
            Self::Io(_) => "io",
            Self::Malformed(_) => "malformed",
            Self::UnknownApi(_) => "unknown_api",
            Self::UnacknowledgedFailure(_) => "unacknowledged_failure",
            Self::NotTls(_) | Self::UnexpectedTls(_) => "wrong_protocol",
            Self::Handshake(_) | Self::Tls(_) | Self::Nameless => "tls",
            Self::Login(_) => "login",
            Self::LoginTimeout => "login_timeout",
            Self::MadeWay => "made_way",
            Self::SessionExpired => "session_expired",
        }
    }
}
