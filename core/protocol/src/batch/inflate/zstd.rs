//! Zstandard frames, decoded with no more history than the limit can use.
//!
//! A streaming compressor declares the history of its level, up to 128 MiB, however little it then
//! writes, and the decoder allocates what is declared. Refusing such frames would refuse real
//! clients. But no match reaches further back than the output is long, so the decoder is shown a
//! header with a smaller history. The frame's checksum does not cover the header.

use std::cell::Cell;

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective, get_frame_content_size};

use super::{Failure, WINDOW_BYTES};

const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// Set in a frame that has no history descriptor: its history is its declared content size.
const SINGLE_SEGMENT: u8 = 0x20;
/// The most that consumers' decoders accept by default.
const MAX_HISTORY_LOG: u32 = 27;
/// How far the decoder can run past the limit before that is noticed: a block and a window.
const OVERRUN_BYTES: usize = (128 << 10) + WINDOW_BYTES;
/// Enough to keep the context that the default level needs, with its 2 MiB of history.
const MAX_SPARE_CONTEXT_BYTES: usize = 3 << 20;

thread_local! {
    static SPARE_CONTEXT: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub(super) struct Decoder<'a> {
    input: &'a [u8],
    context: Option<DCtx<'static>>,
    in_frame: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        Self { input, context: SPARE_CONTEXT.take(), in_frame: false }
    }

    pub(super) fn read(&mut self, window: &mut [u8], room_bytes: usize) -> Result<usize, Failure> {
        let context = self.context.get_or_insert_with(DCtx::create);
        let mut output = OutBuffer::around(window);
        while output.pos() == 0 && (self.in_frame || !self.input.is_empty()) {
            if !self.in_frame
                && let Some(start) = reduced_frame_start(self.input, room_bytes)?
            {
                context
                    .decompress_stream(&mut output, &mut InBuffer::around(&start))
                    .map_err(|_| Failure::Corrupt)?;
                self.input = &self.input[start.len()..];
            }
            let mut input = InBuffer::around(self.input);
            let wanted =
                context.decompress_stream(&mut output, &mut input).map_err(|_| Failure::Corrupt)?;
            self.input = &self.input[input.pos()..];
            self.in_frame = wanted != 0;
            if self.in_frame && input.pos() == 0 && output.pos() == 0 {
                return Err(Failure::Corrupt);
            }
        }
        Ok(output.pos())
    }
}

impl Drop for Decoder<'_> {
    fn drop(&mut self) {
        if let Some(mut context) = self.context.take()
            && context.sizeof() <= MAX_SPARE_CONTEXT_BYTES
            && context.reset(ResetDirective::SessionOnly).is_ok()
        {
            SPARE_CONTEXT.set(Some(context));
        }
    }
}

/// Checks what a frame declares, and gives it new first bytes if its history is needlessly long.
fn reduced_frame_start(frame: &[u8], room_bytes: usize) -> Result<Option<[u8; 6]>, Failure> {
    let content_bytes = get_frame_content_size(frame).map_err(|_| Failure::Corrupt)?;
    if content_bytes.is_some_and(|bytes| bytes > room_bytes as u64) {
        return Err(Failure::PastLimit);
    }
    let mut start: [u8; 6] = *frame.first_chunk().ok_or(Failure::Corrupt)?;
    let [magic @ .., flags, history] = &mut start;
    if *magic != MAGIC || *flags & SINGLE_SEGMENT != 0 {
        return Ok(None);
    }
    if *history > history_descriptor(MAX_HISTORY_LOG) {
        return Err(Failure::Corrupt);
    }
    let needed_log = room_bytes.saturating_add(OVERRUN_BYTES).ilog2() + 1;
    let needed = history_descriptor(needed_log.min(MAX_HISTORY_LOG));
    // A declared content size already bounds what the decoder allocates.
    if *history <= needed || content_bytes.is_some() {
        return Ok(None);
    }
    *history = needed;
    Ok(Some(start))
}

/// The byte that declares a history of `2^log` bytes. A greater byte declares a longer one.
fn history_descriptor(log: u32) -> u8 {
    ((log - 10) << 3) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The C library's allocations escape the allocator that the other tests count with.
    #[test]
    fn a_declared_history_of_128_mib_is_not_allocated() {
        let last_raw_block_of_one_byte = [9, 0, 0, b'x'];
        let frame =
            [&MAGIC[..], &[0, history_descriptor(27)], &last_raw_block_of_one_byte].concat();
        let mut decoder = Decoder::new(&frame);
        assert!(matches!(decoder.read(&mut [0; 16], 256 << 10), Ok(1)));
        assert!(decoder.context.as_ref().unwrap().sizeof() < 2 << 20);
    }
}
