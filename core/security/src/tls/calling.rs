//! What a client needs around its handshake: the name to check, and words for a failure.

use std::io;

use rustls::pki_types::ServerName;
use rustls::{AlertDescription as Alert, CertificateError, Error};

/// The name that the certificate of the server at `HOST:PORT` must have.
pub fn server_name(address: &str) -> Option<ServerName<'static>> {
    let (host, _) = address.rsplit_once(':')?;
    host.trim_matches(['[', ']']).to_owned().try_into().ok()
}

/// Whether a server's first bytes are a TLS alert, which is how it answers plain text.
pub fn is_alert(received: &[u8]) -> bool {
    matches!(received, [21, 3, 0..=4, ..])
}

/// Why a handshake with a broker failed, if the cause is TLS and not the network. Trying again
/// does not cure these.
pub fn explain(error: &io::Error) -> Option<String> {
    Some(match error.get_ref()?.downcast_ref()? {
        Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => "its certificate is not signed by an authority that this client trusts".into(),
        Error::InvalidCertificate(cause) => format!("its certificate is not valid: {cause}"),
        Error::AlertReceived(Alert::CertificateRequired) => {
            "it requires a client certificate".into()
        }
        Error::AlertReceived(
            alert @ (Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnsupportedCertificate
            | Alert::DecryptError),
        ) => format!("it does not accept this client's certificate ({alert:?})"),
        Error::InvalidMessage(_) => "it does not speak TLS on this port".into(),
        other => other.to_string(),
    })
}
