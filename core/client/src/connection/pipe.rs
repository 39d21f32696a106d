//! What a connection's users share with its task: requests to send, and answers that are awaited.

use std::collections::VecDeque;
use std::fmt::Display;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use millrace_protocol::{Output, Request, decode_response, encode_request};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::MAX_RESPONSE_BYTES;
use super::login::Session;
use crate::config::LONGEST;
use crate::lock::Lock;
use crate::{ClientConfig, Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Awaited {
    pub correlation_id: i32,
    /// How many bytes the connection has sent once this request is out.
    pub sent_at_bytes: u64,
    pub patience: Duration,
    pub answer: oneshot::Sender<Bytes>,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub output: Output,
    pub sent_bytes: u64,
    pub awaited: VecDeque<Awaited>,
}

#[derive(Debug)]
pub(super) struct State {
    pub live: Queue,
    /// A broker takes nothing else during a login, so new requests wait here for its end.
    pub held: Option<Queue>,
    /// The first request after this time starts a new login. An idle connection needs none.
    pub renewal: Option<(Instant, Session)>,
    next_correlation_id: i32,
    /// Brokers answer in order, so only the oldest request is timed, and from the last sign of
    /// life. A large message on a slow link therefore does not time out.
    pub progress: Instant,
    /// A broker that throttles reads nothing until then, so its silence does not count.
    pub throttled_until: Option<Instant>,
    pub failure: Option<Error>,
    pub pump: Option<Waker>,
}

#[derive(Debug)]
pub(super) struct Pipe {
    pub address: String,
    client_id: String,
    timeout: Duration,
    pub state: Lock<State>,
}

impl Pipe {
    pub(super) fn new(address: &str, config: &ClientConfig) -> Self {
        Self {
            address: address.to_owned(),
            client_id: config.client_id.clone(),
            timeout: config.request_timeout,
            state: Lock::new(State {
                live: Queue::default(),
                held: None,
                renewal: None,
                next_correlation_id: 0,
                progress: Instant::now(),
                throttled_until: None,
                failure: None,
                pump: None,
            }),
        }
    }

    pub(super) fn push<R: Request>(
        &self,
        request: &R,
        version: i16,
        wait: Duration,
    ) -> Result<oneshot::Receiver<Bytes>> {
        let state = &mut *self.state.lock();
        if state.renewal.as_ref().is_some_and(|(due, _)| *due <= Instant::now()) {
            state.held.get_or_insert_default();
        }
        self.enqueue(state, request, version, wait, true)
    }

    /// One step of a login, which passes the requests that are held.
    pub(super) async fn call_ahead<R: Request + Sync>(
        &self,
        request: &R,
        version: i16,
    ) -> Result<R::Response> {
        let answer =
            self.enqueue(&mut self.state.lock(), request, version, Duration::ZERO, false)?;
        self.receive::<R>(answer, version).await
    }

    fn enqueue<R: Request>(
        &self,
        state: &mut State,
        request: &R,
        version: i16,
        wait: Duration,
        may_hold: bool,
    ) -> Result<oneshot::Receiver<Bytes>> {
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        let correlation_id = state.next_correlation_id;
        state.next_correlation_id = correlation_id.checked_add(1).unwrap_or(0);
        if state.live.awaited.is_empty() {
            state.progress = Instant::now();
        }
        let queue = state.held.as_mut().filter(|_| may_hold).unwrap_or(&mut state.live);
        encode_request(&mut queue.output, version, correlation_id, Some(&self.client_id), request);
        let (answer, receiver) = oneshot::channel();
        queue.awaited.push_back(Awaited {
            correlation_id,
            sent_at_bytes: queue.sent_bytes + queue.output.len() as u64,
            patience: self.timeout + wait.min(LONGEST),
            answer,
        });
        state.pump.take().into_iter().for_each(Waker::wake);
        Ok(receiver)
    }

    pub(super) async fn receive<R: Request>(
        &self,
        answer: oneshot::Receiver<Bytes>,
        version: i16,
    ) -> Result<R::Response> {
        let frame = answer.await.map_err(|_| self.failure())?;
        let decoded = decode_response::<R>(frame, version, MAX_RESPONSE_BYTES);
        decoded.map(|response| response.body).map_err(|error| {
            let error = self.violation(format_args!("its {} answer: {error}", R::NAME));
            self.close(error.clone());
            error
        })
    }

    /// Ends a login.
    pub(super) fn resume(&self, renewal: Option<(Instant, Session)>) {
        let state = &mut *self.state.lock();
        state.renewal = renewal;
        let Some(held) = state.held.take() else { return };
        // Answers come in order, so the login's last one has left nothing in the live queue.
        if state.live.awaited.is_empty() {
            (state.live, state.progress) = (held, Instant::now());
        } else {
            state.failure.get_or_insert(self.violation("it answered a login out of turn"));
        }
        state.pump.take().into_iter().for_each(Waker::wake);
    }

    /// Fails every awaited answer, and ends the task. The first cause is the one that is kept.
    pub(super) fn close(&self, error: Error) {
        let mut state = self.state.lock();
        state.failure.get_or_insert(error);
        (state.live, state.held, state.renewal) = Default::default();
        state.pump.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.lock().failure.is_none()
    }

    fn failure(&self) -> Error {
        self.state.lock().failure.clone().expect("answers are only abandoned after a failure")
    }

    pub(super) fn violation(&self, what: impl Display) -> Error {
        let message = format!("{} does not speak Kafka's protocol: {what}", self.address);
        Error::new(ErrorKind::Protocol, message)
    }

    pub(super) fn broken(&self, cause: impl Display) -> Error {
        Error::new(ErrorKind::Network, format!("lost the connection to {}: {cause}", self.address))
    }
}
