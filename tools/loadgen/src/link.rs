//! One non-blocking connection to a broker, which is opened again after it breaks.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use millrace_protocol::{
    Output, Request, ResponseHeader, SIZE_BYTES, encode_request, frame_size, split_frame,
};
use mio::Interest;
use mio::event::Event;
use mio::net::TcpStream;

use crate::Error;
use crate::cluster::BrokerIndex;
use crate::error::Failure;
use crate::network::{Network, Owner};
use crate::versions::{CLIENT_ID, MAX_RESPONSE_BYTES, Versions};

/// After this much silence, other brokers are asked whether leadership has moved.
const SUSPICION: Duration = Duration::from_millis(250);
/// After this much, the connection is given up.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RECONNECT_BACK_OFF: Duration = Duration::from_millis(20);
const MIN_READ_BYTES: usize = 16 << 10;
/// A kernel may not interrupt a read, and another load may be waiting for this CPU.
const MAX_READ_BYTES: usize = 512 << 10;
const SLICES_PER_WRITE: usize = 256;

/// A connection that remembers a `T` for each unanswered request.
#[derive(Debug)]
pub(crate) struct Link<T> {
    owner: Owner,
    broker: BrokerIndex,
    open: Option<Open>,
    unanswered: VecDeque<T>,
    /// Which of the host's addresses to try. It moves on when one fails.
    socket_choice: usize,
    reconnect_at: Duration,
}

#[derive(Debug)]
struct Open {
    stream: TcpStream,
    /// `None` until the handshake is over.
    versions: Option<Versions>,
    output: Output,
    input: BytesMut,
    /// False from a full socket until the poller says otherwise.
    writable: bool,
    last_correlation_id: i32,
    /// The later of the last bytes received and the start of the wait for them.
    heard_at: Duration,
}

impl<T> Link<T> {
    pub(crate) fn new(owner: Owner, broker: BrokerIndex) -> Self {
        Self {
            owner,
            broker,
            open: None,
            unanswered: VecDeque::new(),
            socket_choice: 0,
            reconnect_at: Duration::ZERO,
        }
    }

    /// Whether requests may be sent.
    pub(crate) fn is_ready(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.versions.is_some())
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.open.as_ref().is_none_or(|open| open.output.is_empty())
    }

    pub(crate) fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Connects if the link is down and `wanted`, and notices a silent broker.
    pub(crate) fn maintain(
        &mut self,
        network: &mut Network,
        wanted: bool,
        now: Duration,
    ) -> Result<(), Failure> {
        let Some(open) = &self.open else {
            return if wanted && now >= self.reconnect_at {
                self.connect(network, now)
            } else {
                Ok(())
            };
        };
        if open.versions.is_some() && self.unanswered.is_empty() && open.output.is_empty() {
            return Ok(());
        }
        let silence = now.saturating_sub(open.heard_at);
        if silence > REQUEST_TIMEOUT {
            return Err(Failure::Passing(format!("no answer for {REQUEST_TIMEOUT:?}")));
        }
        network.wants_metadata |=
            wanted && silence > SUSPICION && network.cluster.has_several_brokers();
        Ok(())
    }

    fn connect(&mut self, network: &Network, now: Duration) -> Result<(), Failure> {
        let sockets = &network.cluster.brokers[self.broker].sockets;
        let choice = self.socket_choice.checked_rem(sockets.len());
        let choice = choice.ok_or_else(|| io::Error::other("the host name does not resolve"))?;
        let mut stream = TcpStream::connect(sockets[choice])?;
        stream.set_nodelay(true)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        network.registry.register(&mut stream, self.owner.token(self.broker), interest)?;
        let mut output = Output::new();
        Versions::ask(&mut output);
        self.open = Some(Open {
            stream,
            versions: None,
            output,
            input: BytesMut::new(),
            writable: false,
            last_correlation_id: 0,
            heard_at: now,
        });
        Ok(())
    }

    /// Closes the link after a passing failure, and returns what will now never be answered.
    pub(crate) fn fail(
        &mut self,
        network: &mut Network,
        failure: Failure,
    ) -> Result<VecDeque<T>, Error> {
        let cause = failure.survive()?;
        let was_ready = self.is_ready();
        self.open = None;
        self.socket_choice += usize::from(!was_ready);
        self.reconnect_at = network.now() + RECONNECT_BACK_OFF;
        // A dead broker that leads nothing does the load no harm.
        if self.owner != Owner::Scout {
            network.broken_connections += u64::from(was_ready);
            let address = &network.cluster.brokers[self.broker].address;
            network.note_trouble(format!("{address}: {cause}"));
        }
        Ok(std::mem::take(&mut self.unanswered))
    }

    /// Queues a request on a ready link. With no `note`, no response is expected.
    pub(crate) fn send<R: Request>(
        &mut self,
        request: &R,
        note: Option<T>,
        now: Duration,
    ) -> Result<(), Error> {
        let Some(Open { versions: Some(versions), output, last_correlation_id, heard_at, .. }) =
            &mut self.open
        else {
            unreachable!("requests are sent only on ready links");
        };
        if self.unanswered.is_empty() {
            *heard_at = now;
        }
        *last_correlation_id = last_correlation_id.wrapping_add(note.is_some().into());
        encode_request(output, versions.of::<R>()?, *last_correlation_id, CLIENT_ID, request);
        self.unanswered.extend(note);
        Ok(())
    }

    /// Writes as much of what is queued as the socket takes.
    pub(crate) fn flush(&mut self) -> Result<(), Failure> {
        let Some(open) = &mut self.open else { return Ok(()) };
        while open.writable && !open.output.is_empty() {
            let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
            let count = open.output.chunks_vectored(&mut slices);
            match open.stream.write_vectored(&slices[..count]) {
                Ok(written) => open.output.advance(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => open.writable = false,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Reads what has arrived, for [`Self::poll_response`].
    pub(crate) fn handle_event(&mut self, event: &Event, now: Duration) -> Result<(), Failure> {
        let Some(open) = &mut self.open else { return Ok(()) };
        open.writable |= event.is_writable();
        let ending = event.is_read_closed() || event.is_error();
        if event.is_readable() || ending {
            open.receive(ending, now)?;
        }
        if open.versions.is_none()
            && let Some(frame) = split_frame(&mut open.input, MAX_RESPONSE_BYTES)?
        {
            open.versions = Some(Versions::decode(frame)?);
        }
        Ok(())
    }

    pub(crate) fn poll_response<R: Request>(
        &mut self,
    ) -> Result<Option<(T, R::Response)>, Failure> {
        let Some(Open { versions: Some(versions), input, last_correlation_id, .. }) =
            &mut self.open
        else {
            return Ok(None);
        };
        let Some(frame) = split_frame(input, MAX_RESPONSE_BYTES)? else { return Ok(None) };
        let note = self.unanswered.pop_front();
        let expected = last_correlation_id.wrapping_sub(self.unanswered.len() as i32);
        match note {
            Some(note) if ResponseHeader::peek(&frame)?.correlation_id == expected => {
                Ok(Some((note, versions.decode_response::<R>(frame)?)))
            }
            _ => Err(Error::Malformed(format!("a {} response came out of turn", R::NAME)).into()),
        }
    }
}

impl Open {
    fn receive(&mut self, ending: bool, now: Duration) -> Result<(), Failure> {
        loop {
            // Room for the whole of the first frame, so that a large one is not copied as it grows.
            let frame =
                self.input.first_chunk().map(|&prefix| frame_size(prefix, MAX_RESPONSE_BYTES));
            let missing = (SIZE_BYTES + frame.unwrap_or(Ok(0))?).saturating_sub(self.input.len());
            self.input.reserve(missing + MIN_READ_BYTES);
            let room = MAX_READ_BYTES.min(self.input.capacity() - self.input.len());
            match read_into_spare(&self.stream, &mut self.input, room) {
                Ok(0) => return Err(Failure::Passing("the broker closed the connection".into())),
                Ok(read) => {
                    self.heard_at = now;
                    // A short read has emptied the socket, and new bytes bring a new event.
                    if read < room && !ending {
                        return Ok(());
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// `Read` would need the room zeroed first, which costs as much as the read.
fn read_into_spare(stream: &TcpStream, buffer: &mut BytesMut, room: usize) -> io::Result<usize> {
    let spare = &mut buffer.spare_capacity_mut()[..room];
    // SAFETY: the pointer and the length describe memory that `buffer` owns.
    let read = unsafe { libc::recv(stream.as_raw_fd(), spare.as_mut_ptr().cast(), spare.len(), 0) };
    let read = usize::try_from(read).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel has initialised that many bytes.
    unsafe { buffer.set_len(buffer.len() + read) };
    Ok(read)
}
