//! A connection that has been through the handshake.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::{client, server};

use super::{Purpose, Seal};
use crate::WireError;

const EXPORTER_LABEL: &[u8] = b"EXPORTER-millrace-cluster";
/// The answer to a link's greeting. The leader sends nothing more until it has this, so no bytes
/// are left behind when the link changes thread.
const WELCOME: [u8; 1] = [1];

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

#[derive(Debug)]
pub(crate) enum Stream {
    Plain(TcpStream),
    Calling(Box<client::TlsStream<TcpStream>>),
    Listening(Box<server::TlsStream<TcpStream>>),
}

impl Stream {
    pub(super) fn io(&mut self) -> &mut dyn Duplex {
        match self {
            Self::Plain(stream) => stream,
            Self::Calling(stream) => stream,
            Self::Listening(stream) => stream,
        }
    }

    pub(crate) fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(stream) => stream,
            Self::Calling(stream) => stream.get_ref().0,
            Self::Listening(stream) => stream.get_ref().0,
        }
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.io().write_all(bytes).await?;
        self.io().flush().await
    }

    /// Bytes that only the two ends of one TLS connection have. Zeros without TLS.
    pub(super) fn binding(&self) -> io::Result<[u8; 32]> {
        let (bytes, label) = ([0; 32], EXPORTER_LABEL);
        match self {
            Self::Plain(_) => Ok(bytes),
            Self::Calling(stream) => stream.get_ref().1.export_keying_material(bytes, label, None),
            Self::Listening(stream) => {
                stream.get_ref().1.export_keying_material(bytes, label, None)
            }
        }
        .map_err(io::Error::other)
    }

    pub(super) fn into_parts(self) -> (TcpStream, Option<rustls::Connection>) {
        match self {
            Self::Plain(stream) => (stream, None),
            Self::Calling(stream) => {
                let (stream, tls) = stream.into_inner();
                (stream, Some(tls.into()))
            }
            Self::Listening(stream) => {
                let (stream, tls) = stream.into_inner();
                (stream, Some(tls.into()))
            }
        }
    }
}

/// A connection whose peer has proved all that this process demands.
#[derive(Debug)]
pub struct Proved {
    pub(crate) stream: Stream,
    pub(crate) sending: Seal,
    pub(crate) receiving: Seal,
    pub(super) purpose: Purpose,
}

/// A replication link that is ready for a core.
#[derive(Debug)]
pub struct Channel {
    pub stream: std::net::TcpStream,
    /// Established, and it may hold bytes that have arrived since.
    pub tls: Option<rustls::Connection>,
}

impl Proved {
    pub(crate) fn without_proof(stream: TcpStream) -> Self {
        let (sending, receiving) = Default::default();
        Self { stream: Stream::Plain(stream), sending, receiving, purpose: Purpose::Messages }
    }

    /// Whether the caller used [`Trust::dial_link`](super::Trust::dial_link).
    pub fn is_link(&self) -> bool {
        self.purpose == Purpose::Link
    }

    /// Fills `greeting` with that of a link's caller.
    pub async fn receive_greeting(&mut self, greeting: &mut [u8]) -> Result<(), WireError> {
        self.receive(greeting).await
    }

    /// Accepts a link whose greeting has been read.
    pub async fn accept_link(mut self) -> Result<Channel, WireError> {
        self.stream.send(&self.sending.apply(&WELCOME)).await?;
        self.into_channel()
    }

    pub(super) async fn offer_link(mut self, greeting: &[u8]) -> Result<Channel, WireError> {
        self.stream.send(&self.sending.apply(greeting)).await?;
        self.receive(&mut [0; WELCOME.len()]).await?;
        self.into_channel()
    }

    async fn receive(&mut self, message: &mut [u8]) -> Result<(), WireError> {
        self.stream.io().read_exact(message).await?;
        self.receiving.check(&[&*message], self.stream.io()).await
    }

    fn into_channel(self) -> Result<Channel, WireError> {
        let (stream, tls) = self.stream.into_parts();
        Ok(Channel { stream: stream.into_std()?, tls })
    }
}
