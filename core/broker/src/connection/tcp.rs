//! A non-blocking TCP socket that waits through the core's reactor. It knows nothing of TLS.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use glommio::io::{PollState, PollableFd};
use millrace_protocol::with_slices;
use socket2::TcpKeepalive;

use crate::executor::{Poller, Timer, Watch};
use crate::limits::{SLOW_CALL, TRANSFER_STEP_BYTES};

/// A silent peer is probed after this long, so that a vanished one is noticed.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long a closing connection discards what its client is still sending.
const LINGER: Duration = Duration::from_secs(1);

/// One direction of a socket.
#[derive(Debug, Default)]
struct Readiness {
    /// The last call found the socket empty or full, so the next would only waste a system call.
    must_wait: bool,
    moved_bytes: u64,
    /// What `moved_bytes` was at the last wait.
    waited_at: u64,
}

impl Readiness {
    /// glommio looks for I/O only once no task is ready, or when it preempts them all. So a long
    /// transfer waits after each step, whether or not it has to.
    fn note(&mut self, moved: usize, offered: usize, time: Duration) {
        self.moved_bytes += moved as u64;
        self.must_wait = moved < offered
            || time >= SLOW_CALL
            || self.moved_bytes - self.waited_at >= TRANSFER_STEP_BYTES as u64;
        if self.must_wait {
            self.waited_at = self.moved_bytes;
        }
    }
}

#[derive(Debug)]
pub(super) struct Tcp {
    reading: RefCell<Readiness>,
    writing: RefCell<Readiness>,
    arrivals: Watch,
    // It comes before the descriptor, so that it is cancelled before that closes.
    room: RefCell<PollState>,
    fd: PollableFd<Rc<socket2::Socket>>,
    last_active: Cell<Instant>,
}

impl Tcp {
    pub(super) fn new(poller: &Poller, stream: TcpStream) -> io::Result<Self> {
        let socket = Rc::new(socket2::Socket::from(stream));
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        let (reading, writing, room) = Default::default();
        Ok(Self {
            reading,
            writing,
            arrivals: poller.watch(socket.clone()),
            room,
            fd: PollableFd::new(socket)?,
            last_active: Cell::new(Instant::now()),
        })
    }

    /// When the client last had reason to act.
    pub(super) fn last_active(&self) -> Instant {
        self.last_active.get()
    }

    pub(super) fn touch(&self) {
        self.last_active.set(Instant::now());
    }

    pub(super) fn received_bytes(&self) -> u64 {
        self.reading.borrow().moved_bytes
    }

    pub(super) fn sent_bytes(&self) -> u64 {
        self.writing.borrow().moved_bytes
    }

    /// Makes the next receive and send ask the kernel. It reports room only once there is a lot, and
    /// a busy core hears of it late: neither must be held against the client.
    pub(super) fn try_again(&self) {
        self.reading.borrow_mut().must_wait = false;
        self.writing.borrow_mut().must_wait = false;
    }

    /// As if the last send had been slow.
    #[cfg(test)]
    pub(super) fn give_way(&self) {
        self.writing.borrow_mut().note(0, 0, SLOW_CALL);
    }

    /// Waits until the kernel holds `bytes` for us, or all that it will hold, or the stream ends.
    pub(super) async fn until_arrived(&self, bytes: usize) -> io::Result<()> {
        let has_arrived = || rustix::io::ioctl_fionread(self.fd.get_ref());
        if has_arrived()? < bytes as u64 {
            self.set_low_watermark(bytes)?;
            // A poll of its own, since an earlier one may yet report a single byte.
            let mut poll = PollState::default();
            std::future::poll_fn(|context| self.fd.poll_readable(context, &mut poll)).await?;
            self.set_low_watermark(1)?;
            self.reading.borrow_mut().must_wait = false;
        }
        Ok(())
    }

    fn set_low_watermark(&self, bytes: usize) -> io::Result<()> {
        let value = libc::c_int::try_from(bytes).unwrap_or(libc::c_int::MAX);
        let (fd, size) = (self.fd.get_ref().as_raw_fd(), size_of_val(&value) as libc::socklen_t);
        // SAFETY: the pointer and the size are those of `value`, which outlives the call.
        let result = unsafe {
            libc::setsockopt(
                fd,
                libc::SOL_SOCKET,
                libc::SO_RCVLOWAT,
                (&raw const value).cast(),
                size,
            )
        };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Ready when [`Tcp::try_receive`] is worth calling.
    pub(super) fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut reading = self.reading.borrow_mut();
        if reading.must_wait {
            ready!(self.arrivals.poll_readable(context))?;
            reading.must_wait = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Adds up to `limit` bytes to `buffer`, within its capacity. The end of the stream is an error.
    pub(super) fn try_receive(&self, buffer: &mut BytesMut, limit: usize) -> io::Result<()> {
        let began = Instant::now();
        let received = match self.fd.get_ref().recv(&mut buffer.spare_capacity_mut()[..limit]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(received) => received,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) => return Err(error),
        };
        // SAFETY: the kernel has initialised that many bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + received) };
        let now = Instant::now();
        self.reading.borrow_mut().note(received, limit, now - began);
        if received > 0 {
            self.last_active.set(now);
        }
        Ok(())
    }

    /// Sends all of `output`, straight from where its pieces lie.
    pub(super) fn poll_send(
        &self,
        output: &mut impl Buf,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while output.has_remaining() {
            ready!(self.poll_writable(context))?;
            output.advance(with_slices(output, TRANSFER_STEP_BYTES, |step| self.try_send(step))?);
        }
        Poll::Ready(Ok(()))
    }

    /// Ready when [`Tcp::try_send`] is worth calling.
    pub(super) fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.writing.borrow().must_wait {
            ready!(self.fd.poll_writable(context, &mut self.room.borrow_mut()))?;
        }
        Poll::Ready(Ok(()))
    }

    /// How much the kernel took, which may be nothing.
    pub(super) fn try_send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.touch();
        let result = match slices {
            [only] => self.fd.get_ref().send_with_flags(only, libc::MSG_NOSIGNAL),
            _ => self.fd.get_ref().send_vectored_with_flags(slices, libc::MSG_NOSIGNAL),
        };
        let sent = match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result?,
        };
        let offered = slices.iter().map(|slice| slice.len()).sum();
        self.writing.borrow_mut().note(sent, offered, self.last_active().elapsed());
        Ok(sent)
    }

    /// A second handle to the connection, for another thread to go on with.
    pub(super) fn duplicate(&self) -> io::Result<TcpStream> {
        Ok(self.fd.get_ref().try_clone()?.into())
    }

    /// The connection's first bytes, which stay unread. Ready once anything has come, with zeros
    /// for what has not, or with `None` if nothing ever will.
    pub(super) fn poll_opening(&self, context: &mut Context<'_>) -> Poll<Option<[u8; 4]>> {
        loop {
            if ready!(self.poll_readable(context)).is_err() {
                return Poll::Ready(None);
            }
            let mut first = [MaybeUninit::new(0); 4];
            match self.fd.get_ref().peek(&mut first) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.reading.borrow_mut().must_wait = true
                }
                Ok(0) | Err(_) => return Poll::Ready(None),
                // SAFETY: the array was initialised when it was made.
                Ok(_) => return Poll::Ready(Some(first.map(|it| unsafe { it.assume_init() }))),
            }
        }
    }

    /// Closing with unread data resets the connection, which could destroy answers still on their
    /// way. So a client that is still sending, or `may_send`, gets a moment to see the end of the stream.
    pub(super) async fn close(&self, timer: &mut Timer, may_send: bool) {
        let _ = self.fd.get_ref().shutdown(Shutdown::Write);
        let mut discarded = BytesMut::with_capacity(16 << 10);
        let capacity = discarded.capacity();
        if self.try_receive(&mut discarded, capacity).is_err() || discarded.is_empty() && !may_send
        {
            return;
        }
        drop(discarded);
        let deadline = Instant::now() + LINGER;
        let _ = std::future::poll_fn(|context| {
            if timer.poll_until(deadline, context).is_ready() {
                return Poll::Ready(io::Result::Ok(()));
            }
            ready!(self.poll_readable(context))?;
            self.try_receive(&mut BytesMut::with_capacity(capacity), capacity)?;
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_gives_way_after_a_step_a_slow_call_or_a_short_one() {
        let (mut readiness, whole) = (Readiness::default(), TRANSFER_STEP_BYTES / 4);
        let (quick, slow, short) =
            ((whole, SLOW_CALL / 2), (whole, SLOW_CALL), (1, Duration::ZERO));
        let calls = [quick, quick, quick, quick, quick, slow, quick, short, quick];
        let waits = calls.map(|(moved, time)| {
            readiness.note(moved, whole, time);
            u8::from(readiness.must_wait)
        });
        assert_eq!(waits, [0, 0, 0, 1, 0, 1, 0, 1, 0]);
    }
}
