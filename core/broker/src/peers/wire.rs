//! The bytes of a link: a greeting, then frames of a size, a bincode list, and any records.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use millrace_metadata::{BrokerId, ClusterId, CoreId};
use millrace_protocol::{SIZE_BYTES, frame_size};
use millrace_shard::frames::{self, malformed};
pub(super) use millrace_shard::frames::{decode_answers, decode_pushes};
use millrace_shard::{Answer, Peer, Push};

use crate::connection::Socket;
use crate::executor::{Budget, Core, Permit, Timer};
use crate::limits::FRAME_BYTES;

/// As a Kafka frame's size this is over a gigabyte, so neither protocol takes the other.
pub(crate) const MAGIC: &[u8; 8] = b"MILLREPL";
/// The largest batch that a client can send, with room for what travels beside it.
const LINK_FRAME_BYTES: usize = FRAME_BYTES + (28 << 20);
/// Small, since no budget covers it. Half of it holds a letter with the longest transactional id.
pub(super) const LETTERS_FRAME_BYTES: usize = 128 << 10;

/// One read takes in this much, which is the whole of most messages under a light load.
const READ_AHEAD_BYTES: usize = 8 << 10;
/// A peer that stops in the middle of a frame holds memory that its successor's frames need.
const STALL: Duration = Duration::from_secs(1);

/// What a link carries. Its number in the greeting stands for the version of its frames too, and a
/// broker refuses one that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Replication = 0x0001,
    Letters = 0x0101,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Greeting {
    pub kind: Kind,
    pub cluster: ClusterId,
    pub to: Peer,
}

impl Greeting {
    pub(super) const BYTES: usize = 32;

    pub(super) fn encode(&self) -> Bytes {
        let mut bytes = BytesMut::from(&MAGIC[..]);
        bytes.put_u16(self.kind as u16);
        bytes.put_slice(&self.cluster.0);
        bytes.put_i32(self.to.broker.0);
        bytes.put_u16(self.to.core.0);
        bytes.freeze()
    }

    pub(super) fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(MAGIC)?;
        let number = rest.get_u16();
        let kind =
            [Kind::Replication, Kind::Letters].into_iter().find(|it| *it as u16 == number)?;
        let (cluster, mut rest) = rest.split_first_chunk()?;
        let to = Peer { broker: BrokerId(rest.get_i32()), core: CoreId(rest.get_u16()) };
        Some(Self { kind, cluster: ClusterId(*cluster), to })
    }
}

/// What is left to send, none of it copied.
#[derive(Debug, Default)]
pub(super) struct Pieces {
    pieces: VecDeque<Bytes>,
    bytes: usize,
}

impl Pieces {
    pub(super) fn push(&mut self, piece: Bytes) {
        self.bytes += piece.len();
        self.pieces.extend(Some(piece).filter(|piece| !piece.is_empty()));
    }

    pub(super) fn push_pushes(&mut self, pushes: Vec<Push>) {
        self.push(frames::begin_pushes(&pushes));
        pushes.into_iter().flat_map(|push| push.records).for_each(|piece| self.push(piece));
    }

    pub(super) fn push_answers(&mut self, answers: &[Answer]) {
        self.push(frames::encode_answers(answers));
    }
}

impl Buf for Pieces {
    fn remaining(&self) -> usize {
        self.bytes
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        slots.iter_mut().zip(&self.pieces).map(|(slot, piece)| *slot = IoSlice::new(piece)).count()
    }

    fn advance(&mut self, mut bytes: usize) {
        self.bytes -= bytes;
        while let Some(first) = self.pieces.front_mut() {
            if bytes < first.len() {
                return first.advance(bytes);
            }
            bytes -= first.len();
            self.pieces.pop_front();
        }
    }
}

/// Cuts a link's bytes into frames.
pub(super) struct Frames<'a> {
    socket: &'a Socket,
    max_bytes: usize,
    timer: Timer,
    ahead: BytesMut,
}

impl<'a> Frames<'a> {
    pub(super) fn new(core: &Core, socket: &'a Socket, kind: Kind) -> Self {
        let max_bytes = match kind {
            Kind::Replication => LINK_FRAME_BYTES,
            Kind::Letters => LETTERS_FRAME_BYTES,
        };
        Self { socket, max_bytes, timer: core.timers.timer(), ahead: BytesMut::new() }
    }

    /// The next frame. With a budget, a large one's memory is reserved before it is read.
    pub(super) async fn next(
        &mut self,
        budget: Option<&Budget>,
    ) -> io::Result<(Bytes, Option<Permit>)> {
        while self.ahead.len() < SIZE_BYTES {
            std::future::poll_fn(|context| self.socket.poll_readable(context)).await?;
            self.ahead.reserve(READ_AHEAD_BYTES);
            self.socket.try_receive(&mut self.ahead, READ_AHEAD_BYTES)?;
        }
        let size =
            frame_size(self.ahead.get_u32().to_be_bytes(), self.max_bytes).map_err(malformed)?;
        if size <= self.ahead.len() {
            return Ok((self.ahead.split_to(size).freeze(), None));
        }

        let memory = match budget {
            Some(budget) => Some(budget.reserve(size).await),
            None => None,
        };
        let mut frame = BytesMut::with_capacity(size);
        frame.extend_from_slice(&self.ahead.split());
        self.socket.fill(&mut frame, size, Some((&mut self.timer, STALL))).await?;
        Ok((frame.freeze(), memory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greetings_differ_only_where_every_build_looks_for_a_version() {
        let to = Peer { broker: BrokerId(3), core: CoreId(2) };
        for (kind, number) in [(Kind::Replication, [0, 1]), (Kind::Letters, [1, 1])] {
            let greeting = Greeting { kind, cluster: ClusterId([7; 16]), to };
            let expected = [&b"MILLREPL"[..], &number, &[7; 16], &[0, 0, 0, 3, 0, 2]].concat();
            assert_eq!(greeting.encode(), expected);
            let mut bytes = expected.try_into().unwrap();
            assert_eq!(Greeting::decode(&bytes), Some(greeting));
            bytes[9] += 1;
            assert_eq!(Greeting::decode(&bytes), None);
        }
    }
}
