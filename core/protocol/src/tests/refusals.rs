//! Each way in which a batch is refused, with its code.

use super::batches::{MIB, RULES, resealed, small_batch};
use super::damage::mutated;
use crate::ErrorCode;
use crate::batch::*;

macro_rules! refused {
    ($batch:expr, $rules:expr, $error:pat, $code:ident) => {
        let error = validate(&$batch, &$rules).unwrap_err();
        assert!(matches!(error, $error), "{error:?}");
        assert_eq!(error.code(), ErrorCode::$code);
    };
}

fn patched(changes: &[(usize, &[u8])]) -> Vec<u8> {
    let mut batch = small_batch(Compression::None);
    for &(at, bytes) in changes {
        batch[at..][..bytes.len()].copy_from_slice(bytes);
    }
    resealed(batch)
}

#[test]
fn bad_framing() {
    use BatchError::*;
    let good = small_batch(Compression::None);
    for end in 0..good.len() {
        refused!(good[..end], RULES, Truncated { .. }, INVALID_RECORD);
    }
    refused!(good.repeat(2), RULES, MoreThanOneBatch { .. }, INVALID_RECORD);
    refused!(patched(&[(16, &[1])]), RULES, WrongMagic { magic: 1 }, INVALID_RECORD);
    refused!(patched(&[(16, &[3])]), RULES, WrongMagic { magic: 3 }, CORRUPT_MESSAGE);
    let mut bad = good.clone();
    bad[70] ^= 1;
    refused!(bad, RULES, WrongCrc { .. }, CORRUPT_MESSAGE);
    assert!(matches!(verify(&bad), Err(WrongCrc { .. })));
    bad[8] = 0x80;
    refused!(bad, RULES, ImpossibleLength { .. }, CORRUPT_MESSAGE);
}

#[test]
fn bad_headers() {
    use BatchError::*;
    refused!(patched(&[(7, &[1])]), RULES, NonZeroBaseOffset { .. }, INVALID_RECORD);
    refused!(
        patched(&[(22, &[5])]),
        RULES,
        UnknownCompression { id: 5 },
        UNSUPPORTED_COMPRESSION_TYPE
    );
    refused!(patched(&[(22, &[0x10])]), RULES, TransactionWithoutProducer, INVALID_RECORD);
    refused!(patched(&[(22, &[0x20])]), RULES, ControlBatch, INVALID_RECORD);
    refused!(patched(&[(26, &[1])]), RULES, WrongCount { .. }, INVALID_RECORD);
    refused!(patched(&[(43, &[0; 8])]), RULES, NegativeSequence { .. }, INVALID_RECORD);
    refused!(BatchBuilder::new().finish(), RULES, WrongCount { count: 0, .. }, INVALID_RECORD);
}

#[test]
fn bad_records() {
    use BatchError::*;
    refused!(patched(&[(26, &[1]), (60, &[2])]), RULES, TrailingData, INVALID_RECORD);
    refused!(
        patched(&[(26, &[3]), (60, &[4])]),
        RULES,
        MalformedRecord { index: 3 },
        INVALID_RECORD
    );
    refused!(patched(&[(64, &[2])]), RULES, WrongOffsetDelta { index: 0, .. }, INVALID_RECORD);

    let mut builder = BatchBuilder::new();
    builder.push(0, None, None, &[]);
    let header = builder.finish().slice(..HEADER_BYTES);
    let with_record = |record: &[u8]| resealed([&header, record].concat());
    assert!(validate(&with_record(&[16, 0, 0, 0, 1, 1, 2, 0, 1]), &RULES).is_ok());
    for (fault, record) in [
        ("negative length", &[13, 0, 0, 0, 1, 1, 0][..]),
        ("fields past the length", &[10, 0, 0, 0, 1, 1, 0]),
        ("length past the fields", &[14, 0, 0, 0, 1, 1, 0, 0]),
        ("key length below -1", &[12, 0, 0, 0, 3, 1, 0]),
        ("value past the record", &[12, 0, 0, 0, 1, 40, 0]),
        ("negative header count", &[12, 0, 0, 0, 1, 1, 1]),
        ("missing header", &[12, 0, 0, 0, 1, 1, 2]),
        ("null header key", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
        ("varint over 32 bits", &[20, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x10, 1, 1, 0]),
    ] {
        let result = validate(&with_record(record), &RULES);
        assert_eq!(result, Err(MalformedRecord { index: 0 }), "{fault}");
    }
}

#[test]
fn broken_rules() {
    use BatchError::*;
    for compression in Compression::ALL {
        let batch = small_batch(compression);
        let exact = Rules { max_batch_bytes: batch.len(), timestamp_bounds: 100..=300, ..RULES };
        assert!(validate(&batch, &exact).is_ok());
        let rules = Rules { max_batch_bytes: batch.len() - 1, ..RULES };
        refused!(batch, rules, BatchTooLarge { .. }, MESSAGE_TOO_LARGE);
        let rules = Rules { require_keys: true, ..RULES };
        refused!(batch, rules, MissingKey { index: 1 }, INVALID_RECORD);
        let rules = Rules { timestamp_bounds: 101..=300, ..RULES };
        refused!(batch, rules, TimestampOutOfBounds { index: 0, .. }, INVALID_TIMESTAMP);
        let rules = Rules { timestamp_bounds: 100..=299, ..RULES };
        refused!(batch, rules, TimestampOutOfBounds { index: 1, .. }, INVALID_TIMESTAMP);
    }
    let rules = Rules { allow_zstd: false, ..RULES };
    refused!(small_batch(Compression::Zstd), rules, ZstdNotAllowed, UNSUPPORTED_COMPRESSION_TYPE);
}

#[test]
fn a_record_without_a_timestamp_passes_any_bounds() {
    let mut builder = BatchBuilder::new();
    builder.push(-1, None, None, &[]);
    let rules = Rules { timestamp_bounds: 100..=300, ..RULES };
    assert_eq!(validate(&builder.finish(), &rules), Ok(Validated { max_timestamp: -1 }));
}

#[test]
fn a_message_may_have_10_mib_and_no_more() {
    let value = vec![7; 10 * MIB - 3];
    for compression in Compression::ALL {
        let with_key = |key: &[u8]| {
            let mut builder = BatchBuilder::new().compression(compression);
            builder.push(0, Some(key), Some(&value), &[("headers", Some(b"do not count"))]);
            builder.finish()
        };
        assert!(validate(&with_key(b"key"), &RULES).is_ok(), "{compression}");
        refused!(with_key(b"key!"), RULES, BatchError::MessageTooLarge { .. }, MESSAGE_TOO_LARGE);
    }
}

#[test]
fn compressed_data_that_is_cut_or_extended() {
    for &compression in &Compression::ALL[1..] {
        let good = small_batch(compression);
        for end in HEADER_BYTES..good.len() {
            let error = validate(&resealed(good[..end].to_vec()), &RULES).unwrap_err();
            assert_eq!(error.code(), ErrorCode::INVALID_RECORD, "{compression} cut at {end}");
        }
        let extended = resealed([&good[..], b"more"].concat());
        refused!(extended, RULES, BatchError::Undecodable { .. }, INVALID_RECORD);
        // The failures must leave nothing behind in the state that the thread reuses.
        assert!(validate(&good, &RULES).is_ok());
    }
}

#[test]
fn damage_never_panics_and_what_passes_can_be_read() {
    let mut random = fastrand::Rng::with_seed(3);
    for compression in Compression::ALL {
        let good = small_batch(compression);
        for _ in 0..5000 {
            let damaged = mutated(&good, &mut random);
            for (header, _) in split(&damaged) {
                let _ = (header.next_offset(), header.last_sequence(), verify(&damaged));
            }
            let batch = resealed(damaged);
            let searched = first_at_or_after(&batch, crate::Offset(0), i64::MAX);
            let visited = visit(&batch, RULES.max_inflated_bytes, |record| {
                record.headers.for_each(drop);
            });
            if validate(&batch, &RULES).is_ok() {
                assert!(searched.is_ok() && visited.is_ok());
            }
        }
    }
}
