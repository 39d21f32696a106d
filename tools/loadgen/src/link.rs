//! One non-blocking connection to a broker, which is opened again after it breaks.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use millrace_protocol::{
    Output, Request, ResponseHeader, SIZE_BYTES, encode_request, frame_size, split_frame,
};
use millrace_security::sasl::Login;
use mio::Interest;
use mio::event::Event;
use mio::net::TcpStream;

use crate::Error;
use crate::cluster::{Broker, BrokerIndex};
use crate::error::Failure;
use crate::login::{LoggingIn, Step};
use crate::network::{Network, Owner};
use crate::socket::{MAX_CALL_BYTES, Received, Socket};
use crate::versions::{CLIENT_ID, MAX_RESPONSE_BYTES, Versions};

/// After this much silence, other brokers are asked whether leadership has moved.
const SUSPICION: Duration = Duration::from_millis(250);
/// After this much, the connection is given up.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RECONNECT_BACK_OFF: Duration = Duration::from_millis(20);
const MIN_READ_BYTES: usize = 16 << 10;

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
    socket: Socket,
    /// `None` until the handshake is over.
    versions: Option<Versions>,
    output: Output,
    input: BytesMut,
    last_correlation_id: i32,
    /// The later of the last bytes received and the start of the wait for them.
    heard_at: Duration,
    login: Option<Login>,
    /// Its answers come after those of the requests that were sent before it began.
    logging_in: Option<Box<LoggingIn>>,
    log_in_at: Option<Duration>,
    /// The broker reads nothing until then.
    throttled_until: Option<Duration>,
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
        self.open
            .as_ref()
            .is_some_and(|open| open.is_established() && open.throttled_until.is_none())
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.open.as_ref().is_none_or(Open::is_flushed)
    }

    /// Takes a response's `throttle_time_ms`.
    pub(crate) fn throttle(&mut self, time_ms: i32, now: Duration) {
        if let (Ok(time_ms @ 1..), Some(open)) = (u64::try_from(time_ms), &mut self.open) {
            let until = now + Duration::from_millis(time_ms);
            open.throttled_until = open.throttled_until.max(Some(until));
        }
    }

    pub(crate) fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Connects if the link is down and `wanted`, ends a throttle, renews a login, and notices a
    /// silent broker.
    pub(crate) fn maintain(
        &mut self,
        network: &mut Network,
        wanted: bool,
        now: Duration,
    ) -> Result<(), Failure> {
        let Some(open) = &mut self.open else {
            return if wanted && now >= self.reconnect_at {
                self.connect(network, now)
            } else {
                Ok(())
            };
        };
        if let Some(until) = open.throttled_until {
            if now < until {
                return Ok(());
            }
            (open.throttled_until, open.heard_at) = (None, now);
        }
        if open.log_in_at.take_if(|due| *due <= now).is_some() {
            if self.unanswered.is_empty() {
                open.heard_at = now;
            }
            open.log_in()?;
        }
        if open.is_established() && self.unanswered.is_empty() && open.is_flushed() {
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
        let Broker { address, sockets, .. } = &network.cluster.brokers[self.broker];
        let security = &network.cluster.security;
        let choice = self.socket_choice.checked_rem(sockets.len());
        let choice = choice.ok_or_else(|| io::Error::other("the host name does not resolve"))?;
        let mut stream = TcpStream::connect(sockets[choice])?;
        stream.set_nodelay(true)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        network.registry.register(&mut stream, self.owner.token(self.broker), interest)?;
        let mut output = Output::new();
        Versions::ask(&mut output);
        self.open = Some(Open {
            socket: Socket::new(stream, security.tls_to(address)?),
            versions: None,
            output,
            input: BytesMut::new(),
            last_correlation_id: 0,
            heard_at: now,
            login: security.login.clone(),
            logging_in: None,
            log_in_at: None,
            throttled_until: None,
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
        let was_connected = self.open.as_ref().is_some_and(|open| open.versions.is_some());
        self.open = None;
        self.socket_choice += usize::from(!was_connected);
        self.reconnect_at = network.now() + RECONNECT_BACK_OFF;
        // A dead broker that leads nothing does the load no harm.
        if self.owner != Owner::Scout {
            network.broken_connections += u64::from(was_connected);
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
        Ok(open.socket.send(&mut open.output)?)
    }

    /// Reads what has arrived, for [`Self::poll_response`].
    pub(crate) fn handle_event(&mut self, event: &Event, now: Duration) -> Result<(), Failure> {
        let Some(open) = &mut self.open else { return Ok(()) };
        open.socket.writable |= event.is_writable();
        let ending = event.is_read_closed() || event.is_error();
        if (event.is_readable() || ending)
            && let Err(failure) = open.receive(ending, now)
        {
            // A broker that refuses a login says why, and then hangs up.
            if self.unanswered.is_empty() {
                open.continue_login()?;
            }
            return Err(failure);
        }
        if open.versions.is_none()
            && let Some(frame) = split_frame(&mut open.input, MAX_RESPONSE_BYTES)?
        {
            open.versions = Some(Versions::decode(frame)?);
            open.log_in()?;
        }
        if self.unanswered.is_empty() { open.continue_login() } else { Ok(()) }
    }

    pub(crate) fn poll_response<R: Request>(
        &mut self,
    ) -> Result<Option<(T, R::Response)>, Failure> {
        let Some(open) = &mut self.open else { return Ok(None) };
        let Some(versions) = &open.versions else { return Ok(None) };
        let Some(frame) = split_frame(&mut open.input, MAX_RESPONSE_BYTES)? else {
            return Ok(None);
        };
        let id = ResponseHeader::peek(&frame)?.correlation_id;
        let note = self.unanswered.pop_front();
        let expected = open.last_correlation_id.wrapping_sub(self.unanswered.len() as i32);
        let Some(note) = note.filter(|_| id == expected) else {
            return Err(Error::Malformed(format!("a {} response came out of turn", R::NAME)).into());
        };
        let response = versions.decode_response::<R>(frame)?;
        // The login's answer may have come in the same read, and then no other event will follow.
        if self.unanswered.is_empty() {
            open.continue_login()?;
        }
        Ok(Some((note, response)))
    }
}

impl Open {
    fn is_established(&self) -> bool {
        self.versions.is_some() && self.logging_in.is_none()
    }

    fn is_flushed(&self) -> bool {
        self.output.is_empty() && self.socket.is_flushed()
    }

    fn log_in(&mut self) -> Result<(), Failure> {
        let (Some(login), Some(versions)) = (&self.login, &self.versions) else { return Ok(()) };
        self.logging_in = Some(Box::new(LoggingIn::begin(login, versions, &mut self.output)?));
        Ok(self.socket.send(&mut self.output)?)
    }

    fn continue_login(&mut self) -> Result<(), Failure> {
        if let (Some(logging_in), Some(versions)) = (&mut self.logging_in, &self.versions)
            && let Some(frame) = split_frame(&mut self.input, MAX_RESPONSE_BYTES)?
        {
            if let Step::Done(renewal) =
                logging_in.handle_frame(frame, versions, &mut self.output)?
            {
                self.logging_in = None;
                self.log_in_at = renewal.map(|after| self.heard_at.saturating_add(after));
            }
            self.socket.send(&mut self.output)?;
        }
        Ok(())
    }

    fn receive(&mut self, ending: bool, now: Duration) -> Result<(), Failure> {
        loop {
            // Room for the whole of the first frame, so that a large one is not copied as it grows.
            let frame =
                self.input.first_chunk().map(|&prefix| frame_size(prefix, MAX_RESPONSE_BYTES));
            let missing = (SIZE_BYTES + frame.unwrap_or(Ok(0))?).saturating_sub(self.input.len());
            self.input.reserve(missing + MIN_READ_BYTES);
            let room = MAX_CALL_BYTES.min(self.input.capacity() - self.input.len());
            match self.socket.receive(&mut self.input, room) {
                Ok(Received::End) => {
                    return Err(Failure::Passing("the broker closed the connection".into()));
                }
                Ok(received) => {
                    self.heard_at = now;
                    if matches!(received, Received::All) && !ending {
                        return Ok(());
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}
