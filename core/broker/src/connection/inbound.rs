//! Cutting a connection's bytes into frames, with memory reserved before each is read.

use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use millrace_protocol::{SIZE_BYTES, frame_size};

use super::pace::Pace;
use super::{Close, Gate, LoginError, Pipeline, Socket};
use crate::executor::{Core, Permit};
use crate::limits::{LOGIN_FRAME_BYTES, READ_AHEAD_BYTES};

/// The core's receive buffer holds a few reads, so that it is seldom replaced while they are in use.
const RECEIVE_BUFFER_BYTES: usize = 2 * READ_AHEAD_BYTES;

/// A request, without its size.
#[derive(Debug)]
pub(crate) struct Frame {
    pub bytes: Bytes,
    /// The size of the allocation that `bytes` lies in.
    pub buffer_bytes: usize,
    pub memory: Rc<Permit>,
}

pub(super) struct Inbound<'a> {
    core: &'a Core,
    gate: &'a Gate,
    socket: &'a Socket,
    pipeline: &'a Pipeline,
    /// Received, and not yet part of a frame.
    ahead: Bytes,
    ahead_memory: Option<Rc<Permit>>,
}

impl<'a> Inbound<'a> {
    pub(super) fn new(gate: &'a Gate, socket: &'a Socket, pipeline: &'a Pipeline) -> Self {
        Self { core: &gate.core, gate, socket, pipeline, ahead: Bytes::new(), ahead_memory: None }
    }

    /// Before a wait: a few unread bytes must not keep the core's whole receive buffer alive.
    pub(super) fn release_buffer(&mut self) {
        self.ahead = Bytes::copy_from_slice(&self.ahead);
    }

    pub(super) async fn next(&mut self) -> Result<Frame, Close> {
        self.receive().await.map_err(|close| match close {
            Close::Io(error) if error.kind() == ErrorKind::UnexpectedEof => Close::Left,
            other => other,
        })
    }

    async fn receive(&mut self) -> Result<Frame, Close> {
        if self.gate.is_logging_in() {
            return self.receive_small().await;
        }
        self.serve_pause().await;
        if self.ahead.is_empty() {
            self.read_ahead().await?;
            // A fetch is charged when it is answered, which may have been meanwhile.
            self.serve_pause().await;
        }
        if self.ahead.len() < SIZE_BYTES {
            self.ahead = self.complete(SIZE_BYTES).await?;
        }
        let limit = self.core.shared.shares.frame_bytes();
        let size = frame_size(self.ahead.get_i32().to_be_bytes(), limit)?;

        let frame = match &self.ahead_memory {
            Some(memory) if size <= self.ahead.len() => {
                let (bytes, memory) = (self.ahead.split_to(size), memory.clone());
                Frame { bytes, buffer_bytes: RECEIVE_BUFFER_BYTES, memory }
            }
            _ => {
                let memory = Rc::new(self.reserve(size).await?);
                let pace = Pace::new(size, self.socket.tcp.received_bytes(), Instant::now());
                self.pipeline.arrival.replace(Some((pace, memory.clone())));
                let bytes = self.complete(size).await;
                self.pipeline.arrival.take();
                Frame { bytes: bytes?, buffer_bytes: size, memory }
            }
        };
        if self.ahead.is_empty() {
            (self.ahead, self.ahead_memory) = (Bytes::new(), None);
        }
        Ok(frame)
    }

    /// A frame of a login. It is read by its exact size, and takes nothing from the budget.
    async fn receive_small(&mut self) -> Result<Frame, Close> {
        self.pipeline.is_listening.set(false);
        let size = self.take(SIZE_BYTES).await?.get_i32().to_be_bytes();
        let size = frame_size(size, LOGIN_FRAME_BYTES).map_err(|_| LoginError::TooLarge)?;
        let memory = Rc::new(self.core.requests.small.charge(0));
        Ok(Frame { bytes: self.take(size).await?, buffer_bytes: size, memory })
    }

    async fn take(&mut self, length: usize) -> Result<Bytes, Close> {
        match length < self.ahead.len() {
            true => Ok(self.ahead.split_to(length)),
            false => self.complete(length).await,
        }
    }

    /// Waits out what the connection owes to its quota.
    async fn serve_pause(&mut self) {
        while let Some(end) = self.gate.take_pause() {
            self.release_buffer();
            // This counts as idle, since nothing else would notice that the client has gone.
            self.pipeline.is_listening.set(true);
            let mut timer = self.core.timers.timer();
            std::future::poll_fn(|context| timer.poll_until(end, context)).await;
            self.pipeline.is_listening.set(false);
            self.socket.tcp.touch();
        }
    }

    /// Waits for bytes, and takes what has arrived. With no memory to spare it takes nothing, and
    /// the next frame is read by its exact size.
    async fn read_ahead(&mut self) -> Result<(), Close> {
        while self.ahead.is_empty() {
            self.pipeline.is_listening.set(true);
            std::future::poll_fn(|context| self.socket.poll_readable(context)).await?;
            self.pipeline.is_listening.set(false);
            let Some(mut memory) = self.core.requests.try_reserve_spare(READ_AHEAD_BYTES) else {
                let mut first = BytesMut::with_capacity(SIZE_BYTES);
                self.socket.try_receive(&mut first, SIZE_BYTES)?;
                self.ahead = first.freeze();
                continue;
            };
            let mut buffer = self.core.receive_buffer.borrow_mut();
            if !buffer.try_reclaim(RECEIVE_BUFFER_BYTES) && buffer.capacity() < READ_AHEAD_BYTES {
                *buffer = BytesMut::with_capacity(RECEIVE_BUFFER_BYTES);
            }
            self.socket.try_receive(&mut buffer, READ_AHEAD_BYTES)?;
            if !buffer.is_empty() {
                memory.try_resize(buffer.len());
                (self.ahead, self.ahead_memory) = (buffer.split().freeze(), Some(Rc::new(memory)));
            }
        }
        Ok(())
    }

    async fn reserve(&mut self, size: usize) -> Result<Permit, Close> {
        let (pool, pipeline) = (&self.core.requests, self.pipeline);
        if let Some(memory) = pool.try_reserve_spare(size) {
            return Ok(memory);
        }
        // Memory is short, so a size alone reserves none: a small frame must be here whole, and a
        // large one must be well on its way.
        self.release_buffer();
        pipeline.is_receiving.set(true);
        let missing = size.saturating_sub(self.ahead.len());
        self.socket.until_arrived(missing.min(READ_AHEAD_BYTES)).await?;
        pipeline.is_receiving.set(false);
        let memory = match pipeline.allowance(pool, size).or_else(|| pool.try_reserve(size)) {
            Some(memory) => memory,
            None => Box::pin(pipeline.reserve(pool, size)).await,
        };
        // The wait was not the client's doing.
        self.socket.tcp.touch();
        Ok(memory)
    }

    /// The bytes read ahead, with as many more as make `length`, in a buffer of their own.
    async fn complete(&mut self, length: usize) -> Result<Bytes, Close> {
        let mut buffer = BytesMut::with_capacity(length);
        buffer.extend_from_slice(&std::mem::take(&mut self.ahead));
        self.ahead_memory = None;
        self.pipeline.is_receiving.set(true);
        self.socket.fill(&mut buffer, length, None).await?;
        self.pipeline.is_receiving.set(false);
        Ok(buffer.freeze())
    }
}
