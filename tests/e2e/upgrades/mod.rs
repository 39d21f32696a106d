//! Data directories that earlier versions wrote must open whole. fixtures/README.md says how one
//! is made.

mod contents;
mod make;

use std::path::{Path, PathBuf};
use std::process::Command;

use millrace_client::{Client, Producer, ProducerConfig, Record, TransactionalProducer};

use crate::command::MILLRACE;
use crate::library::block_on;
use crate::process::{OBSERVER, Process, broker_command, directory};

/// What the directory held when it was made, as [`contents::describe`] gives it.
const EXPECTED: &str = "expected.txt";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/upgrades/fixtures")
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

/// The programs of a fixture. Its observer is embedded unless it has a directory of its own.
struct Site {
    broker: Process,
    _observer: Option<Process>,
}

impl Site {
    fn start(folder: &Path, cores: usize) -> Self {
        let mut command = broker_command(&folder.join("broker"), cores);
        // A fixture's offsets are as old as it is.
        command.args(["--memory", "64MiB", "--offsets-retention", "250000h"]);
        let observer = folder.join("observer").exists().then(|| {
            let mut observer = Command::new(OBSERVER);
            observer.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(folder.join("observer"));
            let mut observer = Process::spawn(&mut observer);
            command.arg(observer.line_after("Observer is listening on "));
            observer
        });
        Self { broker: Process::spawn(&mut command), _observer: observer }
    }

    async fn client(&mut self) -> Client {
        Client::connect(self.broker.address()).await.unwrap()
    }
}

fn check(archive: &Path) {
    let folder = directory();
    let folder = folder.path();
    run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(folder));
    let expected = std::fs::read_to_string(folder.join(EXPECTED)).unwrap();
    run(Command::new(MILLRACE).args(["log", "verify"]).arg(folder.join("broker")));

    // The second start reads whatever the first has migrated.
    for cores in [1, 3] {
        let mut site = Site::start(folder, cores);
        block_on(async {
            let client = site.client().await;
            let found = contents::describe(&client).await;
            for (found, expected) in found.lines().zip(expected.lines()) {
                assert_eq!(found, expected, "in {}", archive.display());
            }
            assert_eq!(found.len(), expected.len(), "in {}", archive.display());
            if cores > 1 {
                let end = contents::end(&client, "events", 0).await;
                let producer = Producer::new(&client, ProducerConfig::new()).unwrap();
                let receipt = producer.send(Record::new("events", "new").partition(0)).await;
                assert_eq!(receipt.unwrap().offset(), end);
                let init = TransactionalProducer::init(&client, "clerk", ProducerConfig::new());
                let mut producer = init.await.unwrap();
                let transaction = producer.begin().await.unwrap();
                let receipt = transaction.send(Record::new("events", "newer").partition(0)).await;
                assert_eq!(receipt.unwrap().offset(), end + 1);
                transaction.commit().await.unwrap();
            }
        });
        site.broker.stop();
    }
}

#[test]
fn every_fixture_opens_whole() {
    let files = std::fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let archives =
        Vec::from_iter(files.filter(|path| path.extension().is_some_and(|it| it == "gz")));
    assert!(archives.len() >= 2, "{archives:?}");
    archives.iter().for_each(|archive| check(archive));
}
