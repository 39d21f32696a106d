//! The files of a small store that was killed at work, and a store's loop on the simulated disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytes::Bytes;
use millrace_protocol::batch::{BatchBuilder, Compression, Stamp};
use millrace_protocol::{LeaderEpoch, Offset};
use millrace_shard::State;
use millrace_storage::inspect::Source;
use millrace_storage::simulation::SimulatedDisk;
use millrace_storage::{Config, Incoming, Layout, LogId, Restart, StorageError, Store, replay};

pub(super) const LOGS: [LogId; 3] = [LogId(1), LogId(2), LogId(3)];
pub(super) const JOURNAL_BYTES: u64 = 16 << 10;

pub(super) fn layout() -> Layout {
    Layout::new(Path::new("/"))
}

pub(super) struct Running {
    pub disk: SimulatedDisk,
    pub store: Store<SimulatedDisk, State>,
    now: Instant,
}

fn config() -> Config {
    Config {
        bypass_bytes: 5 << 10,
        first_journal_bytes: JOURNAL_BYTES,
        journal_file_bytes: 2 * JOURNAL_BYTES,
        ..Config::new(1 << 20)
    }
}

impl Running {
    /// Each start needs a seed of its own, which salts its journals.
    pub(super) fn start(disk: &SimulatedDisk, seed: u64) -> Result<Self, StorageError> {
        let started = disk.complete(async {
            let mut replayed = replay::<_, State>(disk, &layout(), &config(), 1, 1 << 20).await?;
            Store::start(disk.clone(), layout(), config(), replayed.journals.remove(0), seed).await
        });
        let store = started.expect("recovery ends")?;
        let mut running = Self { disk: disk.clone(), store, now: Instant::now() };
        LOGS.into_iter().for_each(|id| running.store.open(id));
        running.settle();
        Ok(running)
    }

    pub(super) fn settle(&mut self) {
        while let Some(job) = self.store.poll_job(self.now) {
            let done = self.disk.complete(job.run()).expect("a job ends");
            self.store.handle_done(done).expect("damage does not stop a running store");
        }
    }
}

pub(super) struct Image {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Every batch that was appended. No two logs share an offset.
    pub written: Vec<(LogId, Bytes)>,
    /// Where each log ends.
    pub ends: BTreeMap<LogId, Offset>,
}

impl Image {
    /// It has sealed segments, a deletion, a truncation, bypasses, records that only a journal
    /// holds, and records from before the truncation in a live journal.
    pub(super) fn make() -> Self {
        let disk = SimulatedDisk::new(1);
        let mut running = Running::start(&disk, 1).unwrap();
        for id in &LOGS[1..] {
            let (base, purged) = (Offset(1000 * id.0 as i64), Offset(0));
            running.store.restart(*id, Restart { base, purged, state: State::default() });
        }
        running.settle();

        let (mut random, mut written) = (fastrand::Rng::with_seed(1), Vec::new());
        for round in 0..8 {
            for id in LOGS {
                let mut value = vec![0; if id.0 == 1 && round % 3 == 0 { 5200 } else { 700 }];
                random.fill(&mut value);
                let codec = Compression::ALL[usize::from(round == 2)];
                let mut builder = BatchBuilder::new().compression(codec).producer(7, 0, round * 2);
                builder.push(1, Some(b"key"), Some(&value), &[]);
                builder.push(1, None, None, &[]);
                let mut batch = Vec::from(builder.finish());
                let base_offset = running.store.log(id).unwrap().end();
                let leader_epoch = LeaderEpoch(round / 3);
                Stamp { base_offset, leader_epoch, max_timestamp: 1, log_append_time: false }
                    .apply(&mut batch);
                let incoming = Incoming { buffer_bytes: batch.len(), batch: batch.into() };
                written.push((id, incoming.batch.clone()));
                running.store.append(
                    id,
                    incoming,
                    None,
                    [7000, 2500, 9000][id.0 as usize - 1],
                    running.now,
                );
            }
            running.settle();
            match round {
                3 => running.now += config().checkpoint_age,
                4 => running.store.delete_before(LOGS[1], Offset(2003)),
                5 => running.store.truncate(LOGS[2], Offset(3008)),
                _ => {}
            }
            running.settle();
        }

        let ends = LOGS.map(|id| (id, running.store.log(id).unwrap().end())).into();
        let [journals, logs] = layout().directories();
        let directories = LOGS.map(|id| logs.join(id.to_string())).into_iter().chain([journals]);
        let paths = directories
            .flat_map(|it| disk.names(&it).unwrap().into_iter().map(move |name| it.join(name)));
        let files = paths.map(|path| (path.clone(), disk.bytes(&path, 0, usize::MAX).unwrap()));
        Self { files: files.collect(), written, ends }
    }
}
