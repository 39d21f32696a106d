//! Appending one batch to each of some logs and making them durable, with the segment writes,
//! checkpoints and evictions that follow. An element is one record.

use std::path::Path;
use std::time::Instant;

use bytes::Bytes;
use criterion::{Criterion, Throughput};
use futures_util::FutureExt;
use millrace_protocol::batch::{Aborted, BatchHeader, Compression, Marker, Stamp};
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_storage::{Config, Incoming, Layout, LogId, LogState, Store, replay};

use crate::null_disk::NullDisk;
use crate::sample;

const CACHE_BYTES: usize = 256 << 20;
const SEGMENT_BYTES: u64 = 1 << 30;

#[derive(Debug, Default)]
struct Stateless;

impl LogState for Stateless {
    fn apply(&mut self, _: &BatchHeader, _: Option<Marker>) -> Option<Aborted> {
        None
    }

    fn truncate(&mut self, _: Offset) {}

    fn needed_batches(&self) -> Vec<Offset> {
        Vec::new()
    }

    fn encode(&self) -> Vec<u8> {
        Vec::new()
    }

    fn decode(_: &[u8]) -> Option<Self> {
        Some(Self)
    }
}

pub(crate) fn commit(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    // The last batch is large enough to bypass the journal.
    for (logs, records, value_bytes) in [(1, 1, 1024), (64, 1, 100), (64, 1, 1024), (1, 1000, 1024)]
    {
        let batch = sample::batch(records, value_bytes, Compression::None);
        let mut store = start(logs);
        group.throughput(Throughput::Elements(logs * records as u64));
        group.bench_function(format!("{logs} x {records} x {value_bytes} B"), |bencher| {
            bencher.iter(|| {
                let now = Instant::now();
                (0..logs).for_each(|log| append(&mut store, LogId(log), &batch, now));
                settle(&mut store, now);
            });
        });
        let log = store.log(LogId(0)).unwrap();
        assert_eq!(log.durable(), log.end(), "what was measured was committed");
    }
}

fn complete<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("the disk never waits")
}

fn start(logs: u64) -> Store<NullDisk, Stateless> {
    let (layout, config) = (Layout::new(Path::new("/")), Config::new(CACHE_BYTES));
    let replayed = complete(replay::<_, Stateless>(&NullDisk, &layout, &config, 1, CACHE_BYTES));
    let plan = replayed.unwrap().journals.remove(0);
    let mut store = complete(Store::start(NullDisk, layout, config, plan, 1)).unwrap();
    (0..logs).for_each(|log| store.create(LogId(log)));
    store
}

fn append(store: &mut Store<NullDisk, Stateless>, log: LogId, batch: &Bytes, now: Instant) {
    while !store.make_room(batch.len()) {
        settle(store, now);
    }
    let stamp = Stamp {
        base_offset: store.log(log).unwrap().end(),
        leader_epoch: LeaderEpoch(0),
        max_timestamp: sample::TIMESTAMP,
        log_append_time: false,
    };
    // The copy stands for the socket's read: the cache keeps a large batch only if it is unshared.
    let incoming = Incoming { batch: Bytes::copy_from_slice(batch), buffer_bytes: batch.len() };
    store.append(log, incoming, Some(&stamp), SEGMENT_BYTES, now);
}

fn settle(store: &mut Store<NullDisk, Stateless>, now: Instant) {
    while let Some(job) = store.poll_job(now) {
        store.handle_done(complete(job.run())).unwrap();
    }
    while store.poll_event().is_some() {}
}
