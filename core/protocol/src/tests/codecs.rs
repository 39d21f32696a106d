//! The framings that clients use, and the limit on inflation.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::batches::{MIB, RULES, resealed};
use super::heap::allocated_by;
use crate::ErrorCode;
use crate::batch::*;

fn batch_of(compression: Compression, count: usize, value: &[u8]) -> Vec<u8> {
    let mut builder = BatchBuilder::new().compression(compression);
    (0..count).for_each(|_| builder.push(0, None, Some(value), &[]));
    builder.finish().into()
}

/// `plain` with its records passed through `compress`.
fn compressed(plain: &[u8], codec: Compression, compress: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut batch = [&plain[..HEADER_BYTES], &compress(&plain[HEADER_BYTES..])].concat();
    batch[22] = codec as u8;
    resealed(batch)
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(4).fill(&mut noise);
    noise
}

fn inflating(max_inflated_bytes: usize) -> Rules {
    Rules { max_inflated_bytes, ..RULES }
}

fn xerial(records: &[u8], block_bytes: usize) -> Vec<u8> {
    let mut framed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for block in records.chunks(block_bytes) {
        let block = snap::raw::Encoder::new().compress_vec(block).unwrap();
        framed.extend((block.len() as u32).to_be_bytes());
        framed.extend(block);
    }
    framed
}

fn lz4(records: &[u8], frame: FrameInfo) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(records).unwrap();
    encoder.finish().unwrap()
}

/// A frame that declares no content size, as a streaming client writes it.
fn streamed_zstd(records: &[u8], history_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    encoder.window_log(history_log).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(records).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn records_may_straddle_blocks_at_any_byte() {
    let mut builder = BatchBuilder::new();
    for timestamp in [5, 1 << 40, 7] {
        builder.push(timestamp, Some(b"key"), Some(&[1; 200]), &[("a", Some(b"b")), ("c", None)]);
    }
    let plain = builder.finish();
    for block_bytes in 1..300 {
        let batch = compressed(&plain, Compression::Snappy, |records| xerial(records, block_bytes));
        assert_eq!(validate(&batch, &RULES), Ok(Validated { max_timestamp: 1 << 40 }));
    }
}

#[test]
fn lz4_options_are_accepted_and_their_checksums_checked() {
    // Noise is stored uncompressed.
    for value in [noise(100_000), vec![0; 100_000]] {
        let plain = batch_of(Compression::None, 1, &value);
        let size = Some((plain.len() - HEADER_BYTES) as u64);
        let framed = |frame: &FrameInfo| {
            compressed(&plain, Compression::Lz4, |records| lz4(records, frame.clone()))
        };
        let undecodable = Err(BatchError::Undecodable { compression: Compression::Lz4 });
        for frame in [
            FrameInfo::new().block_size(BlockSize::Max4MB).block_checksums(true),
            FrameInfo::new()
                .block_size(BlockSize::Max64KB)
                .content_checksum(true)
                .content_size(size),
        ] {
            let mut batch = framed(&frame);
            assert!(validate(&batch, &RULES).is_ok());
            let checksum_at = batch.len() - if frame.block_checksums { 5 } else { 1 };
            batch[checksum_at] ^= 1;
            assert_eq!(validate(&resealed(batch), &RULES), undecodable);
        }
        let linked = framed(&FrameInfo::new().block_mode(BlockMode::Linked));
        assert_eq!(validate(&linked, &RULES), undecodable);
    }
}

#[test]
fn zstd_takes_the_history_of_any_level_under_a_small_limit() {
    // The second record is a match that reaches back over half of the limit.
    let plain = batch_of(Compression::None, 2, &noise(300_000));
    let bytes = plain.len() - HEADER_BYTES;
    for history_log in [10, 21, 27] {
        let batch = compressed(&plain, Compression::Zstd, |all| streamed_zstd(all, history_log));
        assert!(validate(&batch, &inflating(bytes)).is_ok());
        for limit_bytes in [0, 1000, 300_100, bytes - 1] {
            let result = validate(&batch, &inflating(limit_bytes));
            assert_eq!(result, Err(BatchError::InflatesPastLimit { limit_bytes }));
        }
    }
    let unreadable = compressed(&plain, Compression::Zstd, |records| {
        let mut frame = streamed_zstd(records, 21);
        frame[5] = (28 - 10) << 3;
        frame
    });
    assert!(matches!(validate(&unreadable, &RULES), Err(BatchError::Undecodable { .. })));
}

#[test]
fn zstd_frames_may_follow_each_other() {
    let plain = batch_of(Compression::None, 10, &noise(100));
    let frames =
        |records: &[u8]| records.chunks(333).flat_map(|part| streamed_zstd(part, 23)).collect();
    assert!(validate(&compressed(&plain, Compression::Zstd, frames), &inflating(MIB)).is_ok());
}

#[test]
fn the_limit_on_inflation_is_exact() {
    let bytes = batch_of(Compression::None, 300, &[0; 1000]).len() - HEADER_BYTES;
    for &compression in &Compression::ALL[1..] {
        let batch = batch_of(compression, 300, &[0; 1000]);
        assert!(validate(&batch, &inflating(bytes)).is_ok(), "{compression}");
        let error = BatchError::InflatesPastLimit { limit_bytes: bytes - 1 };
        assert_eq!(error.code(), ErrorCode::MESSAGE_TOO_LARGE);
        assert_eq!(validate(&batch, &inflating(bytes - 1)), Err(error.clone()), "{compression}");
        assert_eq!(visit(&batch, bytes - 1, |_| {}), Err(error), "{compression}");
    }
}

#[test]
fn bombs_are_refused_without_being_allocated() {
    for (count, value_bytes) in [(1, 8 * MIB), (8192, 1024)] {
        let value = vec![0; value_bytes];
        let plain = batch_of(Compression::None, count, &value);
        let mut bombs = vec![
            compressed(&plain, Compression::Snappy, |records| xerial(records, 32 << 10)),
            compressed(&plain, Compression::Zstd, |records| streamed_zstd(records, 27)),
        ];
        bombs.extend(Compression::ALL[1..].iter().map(|&codec| batch_of(codec, count, &value)));
        for bomb in bombs {
            let (result, allocated) = allocated_by(|| validate(&bomb, &inflating(2 * MIB)));
            assert_eq!(result, Err(BatchError::InflatesPastLimit { limit_bytes: 2 * MIB }));
            assert!(allocated < MIB / 4, "{allocated}");
        }
    }
}

#[test]
fn a_false_snappy_length_is_not_allocated() {
    let plain = batch_of(Compression::None, 1, b"");
    let claims_16_mib =
        compressed(&plain, Compression::Snappy, |_| vec![0x80, 0x80, 0x80, 8, 0, 0]);
    let undecodable = Err(BatchError::Undecodable { compression: Compression::Snappy });
    assert_eq!(allocated_by(|| validate(&claims_16_mib, &RULES)), (undecodable, 0));
}
