//! A non-blocking socket, with or without TLS.

use std::io::{self, BufRead, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use bytes::{Buf, BytesMut};
use millrace_protocol::{Output, with_slices};
use mio::net::TcpStream;
use rustls::ClientConnection;

/// A kernel may not interrupt a read or a write, and another load may be waiting for this CPU.
pub(crate) const MAX_CALL_BYTES: usize = 256 << 10;
/// Left to itself, rustls would make a system call for every 4 KiB.
const TLS_READ_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Socket {
    stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
    /// False from a full socket until the poller says otherwise.
    pub writable: bool,
}

/// What one read found.
#[derive(Debug)]
pub(crate) enum Received {
    End,
    /// Less than there was room for, so the socket is empty, and new bytes bring a new event.
    All,
    Part,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, tls: Option<ClientConnection>) -> Self {
        Self { stream, tls: tls.map(Box::new), writable: false }
    }

    /// Whether TLS holds nothing that the socket has yet to take.
    pub(crate) fn is_flushed(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| !tls.wants_write())
    }

    /// Writes as much of `output` as the socket takes.
    pub(crate) fn send(&mut self, output: &mut Output) -> io::Result<()> {
        while self.writable && !(output.is_empty() && self.is_flushed()) {
            if self.tls.as_ref().is_some_and(|tls| tls.is_handshaking() && !tls.wants_write()) {
                break;
            }
            let taken = with_slices(output, MAX_CALL_BYTES, |slices| match &mut self.tls {
                None => self.stream.write_vectored(slices),
                Some(tls) if tls.wants_write() => tls.write_tls(&mut self.stream).map(|_| 0),
                Some(tls) => tls.writer().write_vectored(slices),
            });
            match taken {
                Ok(bytes) => output.advance(bytes),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable = false,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads once. Without TLS it takes up to `room` bytes, for which `input` has capacity.
    pub(crate) fn receive(&mut self, input: &mut BytesMut, room: usize) -> io::Result<Received> {
        let (bytes, room) = match &mut self.tls {
            None => {
                let bytes = receive(&self.stream, &mut input.spare_capacity_mut()[..room])?.len();
                // SAFETY: the kernel has initialised that many bytes.
                unsafe { input.set_len(input.len() + bytes) };
                (bytes, room)
            }
            Some(tls) => (decrypt(&self.stream, tls, input)?, TLS_READ_BYTES),
        };
        Ok(match bytes {
            0 => Received::End,
            _ if bytes < room => Received::All,
            _ => Received::Part,
        })
    }
}

/// Returns how many bytes the socket gave. It is not inlined, so that plain reads have a small stack.
#[inline(never)]
fn decrypt(
    stream: &TcpStream,
    tls: &mut ClientConnection,
    input: &mut BytesMut,
) -> io::Result<usize> {
    let mut room = [MaybeUninit::uninit(); TLS_READ_BYTES];
    let mut sealed = receive(stream, &mut room)?;
    let bytes = sealed.len();
    // After the peer's farewell, TLS takes nothing more.
    while !sealed.is_empty() && tls.read_tls(&mut sealed)? > 0 {
        tls.process_new_packets().map_err(io::Error::other)?;
        let mut reader = tls.reader();
        while let Ok(plain @ [_, ..]) = reader.fill_buf() {
            let length = plain.len();
            input.extend_from_slice(plain);
            reader.consume(length);
        }
    }
    Ok(bytes)
}

/// `Read` would need the room zeroed first, which costs as much as the read.
fn receive<'a>(stream: &TcpStream, room: &'a mut [MaybeUninit<u8>]) -> io::Result<&'a [u8]> {
    // SAFETY: the pointer and the length describe `room`.
    let read = unsafe { libc::recv(stream.as_raw_fd(), room.as_mut_ptr().cast(), room.len(), 0) };
    let read = usize::try_from(read).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel has initialised that many bytes.
    Ok(unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), read) })
}
