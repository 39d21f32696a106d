//! Decompression through a window, which stops as soon as a limit is known to be passed.

mod lz4;
mod snappy;
mod zstd;

use std::cell::Cell;
use std::io::Read;

use flate2::bufread::MultiGzDecoder;

use super::{BatchError, Compression};

/// The window for gzip and zstd. Snappy and lz4 need one that holds a whole block.
const WINDOW_BYTES: usize = 64 << 10;
/// A larger window is freed after use, so that one odd batch does not pin memory in its thread.
const MAX_SPARE_WINDOW_BYTES: usize = 1 << 20;
/// Room for this much is made at once, since growing would copy all that is inflated so far.
const USUAL_RATIO: usize = 4;
const MAX_EXPECTED_BYTES: usize = 2 << 20;

thread_local! {
    static SPARE_WINDOW: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

enum Failure {
    Corrupt,
    PastLimit,
}

enum Decoder<'a> {
    Gzip(Box<MultiGzDecoder<&'a [u8]>>),
    Snappy(snappy::Decoder<'a>),
    Lz4(lz4::Decoder<'a>),
    Zstd(zstd::Decoder<'a>),
}

/// The decompressed records of one batch, a window at a time.
pub(super) struct Inflater<'a> {
    decoder: Decoder<'a>,
    compression: Compression,
    window: Vec<u8>,
    start: usize,
    end: usize,
    limit_bytes: usize,
    expected_bytes: usize,
    /// How much more the decoder may give.
    room_bytes: usize,
}

impl<'a> Inflater<'a> {
    pub(super) fn new(
        compression: Compression,
        input: &'a [u8],
        limit_bytes: usize,
    ) -> Result<Self, BatchError> {
        let decoder = match compression {
            Compression::None => unreachable!("uncompressed records are read in place"),
            Compression::Gzip => Ok(Decoder::Gzip(Box::new(MultiGzDecoder::new(input)))),
            Compression::Snappy => Ok(Decoder::Snappy(snappy::Decoder::new(input))),
            Compression::Lz4 => lz4::Decoder::new(input).map(Decoder::Lz4),
            Compression::Zstd => Ok(Decoder::Zstd(zstd::Decoder::new(input))),
        };
        Ok(Self {
            decoder: decoder.map_err(|failure| failure.explain(compression, limit_bytes))?,
            compression,
            window: SPARE_WINDOW.take(),
            start: 0,
            end: 0,
            limit_bytes,
            expected_bytes: (USUAL_RATIO * input.len()).min(limit_bytes).min(MAX_EXPECTED_BYTES),
            room_bytes: limit_bytes,
        })
    }

    /// The next unconsumed bytes; none only at the end of the data.
    #[inline]
    pub(super) fn fill(&mut self) -> Result<&[u8], BatchError> {
        if self.start == self.end {
            self.refill().map_err(|failure| failure.explain(self.compression, self.limit_bytes))?;
        }
        Ok(&self.window[self.start..self.end])
    }

    #[inline]
    pub(super) fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Fails if consuming `bytes` more would pass the limit, without inflating them.
    pub(super) fn check_room(&self, bytes: usize) -> Result<(), BatchError> {
        if bytes.saturating_sub(self.end - self.start) > self.room_bytes {
            return Err(BatchError::InflatesPastLimit { limit_bytes: self.limit_bytes });
        }
        Ok(())
    }

    pub(super) fn into_vec(mut self) -> Result<Vec<u8>, BatchError> {
        let mut all = Vec::with_capacity(self.expected_bytes);
        while !self.fill()?.is_empty() {
            all.extend_from_slice(&self.window[self.start..self.end]);
            self.start = self.end;
        }
        Ok(all)
    }

    fn refill(&mut self) -> Result<(), Failure> {
        let window = &mut self.window;
        let filled = match &mut self.decoder {
            Decoder::Gzip(gzip) => {
                gzip.read(sized(window, WINDOW_BYTES)).map_err(|_| Failure::Corrupt)
            }
            Decoder::Snappy(snappy) => snappy.read(window, self.room_bytes),
            Decoder::Lz4(lz4) => lz4.read(window, self.room_bytes),
            Decoder::Zstd(zstd) => zstd.read(sized(window, WINDOW_BYTES), self.room_bytes),
        }?;
        self.room_bytes = self.room_bytes.checked_sub(filled).ok_or(Failure::PastLimit)?;
        (self.start, self.end) = (0, filled);
        Ok(())
    }
}

impl Drop for Inflater<'_> {
    fn drop(&mut self) {
        if self.window.len() <= MAX_SPARE_WINDOW_BYTES {
            SPARE_WINDOW.set(std::mem::take(&mut self.window));
        }
    }
}

impl Failure {
    fn explain(self, compression: Compression, limit_bytes: usize) -> BatchError {
        match self {
            Self::Corrupt => BatchError::Undecodable { compression },
            Self::PastLimit => BatchError::InflatesPastLimit { limit_bytes },
        }
    }
}

/// The first `bytes` of `window`, whose contents are lost if it has to grow.
fn sized(window: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    if window.len() < bytes {
        *window = vec![0; bytes];
    }
    &mut window[..bytes]
}

fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], Failure> {
    input.split_off(..bytes).ok_or(Failure::Corrupt)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Failure> {
    let (array, rest) = input.split_first_chunk().ok_or(Failure::Corrupt)?;
    *input = rest;
    Ok(*array)
}
