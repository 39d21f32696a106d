//! The task that moves a connection's bytes, and matches answers to requests.

use std::collections::VecDeque;
use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use millrace_protocol::{
    Output, Request, ResponseHeader, SIZE_BYTES, encode_request, frame_size, split_frame,
};
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use super::MAX_RESPONSE_BYTES;
use crate::config::LONGEST;
use crate::lock::Lock;
use crate::{ClientConfig, Error, ErrorKind, Result};

const READ_BYTES: usize = 16 << 10;
/// The first answer is a list of versions. Text from another kind of server reads as a larger size.
const MAX_GREETING_BYTES: usize = 1 << 20;
const WRITE_SLICES: usize = 256;

#[derive(Debug)]
struct Awaited {
    correlation_id: i32,
    /// How many bytes the connection has sent once this request is out.
    sent_at_bytes: u64,
    patience: Duration,
    answer: oneshot::Sender<Bytes>,
}

#[derive(Debug)]
struct State {
    output: Output,
    sent_bytes: u64,
    awaited: VecDeque<Awaited>,
    next_correlation_id: i32,
    /// Brokers answer in order, so only the oldest request is timed, and from the last sign of
    /// life. A large message on a slow link therefore does not time out.
    progress: Instant,
    failure: Option<Error>,
    pump: Option<Waker>,
}

/// What a connection's users share with its task.
#[derive(Debug)]
pub(super) struct Pipe {
    pub address: String,
    client_id: String,
    timeout: Duration,
    state: Lock<State>,
}

impl Pipe {
    pub(super) fn start(stream: TcpStream, address: &str, config: &ClientConfig) -> Arc<Self> {
        let pipe = Arc::new(Self {
            address: address.to_owned(),
            client_id: config.client_id.clone(),
            timeout: config.request_timeout,
            state: Lock::new(State {
                output: Output::new(),
                sent_bytes: 0,
                awaited: VecDeque::new(),
                next_correlation_id: 0,
                progress: Instant::now(),
                failure: None,
                pump: None,
            }),
        });
        let mut pump = Pump {
            pipe: pipe.clone(),
            stream,
            received: BytesMut::new(),
            limit_bytes: MAX_GREETING_BYTES,
            alarm: Box::pin(tokio::time::sleep(config.request_timeout)),
        };
        tokio::spawn(async move {
            let error = poll_fn(|context| match pump.turn(context) {
                Ok(()) => Poll::Pending,
                Err(error) => Poll::Ready(error),
            })
            .await;
            tracing::debug!(%error, "a connection ended");
            pump.pipe.close(error);
        });
        pipe
    }

    pub(super) fn push<R: Request>(
        &self,
        request: &R,
        version: i16,
        wait: Duration,
    ) -> Result<oneshot::Receiver<Bytes>> {
        let state = &mut *self.state.lock();
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        let correlation_id = state.next_correlation_id;
        state.next_correlation_id = correlation_id.checked_add(1).unwrap_or(0);
        encode_request(&mut state.output, version, correlation_id, Some(&self.client_id), request);
        if state.awaited.is_empty() {
            state.progress = Instant::now();
        }
        let (answer, receiver) = oneshot::channel();
        state.awaited.push_back(Awaited {
            correlation_id,
            sent_at_bytes: state.sent_bytes + state.output.len() as u64,
            patience: self.timeout + wait.min(LONGEST),
            answer,
        });
        state.pump.take().into_iter().for_each(Waker::wake);
        Ok(receiver)
    }

    /// Fails every awaited answer, and ends the task. The first cause is the one that is kept.
    pub(super) fn close(&self, error: Error) {
        let mut state = self.state.lock();
        state.failure.get_or_insert(error);
        state.awaited.clear();
        state.output = Output::new();
        state.pump.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.lock().failure.is_none()
    }

    pub(super) fn failure(&self) -> Error {
        self.state.lock().failure.clone().expect("answers are only abandoned by `close`")
    }

    pub(super) fn violation(&self, what: impl Display) -> Error {
        let message = format!("{} does not speak Kafka's protocol: {what}", self.address);
        Error::new(ErrorKind::Protocol, message)
    }

    fn broken(&self, cause: impl Display) -> Error {
        Error::new(ErrorKind::Network, format!("lost the connection to {}: {cause}", self.address))
    }
}

struct Pump {
    pipe: Arc<Pipe>,
    stream: TcpStream,
    received: BytesMut,
    limit_bytes: usize,
    alarm: Pin<Box<Sleep>>,
}

impl Pump {
    /// Does all that can be done without waiting.
    fn turn(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.read(context)?;
        let pipe = self.pipe.clone();
        let state = &mut *pipe.state.lock();
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        state.pump = Some(context.waker().clone());
        self.write(state, context).map_err(|error| pipe.broken(error))?;

        let Some(oldest) = state.awaited.front() else { return Ok(()) };
        let deadline = state.progress + oldest.patience;
        // The alarm is moved only when it must be, which is rarely on a busy connection.
        if deadline < self.alarm.deadline() {
            self.alarm.as_mut().reset(deadline);
        }
        while self.alarm.as_mut().poll(context).is_ready() {
            if deadline <= Instant::now() {
                let message = format!("{} did not answer in {:?}", pipe.address, oldest.patience);
                return Err(Error::new(ErrorKind::TimedOut, message));
            }
            self.alarm.as_mut().reset(deadline);
        }
        Ok(())
    }

    fn write(&mut self, state: &mut State, context: &mut Context<'_>) -> io::Result<()> {
        while !state.output.is_empty() {
            let mut slices = [IoSlice::new(&[]); WRITE_SLICES];
            let count = state.output.chunks_vectored(&mut slices);
            let writing = Pin::new(&mut self.stream).poll_write_vectored(context, &slices[..count]);
            let Poll::Ready(bytes) = writing? else { break };
            if state.awaited.front().is_some_and(|oldest| state.sent_bytes < oldest.sent_at_bytes) {
                state.progress = Instant::now();
            }
            state.output.advance(bytes);
            state.sent_bytes += bytes as u64;
        }
        Ok(())
    }

    fn read(&mut self, context: &mut Context<'_>) -> Result<()> {
        loop {
            self.make_room()?;
            let reading = pin!(self.stream.read_buf(&mut self.received)).poll(context);
            match reading.map_err(|error| self.pipe.broken(error))? {
                Poll::Pending => return Ok(()),
                Poll::Ready(0) => return Err(self.pipe.broken("the broker closed it")),
                Poll::Ready(_) => self.deliver()?,
            }
        }
    }

    /// A large frame gets a buffer of its own size, which its records then refer to.
    fn make_room(&mut self) -> Result<()> {
        let missing = match self.received.first_chunk() {
            Some(&prefix) => {
                let size = frame_size(prefix, self.limit_bytes);
                SIZE_BYTES + size.map_err(|error| self.pipe.violation(error))? - self.received.len()
            }
            None => 1,
        };
        if self.received.capacity() - self.received.len() < missing {
            let mut larger = BytesMut::with_capacity(READ_BYTES.max(self.received.len() + missing));
            larger.extend_from_slice(&self.received);
            self.received = larger;
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        let violation = |error| self.pipe.violation(error);
        let mut state = self.pipe.state.lock();
        state.progress = Instant::now();
        while let Some(frame) =
            split_frame(&mut self.received, self.limit_bytes).map_err(violation)?
        {
            self.limit_bytes = MAX_RESPONSE_BYTES;
            let id = ResponseHeader::peek(&frame).map_err(violation)?.correlation_id;
            let place = state.awaited.iter().position(|awaited| awaited.correlation_id == id);
            let Some(awaited) = place.and_then(|place| state.awaited.remove(place)) else {
                return Err(self.pipe.violation(format_args!("nothing asked for answer {id}")));
            };
            // The caller may have stopped waiting.
            let _ = awaited.answer.send(frame);
        }
        Ok(())
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.pipe.close(Error::new(ErrorKind::Closed, "the client's runtime has shut down"));
    }
}
