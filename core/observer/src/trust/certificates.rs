//! Mutual TLS between members.
//!
//! A member is whoever has a certificate from the cluster's authority, whatever names it holds.
//! Members are dialled at addresses that they choose and may change, and a listener has no name to
//! hold a caller to. So checking names would keep out nobody who could not simply call instead.

use std::io;
use std::path::Path;
use std::sync::Arc;

use millrace_security::tls::{self, Reloading, TlsError};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore,
    ServerConfig, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{CertificateFiles, Refusal, Stream, TrustError};
use crate::WireError;

#[derive(Debug)]
pub(super) struct Certificates(Reloading<Configs>);

#[derive(Debug)]
pub(super) struct Configs {
    calling: Arc<ClientConfig>,
    listening: Arc<ServerConfig>,
}

impl Certificates {
    pub(super) fn load(files: CertificateFiles) -> Result<Self, TrustError> {
        let paths = [&files.identity.chain, &files.identity.key, &files.authority];
        let paths = paths.into_iter().cloned().collect();
        let loaded = Reloading::new(paths, move || Configs::read(&files));
        loaded.map(Self).map_err(TrustError::Certificate)
    }

    pub(super) fn current(&self) -> Arc<Configs> {
        self.0.current(|reloaded| match reloaded {
            Ok(()) => tracing::info!("reloaded the cluster certificate"),
            Err(error) => tracing::warn!("keeping the old cluster certificate: {error}"),
        })
    }
}

impl Configs {
    fn read(files: &CertificateFiles) -> Result<Self, TlsError> {
        let authorities = Arc::new(tls::authorities(&files.authority)?);
        let listening = tls::server(&files.identity, Some(&files.authority))?;
        let mut calling = tls::client(Some(&files.authority), Some(&files.identity))?;
        let algorithms = tls::provider().signature_verification_algorithms;
        let verifier = Arc::new(AnyMember { authorities, algorithms });
        verifier.check_own(&files.identity.chain).map_err(|cause| TlsError::Unusable {
            path: files.identity.chain.clone(),
            cause: format!(
                "members that trust {} would refuse it ({cause})",
                files.authority.display()
            ),
        })?;
        calling.dangerous().set_certificate_verifier(verifier);
        (calling.enable_sni, calling.resumption) = (false, Resumption::disabled());
        Ok(Self { calling: Arc::new(calling), listening: Arc::new(listening) })
    }

    pub(super) async fn connect(&self, stream: TcpStream) -> io::Result<Stream> {
        let unused = ServerName::try_from("millrace").expect("it is a DNS name");
        let stream = TlsConnector::from(self.calling.clone()).connect(unused, stream).await?;
        Ok(Stream::Calling(Box::new(stream)))
    }

    pub(super) async fn accept(&self, stream: TcpStream) -> Result<Stream, (io::Error, TcpStream)> {
        let accepting = TlsAcceptor::from(self.listening.clone()).accept(stream);
        Ok(Stream::Listening(Box::new(accepting.into_fallible().await?)))
    }
}

/// Makes a refusal of an error that is about either side's certificate.
pub(super) fn explain(error: io::Error) -> WireError {
    use AlertDescription::*;
    let ours = |cause: &str| Refusal::OurCertificate(cause.into());
    match error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        Some(cause @ (Error::InvalidCertificate(_) | Error::NoCertificatesPresented)) => {
            Refusal::TheirCertificate(describe(cause))
        }
        Some(Error::AlertReceived(UnknownCA | DecryptError)) => ours("another authority signed it"),
        Some(Error::AlertReceived(CertificateExpired)) => ours("by its clock it is out of date"),
        Some(Error::AlertReceived(
            alert @ (BadCertificate | UnsupportedCertificate | CertificateUnknown),
        )) => ours(&format!("{alert:?}")),
        _ => return error.into(),
    }
    .into()
}

/// Its words do not change with the time, so that repeats are known as such.
fn describe(error: &Error) -> String {
    use CertificateError::*;
    match error {
        Error::NoCertificatesPresented => "it showed none",
        Error::InvalidCertificate(UnknownIssuer | BadSignature) => "another authority signed it",
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => "it has expired",
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => "it is not valid yet",
        Error::InvalidCertificate(InvalidPurpose | InvalidPurposeContext { .. }) => {
            "it must allow both serverAuth and clientAuth"
        }
        other => return other.to_string(),
    }
    .into()
}

/// Checks all that TLS usually does, but for the name.
#[derive(Debug)]
struct AnyMember {
    authorities: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl AnyMember {
    fn check(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.authorities,
            intermediates,
            now,
            all,
        )
    }

    /// As others will, when this process listens and when it calls. Otherwise a cluster's first
    /// process would start well, and all the others would take the blame.
    fn check_own(&self, path: &Path) -> Result<(), String> {
        let chain = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
        let chain: Vec<_> = chain.map_err(|_| "it cannot be read")?;
        let (certificate, intermediates) = chain.split_first().ok_or("it is empty")?;
        let (now, authorities) = (UnixTime::now(), self.authorities.clone());
        self.check(certificate, intermediates, now).map_err(|error| describe(&error))?;
        let callers = WebPkiClientVerifier::builder_with_provider(authorities, tls::provider());
        let callers = callers.build().map_err(|error| error.to_string())?;
        let verdict = callers.verify_client_cert(certificate, intermediates, now);
        verdict.map(drop).map_err(|error| describe(&error))
    }
}

impl ServerCertVerifier for AnyMember {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(certificate, intermediates, now).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
