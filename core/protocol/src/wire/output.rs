//! Encoded frames that wait to be sent.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

use super::Writer;
use crate::ErrorCode;

/// Slices in one send. The kernel takes up to 1,024.
const SEND_SLICES: usize = 256;
/// The most that each buffer keeps once it is empty, so that an idle connection stays small.
const MAX_IDLE_BYTES: usize = 64 << 10;

/// A queue of frames whose record data is referred to, not copied.
///
/// Send it through [`Buf`]: `chunks_vectored`, then `advance` by what the socket took. More frames
/// may be added at any time. Bounding it is the owner's job, by [`Output::len`].
#[derive(Debug, Default)]
pub struct Output {
    /// Everything but record data. The bytes before `sent` are gone.
    fields: Vec<u8>,
    sent: usize,
    pieces: VecDeque<Piece>,
    record_bytes: usize,
    error: Option<ErrorCode>,
}

#[derive(Debug)]
struct Piece {
    /// The index in `fields` of the byte that follows these records.
    position: usize,
    /// Never empty.
    records: Bytes,
}

impl Output {
    /// An empty queue, which holds no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes left to send.
    #[inline]
    pub fn len(&self) -> usize {
        self.fields.len() - self.sent + self.record_bytes
    }

    /// Whether everything has been sent.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes left to send, in order. No slice is empty.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let tail = self.pieces.back().map_or(self.sent, |piece| piece.position);
        let mut start = self.sent;
        self.pieces
            .iter()
            .flat_map(move |piece| {
                let before = std::mem::replace(&mut start, piece.position)..piece.position;
                [&self.fields[before], &piece.records[..]]
            })
            .chain([&self.fields[tail..]])
            .filter(|slice| !slice.is_empty())
    }

    /// Adds a frame that has no header, as SASL's tokens are after SaslHandshake 0.
    pub fn push_frame(&mut self, bytes: &[u8]) {
        Writer::frame(self, |writer| writer.fixed(bytes));
    }

    /// The first error code that has been written since the last call.
    pub fn take_error(&mut self) -> Option<ErrorCode> {
        self.error.take()
    }

    #[inline]
    pub(super) fn note_error(&mut self, code: ErrorCode) {
        if code.is_error() {
            self.error.get_or_insert(code);
        }
    }

    #[inline]
    pub(super) fn fields(&mut self) -> &mut Vec<u8> {
        &mut self.fields
    }

    #[inline]
    pub(super) fn push_records(&mut self, records: &Bytes) {
        if !records.is_empty() {
            self.record_bytes += records.len();
            self.pieces.push_back(Piece { position: self.fields.len(), records: records.clone() });
        }
    }

    /// Drops sent fields once they are half of the buffer, which keeps the moving linear overall.
    fn reclaim(&mut self) {
        if self.is_empty() {
            self.fields.clear();
            self.sent = 0;
            self.fields.shrink_to(MAX_IDLE_BYTES);
            self.pieces.shrink_to(MAX_IDLE_BYTES / size_of::<Piece>());
        } else if self.sent > MAX_IDLE_BYTES.max(self.fields.len() / 2) {
            self.fields.drain(..self.sent);
            self.pieces.iter_mut().for_each(|piece| piece.position -= self.sent);
            self.sent = 0;
        }
    }
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn chunk(&self) -> &[u8] {
        self.slices().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let mut filled = 0;
        for (slot, slice) in slots.iter_mut().zip(self.slices()) {
            *slot = IoSlice::new(slice);
            filled += 1;
        }
        filled
    }

    fn advance(&mut self, mut bytes: usize) {
        assert!(bytes <= self.len(), "advanced past the end of the output");
        while let Some(piece) = self.pieces.front_mut()
            && bytes > piece.position - self.sent
        {
            bytes -= piece.position - self.sent;
            self.sent = piece.position;
            let step = bytes.min(piece.records.len());
            piece.records.advance(step);
            self.record_bytes -= step;
            bytes -= step;
            if piece.records.is_empty() {
                self.pieces.pop_front();
            }
        }
        self.sent += bytes;
        self.reclaim();
    }
}

/// Calls `take` with the first `limit` bytes of `output`, or as many as lie in one send's slices.
pub fn with_slices<T>(
    output: &impl Buf,
    limit: usize,
    take: impl FnOnce(&[IoSlice<'_>]) -> T,
) -> T {
    let first = output.chunk();
    if first.len() >= output.remaining().min(limit) {
        return take(&[IoSlice::new(&first[..first.len().min(limit)])]);
    }
    let mut whole = [IoSlice::new(&[]); SEND_SLICES];
    let (mut step, count) = (whole, output.chunks_vectored(&mut whole));
    let (mut used, mut offered) = (0, 0);
    while used < count && offered < limit {
        let length = whole[used].len().min(limit - offered);
        step[used] = IoSlice::new(&whole[used][..length]);
        (used, offered) = (used + 1, offered + length);
    }
    take(&step[..used])
}
