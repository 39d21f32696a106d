//! Snappy: one raw block, as librdkafka sends, or a series of them in Java's xerial framing.

use super::{Failure, sized, take, take_array};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The magic and two version numbers, which clients write in either byte order.
const XERIAL_HEADER_BYTES: usize = 16;
/// Snappy's densest element turns 3 bytes into 64.
const MAX_RATIO: usize = 22;

pub(super) struct Decoder<'a> {
    input: &'a [u8],
    framed: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        match input.get(XERIAL_HEADER_BYTES..) {
            Some(blocks) if input.starts_with(XERIAL_MAGIC) => Self { input: blocks, framed: true },
            _ => Self { input, framed: false },
        }
    }

    /// Inflates the next block whole, since any of its bytes may refer back to its first.
    pub(super) fn read(
        &mut self,
        window: &mut Vec<u8>,
        room_bytes: usize,
    ) -> Result<usize, Failure> {
        while !self.input.is_empty() {
            let length = if self.framed {
                u32::from_be_bytes(take_array(&mut self.input)?) as usize
            } else {
                self.input.len()
            };
            let block = take(&mut self.input, length)?;
            let declared = snap::raw::decompress_len(block).map_err(|_| Failure::Corrupt)?;
            if declared > room_bytes {
                return Err(Failure::PastLimit);
            }
            if declared > block.len().saturating_mul(MAX_RATIO) {
                return Err(Failure::Corrupt);
            }
            let filled = snap::raw::Decoder::new()
                .decompress(block, sized(window, declared))
                .map_err(|_| Failure::Corrupt)?;
            if filled > 0 {
                return Ok(filled);
            }
        }
        Ok(0)
    }
}
