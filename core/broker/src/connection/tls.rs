//! TLS over a [`Tcp`] socket, in either role.
//!
//! rustls would read 4 KiB at a time. So ciphertext is received in bulk into a buffer of the core's,
//! and all of it is decrypted at once. A connection keeps only a part of a record, and what its
//! caller had no room for.

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, IoSlice, Write};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use millrace_protocol::with_slices;
use rustls::Connection;

use super::tcp::Tcp;
use crate::limits::TLS_STEP_BYTES;

/// The most plaintext in one record.
const RECORD_BYTES: usize = 16 << 10;
/// Received beyond what the caller wants, so that records' headers and tags take no further call.
const MARGIN_BYTES: usize = 4 << 10;

thread_local! {
    static CIPHERTEXT: RefCell<BytesMut> = RefCell::new(BytesMut::with_capacity(TLS_STEP_BYTES));
}

#[derive(Debug)]
pub(super) struct Tls {
    session: Connection,
    /// Decrypted, and not yet taken: under two records and the margin.
    surplus: BytesMut,
    /// The peer has sent its `close_notify`.
    is_ended: bool,
}

struct Sender<'a>(&'a Tcp);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_send(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_send(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tls {
    /// Takes over whatever `session` has received or has yet to send.
    pub(super) fn new(mut session: Connection, tcp: &Tcp) -> io::Result<Self> {
        // Nothing is encrypted while ciphertext waits, which is the bound.
        session.set_buffer_limit(None);
        let mut tls = Self { session, surplus: BytesMut::new(), is_ended: false };
        tls.decrypt(tcp, &mut BytesMut::new(), 0)?;
        Ok(tls)
    }

    pub(super) fn session(&self) -> &Connection {
        &self.session
    }

    /// Whether [`Tls::try_receive`] has something to say that the socket will not announce.
    pub(super) fn has_news(&self) -> bool {
        !self.surplus.is_empty() || self.is_ended
    }

    pub(super) fn poll_handshake(
        &mut self,
        tcp: &Tcp,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.poll_flush(tcp, context))?;
            if !self.session.is_handshaking() {
                return Poll::Ready(Ok(()));
            }
            ready!(self.poll_surplus(tcp, context))?;
        }
    }

    /// Ready once `bytes` have been decrypted, or a whole record's worth. The kernel's count is no
    /// guide, since it leaves out the part of a record that rustls holds.
    pub(super) fn poll_arrived(
        &mut self,
        tcp: &Tcp,
        bytes: usize,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.surplus.len() < bytes.min(RECORD_BYTES) {
            ready!(self.poll_surplus(tcp, context))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Receives a little, and keeps its plaintext.
    fn poll_surplus(&mut self, tcp: &Tcp, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_ended {
            ready!(tcp.poll_readable(context))?;
        }
        Poll::Ready(self.receive(tcp, &mut BytesMut::new(), 0))
    }

    /// Adds up to `limit` bytes to `buffer`. The end of the stream is an error.
    pub(super) fn try_receive(
        &mut self,
        tcp: &Tcp,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> io::Result<()> {
        if self.surplus.is_empty() {
            return self.receive(tcp, buffer, limit);
        }
        let taken = limit.min(self.surplus.len());
        buffer.extend_from_slice(&self.surplus[..taken]);
        self.surplus.advance(taken);
        if self.surplus.is_empty() {
            self.surplus = BytesMut::new();
        }
        Ok(())
    }

    fn receive(&mut self, tcp: &Tcp, buffer: &mut BytesMut, limit: usize) -> io::Result<()> {
        if self.is_ended {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let end = buffer.len() + limit;
        CIPHERTEXT.with_borrow_mut(|ciphertext| {
            ciphertext.clear();
            tcp.try_receive(ciphertext, (limit + MARGIN_BYTES).min(TLS_STEP_BYTES))?;
            let mut rest = &ciphertext[..];
            while !rest.is_empty() && !self.is_ended {
                self.session.read_tls(&mut rest)?;
                self.decrypt(tcp, buffer, end)?;
            }
            Ok(())
        })
    }

    /// Empties rustls of whole records: into `buffer` until it is `end` long, and then the surplus.
    fn decrypt(&mut self, tcp: &Tcp, buffer: &mut BytesMut, end: usize) -> io::Result<()> {
        let state = self.session.process_new_packets().map_err(|error| {
            // The alert tells the peer why.
            let _ = self.session.write_tls(&mut Sender(tcp));
            io::Error::new(ErrorKind::InvalidData, error)
        })?;
        self.is_ended = state.peer_has_closed();
        let mut reader = self.session.reader();
        while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
            let length = plaintext.len();
            let (wanted, rest) = plaintext.split_at(length.min(end - buffer.len()));
            buffer.extend_from_slice(wanted);
            self.surplus.extend_from_slice(rest);
            reader.consume(length);
        }
        Ok(())
    }

    /// Ready once all of `output` has left as ciphertext.
    pub(super) fn poll_send(
        &mut self,
        tcp: &Tcp,
        output: &mut impl Buf,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.poll_flush(tcp, context))?;
            if !output.has_remaining() {
                return Poll::Ready(Ok(()));
            }
            let encrypt = |step: &[IoSlice<'_>]| self.session.writer().write_vectored(step);
            match with_slices(output, TLS_STEP_BYTES, encrypt)? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                encrypted => output.advance(encrypted),
            }
        }
    }

    fn poll_flush(&mut self, tcp: &Tcp, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.session.wants_write() {
            ready!(tcp.poll_writable(context))?;
            self.session.write_tls(&mut Sender(tcp))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Tells the peer that nothing was cut off, unless its socket is full.
    pub(super) fn say_goodbye(&mut self, tcp: &Tcp) {
        if !self.session.is_handshaking() {
            self.session.send_close_notify();
            let _ = self.session.write_tls(&mut Sender(tcp));
        }
    }
}
