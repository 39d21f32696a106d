//! The batches that the benchmarks work on.

use bytes::Bytes;
use millrace_protocol::batch::{BatchBuilder, Compression};

pub(crate) const TIMESTAMP: i64 = 1_700_000_000_000;

/// Values are random hexadecimal digits, which compress to about half.
pub(crate) fn batch(records: usize, value_bytes: usize, compression: Compression) -> Bytes {
    let mut random = fastrand::Rng::with_seed(1);
    let mut builder = BatchBuilder::new().compression(compression);
    for _ in 0..records {
        let value: Vec<u8> = (0..value_bytes).map(|_| random.digit(16) as u8).collect();
        builder.push(TIMESTAMP, None, Some(&value), &[]);
    }
    builder.finish()
}
