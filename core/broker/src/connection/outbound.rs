//! Sending responses in the order of their requests.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use millrace_protocol::Output;

use super::pace::Pace;
use super::{Close, Socket};
use crate::executor::{Permit, Pool};
use crate::limits::SMALL_RESPONSE_BYTES;

/// A request that has been dispatched. It is polled only once all before it have been answered.
pub(crate) trait Respond {
    /// Appends the response, if it has one, and gives the memory to hold until it is sent.
    fn poll_respond(
        &mut self,
        output: &mut Output,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Permit>, Close>>;

    /// Whether it holds more than a connection's allowance.
    fn holds_memory(&self) -> bool;

    /// Whether it holds memory that [`Permit::is_overdue`].
    fn is_overdue(&self, wasted: Duration, now: Instant) -> bool;
}

/// A connection that has had more than this to send at once frees the buffer afterwards.
const KEPT_BYTES: usize = 1 << 10;

pub(crate) type Pending = Box<dyn Respond>;

#[derive(Default)]
pub(super) struct Outbound {
    output: Output,
    memory: Vec<Permit>,
    /// Bytes of responses that came with no memory, and have none yet.
    unreserved_bytes: usize,
    /// Set while the client has yet to take something.
    pace: Option<Pace>,
    /// Responses are discarded from here on.
    is_abandoned: bool,
}

impl Outbound {
    /// Whether the client has yet to take something, be it only ciphertext.
    pub(super) fn is_blocked(&self) -> bool {
        self.pace.is_some() || !self.output.is_empty()
    }

    pub(super) fn abandon(&mut self) {
        *self = Self { is_abandoned: true, ..Self::default() };
    }

    /// How far the client is behind in taking its responses.
    pub(super) fn lag(&mut self, socket: &Socket, now: Instant) -> Option<Duration> {
        Some(self.pace.as_mut()?.lag(socket.tcp.sent_bytes(), now))
    }

    pub(super) fn is_overdue(&self, wasted: Duration, now: Instant) -> bool {
        self.memory.iter().any(|permit| permit.is_overdue(wasted, now))
    }

    /// Accounts for responses that have to be kept, since the socket is full.
    fn keep(&mut self, socket: &Socket, responses: &Pool) -> Result<(), Close> {
        let begin = || Pace::new(self.output.len(), socket.tcp.sent_bytes(), Instant::now());
        self.pace.get_or_insert_with(begin);
        if self.unreserved_bytes > KEPT_BYTES {
            // The buffer grows by doubling.
            let bytes = 2 * self.unreserved_bytes;
            let memory = responses.main.try_charge(bytes);
            let memory = memory.or_else(|| responses.small.try_charge(bytes));
            self.memory.push(memory.ok_or(Close::Unread)?);
            self.unreserved_bytes = 0;
        }
        Ok(())
    }

    /// Tells whether all has been sent.
    fn send(
        &mut self,
        socket: &Socket,
        responses: &Pool,
        context: &mut Context<'_>,
    ) -> Result<bool, Close> {
        match socket.poll_send(&mut self.output, context) {
            Poll::Pending => self.keep(socket, responses).map(|()| false),
            Poll::Ready(sent) => sent.map(|()| true).map_err(Close::from),
        }
    }

    /// Sends what is ready, many small responses at a time. It can be called again after an error.
    pub(super) fn poll(
        &mut self,
        pending: &RefCell<VecDeque<Pending>>,
        socket: &Socket,
        responses: &Pool,
        context: &mut Context<'_>,
    ) -> Result<(), Close> {
        let mut pending = pending.borrow_mut();
        loop {
            let mut is_waiting = false;
            while !is_waiting && self.output.len() < SMALL_RESPONSE_BYTES {
                let before = self.output.len();
                match pending.front_mut().map(|first| first.poll_respond(&mut self.output, context))
                {
                    Some(Poll::Ready(result)) => {
                        pending.pop_front();
                        match result? {
                            Some(memory) => self.memory.push(memory),
                            None => self.unreserved_bytes += self.output.len() - before,
                        }
                    }
                    Some(Poll::Pending) | None => is_waiting = true,
                }
            }
            if self.is_abandoned {
                self.abandon();
                match is_waiting {
                    true => return Ok(()),
                    false => continue,
                }
            }
            let mut sent = self.send(socket, responses, context);
            if matches!(sent, Err(Close::Unread)) {
                // The socket may only have given way to others, and not be full.
                socket.tcp.try_again();
                sent = self.send(socket, responses, context);
            }
            if !sent.inspect_err(|_| self.abandon())? {
                return Ok(());
            }
            // An idle connection keeps nothing of a large response.
            if !self.memory.is_empty() || self.unreserved_bytes > KEPT_BYTES {
                (self.output, self.memory) = Default::default();
            }
            (self.unreserved_bytes, self.pace) = (0, None);
            if is_waiting {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::task::Waker;

    use super::*;
    use crate::executor::Poller;

    /// A response of this many bytes, which comes with no memory.
    struct Unreserved(usize);

    impl Respond for Unreserved {
        fn poll_respond(
            &mut self,
            output: &mut Output,
            _: &mut Context<'_>,
        ) -> Poll<Result<Option<Permit>, Close>> {
            output.push_frame(&vec![0; self.0]);
            Poll::Ready(Ok(None))
        }

        fn holds_memory(&self) -> bool {
            false
        }

        fn is_overdue(&self, _: Duration, _: Instant) -> bool {
            false
        }
    }

    /// Answers a client that reads nothing, with no memory to spare, just after a slow send.
    fn answer(bytes: usize) -> (Result<(), Close>, u64) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (stream, _) = listener.accept().unwrap();
        glommio::LocalExecutor::default().run(async {
            let socket = Socket::new(&Poller::start().unwrap(), stream, None).unwrap();
            socket.tcp.give_way();
            let pending = RefCell::new(VecDeque::from([Box::new(Unreserved(bytes)) as Pending]));
            let mut context = Context::from_waker(Waker::noop());
            let result =
                Outbound::default().poll(&pending, &socket, &Pool::new(0, 0), &mut context);
            (result, socket.tcp.sent_bytes())
        })
    }

    #[test]
    fn without_memory_a_response_that_fits_is_sent_even_after_giving_way() {
        let (result, sent) = answer(4 * KEPT_BYTES);
        assert!(result.is_ok() && sent >= 4 * KEPT_BYTES as u64, "{result:?} after {sent} bytes");
        assert!(matches!(answer(16 << 20).0, Err(Close::Unread)));
    }
}
