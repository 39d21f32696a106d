//! Why trust cannot be set up, and why a peer is not trusted.

use millrace_security::tls::TlsError;

use super::Means;

/// Why a process cannot start.
#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("cannot use the cluster secret: {0}; `openssl rand -base64 32` makes one")]
    Secret(String),
    #[error(
        "cannot use the cluster certificate: {0}; check --cluster-tls-cert, --cluster-tls-key and \
         --cluster-tls-ca"
    )]
    Certificate(TlsError),
    #[error(
        "an mtls listener needs a cluster secret, or a client's certificate might pass for a \
         broker's: give every broker and observer --cluster-secret-file or MILLRACE_CLUSTER_SECRET"
    )]
    SecretRequired,
    #[error(
        "clients must log in, but anyone could pass for a broker or an observer: give every broker \
         and observer --cluster-secret-file, MILLRACE_CLUSTER_SECRET or --cluster-tls-cert"
    )]
    Required,
}

/// Why two processes do not trust each other. Either may be the one at fault, so each reads the
/// same way on both sides, after the peer has been named.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it has {theirs}, and this program has {ours}: {}", ours.cure_for(*theirs))]
    Unlike { ours: Means, theirs: Means },
    #[error(
        "its cluster secret differs from this program's: give every broker, observer and console \
         the same --cluster-secret-file or MILLRACE_CLUSTER_SECRET"
    )]
    WrongSecret,
    #[error(
        "its certificate is not trusted ({0}): it needs a valid one, signed by an authority in \
         this program's --cluster-tls-ca"
    )]
    TheirCertificate(String),
    #[error(
        "it does not trust this program's certificate ({0}): --cluster-tls-cert must be valid, and \
         signed by an authority in its --cluster-tls-ca"
    )]
    OurCertificate(String),
    #[error("it speaks version {0} of the cluster's handshake: upgrade the older program")]
    Version(u8),
}
