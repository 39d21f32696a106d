//! Finding a batch in the index of a full segment.

use criterion::Criterion;
use millrace_protocol::Offset;
use millrace_storage::Index;

const BATCHES: i64 = 1 << 20;
const BATCH_BYTES: u64 = 1 << 10;

pub(crate) fn look_up(criterion: &mut Criterion) {
    let mut index = Index::default();
    for batch in 0..BATCHES {
        index.note(Offset(batch), batch as u64 * BATCH_BYTES, batch - 1);
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut group = criterion.benchmark_group("index");
    group.bench_function("by offset", |bencher| {
        bencher.iter(|| index.byte_before(Offset(random.i64(0..BATCHES))));
    });
    group.bench_function("by time", |bencher| {
        bencher.iter(|| index.offset_before_time(random.i64(0..BATCHES)));
    });
}
