//! One LZ4 frame of independent blocks, the only kind that Java consumers can read.
//!
//! The frame is parsed here because the library's reader allocates, for every batch, the largest
//! block that the header allows: up to 4 MiB.

use std::hash::Hasher;

use lz4_flex::block::{DecompressError, decompress_into};
use twox_hash::XxHash32;

use super::{Failure, sized, take, take_array};
use crate::batch::compression::LZ4_STORED as STORED;

const MAGIC: u32 = 0x184d_2204;
/// Version 1, independent blocks, no dictionary.
const REQUIRED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
/// One more byte of a match's length gives at most this many more bytes.
const MAX_RATIO: usize = 255;

pub(super) struct Decoder<'a> {
    input: &'a [u8],
    max_block_bytes: usize,
    block_checksums: bool,
    content_checksum: Option<XxHash32>,
    declared_bytes: Option<u64>,
    inflated_bytes: u64,
    ended: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(mut input: &'a [u8]) -> Result<Self, Failure> {
        require(take_u32(&mut input)? == MAGIC)?;
        let descriptor = input;
        let [flags, block_size] = take_array(&mut input)?;
        require(flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) == REQUIRED_FLAGS)?;
        require(matches!(block_size, 0x40 | 0x50 | 0x60 | 0x70))?;
        let declared_bytes = match flags & CONTENT_SIZE {
            0 => None,
            // The reference library reads a size of 0 as "unknown".
            _ => Some(u64::from_le_bytes(take_array(&mut input)?)).filter(|&bytes| bytes > 0),
        };
        let hash = XxHash32::oneshot(0, &descriptor[..descriptor.len() - input.len()]);
        require(take_array(&mut input)? == [(hash >> 8) as u8])?;
        Ok(Self {
            input,
            max_block_bytes: 1 << (8 + 2 * (block_size >> 4)),
            block_checksums: flags & BLOCK_CHECKSUMS != 0,
            content_checksum: (flags & CONTENT_CHECKSUM != 0).then(|| XxHash32::with_seed(0)),
            declared_bytes,
            inflated_bytes: 0,
            ended: false,
        })
    }

    pub(super) fn read(
        &mut self,
        window: &mut Vec<u8>,
        room_bytes: usize,
    ) -> Result<usize, Failure> {
        while !self.ended {
            match take_u32(&mut self.input)? {
                0 => self.end()?,
                length => match self.block(length, window, room_bytes)? {
                    0 => {}
                    filled => return Ok(filled),
                },
            }
        }
        Ok(0)
    }

    fn block(
        &mut self,
        length: u32,
        window: &mut Vec<u8>,
        room_bytes: usize,
    ) -> Result<usize, Failure> {
        let block = take(&mut self.input, (length & !STORED) as usize)?;
        require(block.len() <= self.max_block_bytes)?;
        if self.block_checksums {
            require(take_u32(&mut self.input)? == XxHash32::oneshot(0, block))?;
        }
        let filled = if length & STORED != 0 {
            sized(window, block.len()).copy_from_slice(block);
            block.len()
        } else {
            let most = self.max_block_bytes.min(block.len() * MAX_RATIO);
            match decompress_into(block, sized(window, most.min(room_bytes))) {
                Ok(filled) => filled,
                Err(DecompressError::OutputTooSmall { .. }) if room_bytes < most => {
                    return Err(Failure::PastLimit);
                }
                Err(_) => return Err(Failure::Corrupt),
            }
        };
        if let Some(hasher) = &mut self.content_checksum {
            hasher.write(&window[..filled]);
        }
        self.inflated_bytes += filled as u64;
        Ok(filled)
    }

    fn end(&mut self) -> Result<(), Failure> {
        self.ended = true;
        if let Some(hasher) = &self.content_checksum {
            require(take_u32(&mut self.input)? == hasher.finish_32())?;
        }
        require(self.declared_bytes.is_none_or(|bytes| bytes == self.inflated_bytes))?;
        require(self.input.is_empty())
    }
}

fn take_u32(input: &mut &[u8]) -> Result<u32, Failure> {
    take_array(input).map(u32::from_le_bytes)
}

fn require(condition: bool) -> Result<(), Failure> {
    if condition { Ok(()) } else { Err(Failure::Corrupt) }
}
