//! Sending responses in the order of their requests.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::task::{Context, Poll};

use millrace_protocol::Output;

use super::{Close, Socket};
use crate::executor::Permit;
use crate::limits::SMALL_RESPONSE_BYTES;

/// A request that has been dispatched. It is polled only once all before it have been answered.
pub(crate) trait Respond {
    /// Appends the response, if it has one, and gives the memory to hold until it is sent.
    fn poll_respond(
        &mut self,
        output: &mut Output,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Permit>, Close>>;
}

pub(crate) type Pending = Box<dyn Respond>;

#[derive(Default)]
pub(super) struct Outbound {
    output: Output,
    memory: Vec<Permit>,
    /// Responses are discarded from here on.
    is_abandoned: bool,
}

impl Outbound {
    /// Whether the client has yet to take something.
    pub(super) fn is_blocked(&self) -> bool {
        !self.output.is_empty()
    }

    pub(super) fn abandon(&mut self) {
        *self = Self { is_abandoned: true, ..Self::default() };
    }

    /// Sends what is ready, many small responses at a time. It can be called again after an error.
    pub(super) fn poll(
        &mut self,
        pending: &RefCell<VecDeque<Pending>>,
        socket: &Socket,
        context: &mut Context<'_>,
    ) -> Result<(), Close> {
        let mut pending = pending.borrow_mut();
        loop {
            let mut is_waiting = false;
            while !is_waiting && self.output.len() < SMALL_RESPONSE_BYTES {
                match pending.front_mut().map(|first| first.poll_respond(&mut self.output, context))
                {
                    Some(Poll::Ready(result)) => {
                        pending.pop_front();
                        self.memory.extend(result?);
                    }
                    Some(Poll::Pending) | None => is_waiting = true,
                }
            }
            if self.is_abandoned {
                self.abandon();
            }
            match socket.poll_send(&mut self.output, context) {
                Poll::Pending => return Ok(()),
                Poll::Ready(Ok(())) if self.memory.is_empty() => {}
                // An idle connection keeps nothing of a large response.
                Poll::Ready(Ok(())) => (self.output, self.memory) = Default::default(),
                Poll::Ready(Err(error)) => {
                    self.abandon();
                    return Err(error.into());
                }
            }
            if is_waiting {
                return Ok(());
            }
        }
    }
}
