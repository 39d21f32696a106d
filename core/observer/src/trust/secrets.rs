//! The cluster's secret, or its two while it is being changed.

use std::path::Path;
use std::sync::Arc;

use millrace_security::tls::{Reloading, TlsError};
use millrace_security::{Secret, SecretError};

use super::{SecretSource, TrustError};

/// Whoever records a handshake without TLS can try guesses at leisure.
const SHORTEST: usize = 16;

#[derive(Debug)]
pub(super) enum Secrets {
    Fixed(Arc<Vec<Secret>>),
    Watched(Reloading<Vec<Secret>>),
}

impl Secrets {
    pub(super) fn load(source: SecretSource) -> Result<Self, TrustError> {
        let fixed = |secrets| Self::Fixed(Arc::new(secrets));
        match source {
            SecretSource::Variable(name, text) => {
                split(&text).map(fixed).map_err(|cause| format!("{name} is not usable: {cause}"))
            }
            // A pipe can be read only once.
            SecretSource::File(path) if !path.is_file() => {
                read(&path).map(fixed).map_err(|error| error.to_string())
            }
            SecretSource::File(path) => Reloading::new(vec![path.clone()], move || read(&path))
                .map(Self::Watched)
                .map_err(|error| error.to_string()),
        }
        .map_err(TrustError::Secret)
    }

    /// Never empty.
    pub(super) fn current(&self) -> Arc<Vec<Secret>> {
        match self {
            Self::Fixed(secrets) => secrets.clone(),
            Self::Watched(file) => file.current(|reloaded| match reloaded {
                Ok(()) => tracing::info!("reloaded the cluster secret"),
                Err(error) => tracing::warn!("keeping the old cluster secret: {error}"),
            }),
        }
    }
}

fn read(path: &Path) -> Result<Vec<Secret>, TlsError> {
    let cause = match Secret::from_file(path).map(|text| split(&text)) {
        Ok(Ok(secrets)) => return Ok(secrets),
        Ok(Err(cause)) => cause,
        Err(SecretError::Unreadable { path, cause }) => {
            return Err(TlsError::Unreadable { path, cause });
        }
        Err(SecretError::Empty(_)) => "it is empty".into(),
        Err(SecretError::TooLong(_)) => "it is too long to hold only a secret".into(),
        Err(SecretError::Wide(_)) => "it is in UTF-16, not UTF-8".into(),
    };
    Err(TlsError::Unusable { path: path.into(), cause })
}

fn split(text: &Secret) -> Result<Vec<Secret>, String> {
    let lines = text.expose().split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    match lines.len() {
        1 | 2 if lines.iter().all(|line| line.len() >= SHORTEST) => {
            Ok(lines.into_iter().map(Secret::new).collect())
        }
        0..=2 => Err(format!("a secret needs {SHORTEST} bytes or more")),
        count => {
            Err(format!("it has {count} lines, and may hold one secret, or two during a change"))
        }
    }
}
