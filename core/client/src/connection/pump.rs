//! The task that moves a connection's bytes, and matches answers to requests.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use millrace_protocol::{ResponseHeader, SIZE_BYTES, frame_size, split_frame};
use millrace_security::tls::is_alert;
use tokio::time::{Instant, Sleep};

use super::MAX_RESPONSE_BYTES;
use super::pipe::{Pipe, State};
use super::stream::{Stream, tls_failure};
use crate::{ClientConfig, Error, ErrorKind, Result};

const READ_BYTES: usize = 16 << 10;
/// The first answer is a list of versions. Text from another kind of server reads as a larger size.
const MAX_GREETING_BYTES: usize = 1 << 20;
const WRITE_SLICES: usize = 256;

pub(super) fn start(stream: Stream, address: &str, config: &ClientConfig) -> Arc<Pipe> {
    let pipe = Arc::new(Pipe::new(address, config));
    let mut pump = Pump {
        pipe: pipe.clone(),
        stream,
        received: BytesMut::new(),
        is_greeted: false,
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

struct Pump {
    pipe: Arc<Pipe>,
    stream: Stream,
    received: BytesMut,
    /// The broker has answered once.
    is_greeted: bool,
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
        if state.held.is_some()
            && let Some((_, session)) = state.renewal.take()
        {
            tokio::spawn(session.renew(pipe.clone()));
        }
        // A broker that refuses the client's certificate says why and hangs up. Reading finds both.
        if let Err(error) = self.write(state, context)
            && self.is_greeted
        {
            return Err(pipe.broken(error));
        }

        let Some(oldest) = state.live.awaited.front() else { return Ok(()) };
        let since = state.throttled_until.map_or(state.progress, |end| end.max(state.progress));
        let deadline = since + oldest.patience;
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
        let State { live, progress, .. } = state;
        while !live.output.is_empty() {
            let mut slices = [IoSlice::new(&[]); WRITE_SLICES];
            let count = live.output.chunks_vectored(&mut slices);
            let Poll::Ready(bytes) = self.stream.poll_write(context, &slices[..count])? else {
                return Ok(());
            };
            if live.awaited.front().is_some_and(|oldest| live.sent_bytes < oldest.sent_at_bytes) {
                *progress = Instant::now();
            }
            live.output.advance(bytes);
            live.sent_bytes += bytes as u64;
        }
        let _ = self.stream.poll_flush(context)?;
        Ok(())
    }

    fn read(&mut self, context: &mut Context<'_>) -> Result<()> {
        loop {
            self.make_room()?;
            match self.stream.poll_read(context, &mut self.received) {
                Poll::Pending => return Ok(()),
                Poll::Ready(Ok(0)) => return Err(self.pipe.broken("the broker closed it")),
                Poll::Ready(Ok(_)) => self.deliver()?,
                // In TLS 1.3 the verdict on a client's certificate comes after its handshake.
                Poll::Ready(Err(error)) => {
                    let refusal = tls_failure(&self.pipe.address, &error);
                    let refusal = refusal.filter(|_| !self.is_greeted);
                    return Err(refusal.unwrap_or_else(|| self.pipe.broken(error)));
                }
            }
        }
    }

    fn limit_bytes(&self) -> usize {
        if self.is_greeted { MAX_RESPONSE_BYTES } else { MAX_GREETING_BYTES }
    }

    /// A large frame gets a buffer of its own size, which its records then refer to.
    fn make_room(&mut self) -> Result<()> {
        let missing = match self.received.first_chunk() {
            Some(&prefix) => {
                let size = frame_size(prefix, self.limit_bytes());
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
        if !self.is_greeted && is_alert(&self.received) {
            let message = format!("{} requires TLS", self.pipe.address);
            return Err(Error::new(ErrorKind::Tls, message));
        }
        let violation = |error| self.pipe.violation(error);
        let mut state = self.pipe.state.lock();
        state.progress = Instant::now();
        let awaited = &mut state.live.awaited;
        loop {
            let limit_bytes = self.limit_bytes();
            let frame = split_frame(&mut self.received, limit_bytes).map_err(violation)?;
            let Some(frame) = frame else { return Ok(()) };
            self.is_greeted = true;
            let id = ResponseHeader::peek(&frame).map_err(violation)?.correlation_id;
            let place = awaited.iter().position(|awaited| awaited.correlation_id == id);
            let Some(awaited) = place.and_then(|place| awaited.remove(place)) else {
                return Err(self.pipe.violation(format_args!("nothing asked for answer {id}")));
            };
            // The caller may have stopped waiting.
            let _ = awaited.answer.send(frame);
        }
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.pipe.close(Error::new(ErrorKind::Closed, "the client's runtime has shut down"));
    }
}
