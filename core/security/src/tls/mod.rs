//! rustls configurations from PEM files. Making one reads the files.

mod calling;
mod reload;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{CipherSuite, ClientConfig, RootCertStore, ServerConfig};
use x509_cert::der::Decode;

pub use self::calling::{explain, is_alert, server_name};
pub use self::reload::Reloading;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{} holds no {wanted} in PEM format", path.display())]
    Missing { path: PathBuf, wanted: &'static str },
    #[error("{} is not usable: {cause}", path.display())]
    Unusable { path: PathBuf, cause: String },
    #[error("the key in {} is not that of the first certificate in {}", .0.key.display(), .0.chain.display())]
    Mismatch(Identity),
    #[error("this system trusts no certificate authority; name a file with one")]
    NoAuthority,
}

/// A certificate with its intermediates, and its key. They may be one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub chain: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    fn read(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), TlsError> {
        let chain = certificates(&self.chain)?;
        let key = PrivateKeyDer::from_pem_file(&self.key);
        Ok((chain, key.map_err(pem_error(&self.key, "unencrypted private key"))?))
    }

    fn refusal(&self, error: rustls::Error) -> TlsError {
        match error {
            rustls::Error::InconsistentKeys(_) => TlsError::Mismatch(self.clone()),
            rustls::Error::InvalidCertificate(_) => unusable(&self.chain, error),
            other => unusable(&self.key, other),
        }
    }
}

/// ring's, with AES-128 first: it is the fastest where the CPU helps.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "for lacking post-quantum key exchange, as docs/security.md says")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

/// With `client_authority`, every client must show a certificate that it has signed.
///
/// No session is resumed, so each connection is checked against the files as they are now.
pub fn server(
    identity: &Identity,
    client_authority: Option<&Path>,
) -> Result<ServerConfig, TlsError> {
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions");
    let builder = match client_authority {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let roots = Arc::new(authorities(path)?);
            let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider()).build();
            builder.with_client_cert_verifier(verifier.map_err(|error| unusable(path, error))?)
        }
    };
    let (chain, key) = identity.read()?;
    let mut config =
        builder.with_single_cert(chain, key).map_err(|error| identity.refusal(error))?;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// With no `authority`, it trusts those that the system does.
pub fn client(
    authority: Option<&Path>,
    identity: Option<&Identity>,
) -> Result<ClientConfig, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_root_certificates(authority.map_or_else(system_authorities, authorities)?);
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = identity.read()?;
    builder.with_client_auth_cert(chain, key).map_err(|error| identity.refusal(error))
}

pub fn authorities(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(|error| unusable(path, error))?;
    }
    Ok(roots)
}

fn system_authorities() -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() { Err(TlsError::NoAuthority) } else { Ok(roots) }
}

/// As in RFC 4514, such as `CN=billing,O=Example`. `None` if it is empty or cannot be read.
pub fn subject(certificate: &CertificateDer<'_>) -> Option<String> {
    let parsed = x509_cert::Certificate::from_der(certificate).ok()?;
    // Writing fails for a value that has no text form, where `to_string` would panic.
    let mut name = String::new();
    std::fmt::write(&mut name, format_args!("{}", parsed.tbs_certificate.subject)).ok()?;
    Some(name).filter(|name| !name.is_empty())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(pem_error(path, "certificate"))
}

fn pem_error(path: &Path, wanted: &'static str) -> impl FnOnce(pem::Error) -> TlsError {
    let path = path.to_owned();
    move |error| match error {
        pem::Error::Io(cause) => TlsError::Unreadable { path, cause },
        // The others may quote the file, which may be a key.
        _ => TlsError::Missing { path, wanted },
    }
}

fn unusable(path: &Path, cause: impl ToString) -> TlsError {
    TlsError::Unusable { path: path.into(), cause: cause.to_string() }
}
