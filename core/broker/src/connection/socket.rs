//! A connection's bytes, with or without TLS.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use rustls::pki_types::CertificateDer;

use super::tcp::Tcp;
use super::tls::Tls;
use crate::executor::{Poller, Timer};
use crate::limits::RECEIVE_CALL_BYTES;

#[derive(Debug)]
pub(crate) struct Socket {
    /// Its counts and its times are those of the ciphertext, which is what the peer's pace shows in.
    pub(super) tcp: Tcp,
    tls: Option<Box<RefCell<Tls>>>,
}

impl Socket {
    /// A session that is not established yet needs [`Socket::handshake`] first.
    pub(crate) fn new(
        poller: &Poller,
        stream: TcpStream,
        tls: Option<rustls::Connection>,
    ) -> io::Result<Self> {
        let tcp = Tcp::new(poller, stream)?;
        let tls = tls.map(|session| Tls::new(session, &tcp)).transpose()?;
        Ok(Self { tcp, tls: tls.map(|tls| Box::new(RefCell::new(tls))) })
    }

    /// Returns the peer's certificate, if it was asked for one.
    pub(super) async fn handshake(&self) -> io::Result<Option<CertificateDer<'static>>> {
        let Some(tls) = &self.tls else { return Ok(None) };
        poll_fn(|context| tls.borrow_mut().poll_handshake(&self.tcp, context)).await?;
        Ok(tls.borrow().session().peer_certificates().and_then(<[_]>::first).cloned())
    }

    /// Waits until `bytes` have come, or as many as can be held, or the stream ends.
    pub(super) async fn until_arrived(&self, bytes: usize) -> io::Result<()> {
        match &self.tls {
            Some(tls) => {
                poll_fn(|context| tls.borrow_mut().poll_arrived(&self.tcp, bytes, context)).await
            }
            None => self.tcp.until_arrived(bytes).await,
        }
    }

    /// Ready when [`Socket::try_receive`] is worth calling.
    pub(crate) fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &self.tls {
            Some(tls) if tls.borrow().has_news() => Poll::Ready(Ok(())),
            _ => self.tcp.poll_readable(context),
        }
    }

    /// Adds up to `limit` bytes to `buffer`, within its capacity. The end of the stream is an error.
    pub(crate) fn try_receive(&self, buffer: &mut BytesMut, limit: usize) -> io::Result<()> {
        match &self.tls {
            Some(tls) => tls.borrow_mut().try_receive(&self.tcp, buffer, limit),
            None => self.tcp.try_receive(buffer, limit),
        }
    }

    /// Receives until `buffer` holds `length` bytes, for which it has the capacity. With `stall`,
    /// it fails once nothing has arrived for that long.
    pub(crate) async fn fill(
        &self,
        buffer: &mut BytesMut,
        length: usize,
        mut stall: Option<(&mut Timer, Duration)>,
    ) -> io::Result<()> {
        while buffer.len() < length {
            let mut alarm = stall.as_mut().map(|(timer, limit)| (timer, Instant::now() + *limit));
            poll_fn(|context| match (self.poll_readable(context), &mut alarm) {
                (Poll::Pending, Some((timer, deadline))) => {
                    timer.poll_until(*deadline, context).map(|()| Err(ErrorKind::TimedOut.into()))
                }
                (readable, _) => readable,
            })
            .await?;
            self.try_receive(buffer, (length - buffer.len()).min(RECEIVE_CALL_BYTES))?;
            glommio::yield_if_needed().await;
        }
        Ok(())
    }

    /// Sends all of `output`. With TLS it may still be pending when that is empty.
    pub(crate) fn poll_send(
        &self,
        output: &mut impl Buf,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        match &self.tls {
            Some(tls) => tls.borrow_mut().poll_send(&self.tcp, output, context),
            None => self.tcp.poll_send(output, context),
        }
    }

    /// See [`Tcp::close`].
    pub(super) async fn close(&self, timer: &mut Timer, may_send: bool) {
        if let Some(tls) = &self.tls {
            tls.borrow_mut().say_goodbye(&self.tcp);
        }
        self.tcp.close(timer, may_send).await;
    }
}
