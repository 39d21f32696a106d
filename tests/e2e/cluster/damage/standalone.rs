//! A broker with no peer.

use std::fs;
use std::path::{Path, PathBuf};

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::ListOffsetsRequest;
use millrace_protocol::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use tempfile::TempDir;

use super::Harm::{Delete, Flip, Shorten};
use super::{FOR_EVER, SCRUBBING, SEGMENTS, fill, of_kind, records, segment};
use crate::client::Client;
use crate::cluster::console::Console;
use crate::process::{Process, broker_command, directory, until};

fn start(data: &Path, flags: &[&str]) -> (Process, Client) {
    let mut broker = Process::spawn(broker_command(data, 2).args(flags));
    let client = Client::connect(&broker.address());
    (broker, client)
}

/// The topics get the replica ids 1, 2 and so on.
fn filled(topics: &[&str]) -> TempDir {
    let data = directory();
    let (broker, mut client) = start(data.path(), &[]);
    for topic in topics {
        client.create(topic, 1, &[SEGMENTS, FOR_EVER]);
        fill(&mut client, topic);
    }
    broker.stop();
    data
}

fn replica(data: &TempDir, id: u8) -> PathBuf {
    data.path().join(format!("replicas/{id}"))
}

#[test]
fn damage_that_a_read_meets_takes_only_its_partition_offline() {
    let data = filled(&["epoch", "time", "sound"]);
    let (mut broker, mut client) = start(data.path(), &["--scrub-rate", "0"]);
    let (file, refusal) = (segment(&replica(&data, 1), 3), ErrorCode::KAFKA_STORAGE_ERROR);
    Flip(15).inflict(&file);
    assert_eq!(client.fetch("epoch", 0, 3).error_code, refusal);
    let line = broker.line_after("partition epoch-0 is offline: ");
    let command = format!("millrace log repair {}", data.path().display());
    for words in [file.to_str().unwrap(), "offsets 3 up to 6", &command] {
        assert!(line.contains(words), "{line}");
    }
    assert_eq!(client.produce("epoch", 0, b"x").0, refusal);

    Flip(500).inflict(&segment(&replica(&data, 2), 0));
    let partitions = vec![ListOffsetsPartition { timestamp: 0, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: "time".into(), partitions }];
    let found = client.call(&ListOffsetsRequest { topics, ..Default::default() });
    assert_eq!(found.topics[0].partitions[0].error_code, refusal);
    broker.line_after("partition time-0 is offline: ");

    assert!(client.values("sound", 0) == records());
    Console::at(broker.line_after("observer on ")).until("both are marked", |all| {
        ["epoch/0", "time/0", "sound/0"].map(|it| all.brokers(it, "unavailable").len()) == [1, 1, 0]
    });
}

#[test]
fn a_broken_commit_takes_only_its_own_partitions_offline() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    client.create("t", 3, &[]);
    for (partition, value) in [(0, b"first"), (1, b"hurt!"), (0, b"later")] {
        assert_eq!(client.produce("t", partition, value).0, ErrorCode::NONE);
    }
    drop(broker);
    let journal = of_kind(&data.path().join("journal"), "journal").remove(0);
    let at = fs::read(&journal).unwrap().windows(5).position(|bytes| bytes == b"hurt!");
    Flip(at.unwrap()).inflict(&journal);

    let (mut broker, mut client) = start(data.path(), &[]);
    assert!(broker.line_after("partition t-1 is offline: ").contains("from offset 0 on"));
    assert_eq!(client.values("t", 0), [b"first", b"later"]);
    assert_eq!(client.produce("t", 2, b"x"), (ErrorCode::NONE, 0));
}

#[test]
fn a_directory_that_has_lost_all_its_logs_does_not_pass_for_an_empty_one() {
    let data = filled(&["t"]);
    ["journal", "replicas", "roster"].iter().for_each(|it| Delete.inflict(&data.path().join(it)));
    let (_broker, mut client) = start(data.path(), &[]);
    assert_eq!(client.fetch("t", 0, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
}

#[test]
fn files_that_hold_no_records_are_made_again() {
    let topic = "with-a-name-that-fills-the-catalog";
    let data = filled(&[topic]);
    let (index, in_root) =
        (segment(&replica(&data, 1), 0).with_extension("index"), |it| data.path().join(it));
    let (same, identity) = ([index.clone(), in_root("catalog")], in_root("identity.toml"));
    // Its ports may change.
    let directory_id = || fs::read_to_string(&identity).unwrap().lines().nth(1).unwrap().to_owned();
    let id = directory_id();
    let checkpoints = of_kind(&replica(&data, 1), "checkpoint");
    let before = same.each_ref().map(|path| fs::read(path).unwrap());
    // In the identity, that byte is part of the directory's id.
    for harm in [Flip(30), Shorten(20), Delete] {
        same.iter().chain(&checkpoints).chain([&identity]).for_each(|path| harm.inflict(path));
        let (broker, mut client) = start(data.path(), SCRUBBING);
        assert!(client.values(topic, 0) == records());
        assert!(same.each_ref().map(|path| fs::read(path).unwrap()) == before, "{harm:?}");
        assert_eq!(directory_id(), id);

        harm.inflict(&index);
        until("it is rebuilt", || fs::read(&index).ok().filter(|found| *found == before[0]));
        checkpoints.iter().for_each(|path| harm.inflict(path));
        let is_whole = |path| fs::read(path).is_ok_and(|found| found.len() >= 4096);
        until("they are rewritten", || checkpoints.iter().all(is_whole).then_some(()));
        broker.stop();
    }
}

#[test]
fn a_running_broker_outlives_the_deletion_of_its_other_files() {
    let data = filled(&["t"]);
    let (broker, mut client) = start(data.path(), &[]);
    for name in ["journal", "roster", "catalog", "identity.toml"] {
        Delete.inflict(&data.path().join(name));
    }
    // Enough to need a second journal file.
    (0..7).for_each(|_| fill(&mut client, "t"));
    broker.stop();
    let (_broker, mut client) = start(data.path(), &[]);
    assert!(client.values("t", 0) == vec![records(); 8].concat());
}
