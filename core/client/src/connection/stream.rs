//! A socket, with or without TLS.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use millrace_security::tls::{explain, server_name};
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::security::Security;
use crate::{Error, ErrorKind, Result};

pub(super) enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Stream {
    pub(super) async fn open(
        address: &str,
        security: &Security,
        patience: Duration,
    ) -> Result<Self> {
        let failed = |kind, cause| Error::new(kind, format!("cannot reach {address}: {cause}"));
        let stream = timeout(patience, TcpStream::connect(address))
            .await
            .map_err(|_| failed(ErrorKind::TimedOut, format!("no answer in {patience:?}")))?
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|error| failed(ErrorKind::Network, error.to_string()))?;
        let Some(config) = &security.tls else { return Ok(Self::Plain(stream)) };

        let name = server_name(address)
            .ok_or_else(|| failed(ErrorKind::Tls, "no certificate can have that name".into()))?;
        let handshake = TlsConnector::from(config.clone()).connect(name, stream);
        match timeout(patience, Box::pin(handshake)).await {
            Ok(Ok(stream)) => Ok(Self::Tls(Box::new(stream))),
            // A broker that is stopping hangs up too, so this stays worth another try.
            Ok(Err(error)) => Err(tls_failure(address, &error).unwrap_or_else(|| {
                let cause = "it hung up in the TLS handshake, as a port without TLS does";
                failed(ErrorKind::Network, cause.into())
            })),
            Err(_) => Err(failed(ErrorKind::TimedOut, format!("no TLS handshake in {patience:?}"))),
        }
    }

    pub(super) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(stream) => pin!(stream.read_buf(buffer)).poll(context),
            // Frames have sizes, so an end without TLS's farewell hides nothing.
            Self::Tls(stream) => {
                pin!(stream.read_buf(buffer)).poll(context).map(|read| match read {
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                    read => read,
                })
            }
        }
    }

    pub(super) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(stream) => Pin::new(stream).poll_write_vectored(context, slices),
            Self::Tls(stream) => Pin::new(stream).poll_write_vectored(context, slices),
        }
    }

    /// TLS takes bytes that the socket has no room for yet, and sends them only when asked.
    pub(super) fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(_) => Poll::Ready(Ok(())),
            Self::Tls(stream) => Pin::new(stream).poll_flush(context),
        }
    }
}

/// `None` if the cause is the network.
pub(super) fn tls_failure(address: &str, error: &io::Error) -> Option<Error> {
    let cause = explain(error)?;
    Some(Error::new(ErrorKind::Tls, format!("TLS with {address} failed: {cause}")))
}
