//! Checking a producer's batch. Throughput is in bytes of values, before compression.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use millrace_protocol::batch::{self, Compression, Rules};

use crate::sample;

pub(crate) fn validate(criterion: &mut Criterion) {
    let rules = Rules {
        max_batch_bytes: 11 << 20,
        max_message_bytes: 10 << 20,
        max_inflated_bytes: 64 << 20,
        allow_zstd: true,
        require_keys: false,
        timestamp_bounds: 0..=i64::MAX,
    };
    let plain =
        [(1, 100), (1, 1024), (1000, 100), (1000, 1024)].map(|shape| (shape, Compression::None));
    let coded = Compression::ALL.map(|compression| ((16, 1024), compression));

    let mut group = criterion.benchmark_group("validate");
    for ((records, value_bytes), compression) in plain.into_iter().chain(coded) {
        let batch = sample::batch(records, value_bytes, compression);
        let id = BenchmarkId::new(compression.name(), format!("{records} x {value_bytes} B"));
        group.throughput(Throughput::Bytes((records * value_bytes) as u64));
        group.bench_function(id, |bencher| {
            bencher.iter(|| batch::validate(black_box(&batch), &rules).unwrap());
        });
    }
}
