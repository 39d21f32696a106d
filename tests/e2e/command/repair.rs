//! `millrace log repair`, between two runs of a real broker.

use std::fs;
use std::path::Path;

use millrace_protocol::ErrorCode;
use serde_json::{Value, json};

use super::log::{column, dump, lines, log, start, tree};
use super::run;
use crate::process::{directory, until};

/// Flips a bit where `marker` first occurs in the directory's files that end in `extension`.
pub(crate) fn spoil(directory: &Path, extension: &str, marker: &[u8]) {
    let files = tree(directory)
        .into_iter()
        .filter(|(path, _)| path.extension() == Some(extension.as_ref()));
    for (path, (bytes, _)) in files {
        let mut bytes = bytes.unwrap();
        if let Some(at) = bytes.windows(marker.len()).position(|window| window == marker) {
            bytes[at] ^= 1;
            return fs::write(path, bytes).unwrap();
        }
    }
    panic!("no file holds the marker");
}

pub(crate) fn repair(data: &Path, flags: &[&str]) -> Vec<Value> {
    lines(&log("repair", data, &[flags, &["--json"]].concat()).bytes())
}

/// Each record of `t/0` as its offset and the start of its value.
pub(crate) fn consume(brokers: &str) -> Vec<(i64, String)> {
    let flags = ["consume", "t", "--json"];
    let record =
        |it: &Value| (it["offset"].as_i64().unwrap(), it["value"].as_str().unwrap()[..8].into());
    lines(&run(brokers, &flags).bytes()).iter().map(record).collect()
}

pub(crate) fn value(offset: i64, bytes: usize) -> Vec<u8> {
    let mut value = format!("record-{offset}").into_bytes();
    value.resize(bytes, b'.');
    value
}

pub(crate) fn records(offsets: &[i64]) -> Vec<(i64, String)> {
    offsets.iter().map(|offset| (*offset, format!("record-{offset}"))).collect()
}

#[test]
fn an_offline_partition_comes_back_with_every_other_record_at_its_offset() {
    let data = directory();
    let (data, (broker, mut client)) = (data.path(), start(data.path()));
    client.create("t", 1, &[("segment.bytes", "1048576")]);
    client.create("sound", 1, &[]);
    for offset in 0..7 {
        let bytes = if offset < 4 { 400_000 } else { 100 };
        assert_eq!(client.produce("t", 0, &value(offset, bytes)), (ErrorCode::NONE, offset));
    }
    log("repair", data, &[]).fails(&["a broker is running", "stop it"]);
    drop(client);
    broker.stop();
    assert_eq!(repair(data, &[])[0]["damaged"], 0);
    spoil(data, "log", b"record-0");
    spoil(data, "log", b"record-3");

    let (broker, mut client) = start(data);
    until("it is offline", || {
        _ = client.fetch("t", 0, 0);
        (client.fetch("t", 0, 5).error_code == ErrorCode::KAFKA_STORAGE_ERROR).then_some(())
    });
    drop(client);
    broker.stop();

    let before = tree(data);
    let rehearsal = log("repair", data, &["--dry-run"]);
    assert!(rehearsal.stderr.contains("from a peer"));
    assert!(
        rehearsal.ok().starts_with("t/0: would lose offset 0, offset 3; the next offset is 7\n")
    );
    assert!(tree(data) == before, "a dry run has changed the directory");

    let report = repair(data, &[]);
    assert_eq!(report[0]["lost"], json!([{ "start": 0, "end": 1 }, { "start": 3, "end": 4 }]));
    assert_eq!((&report[1]["partitions"], &report[1]["repaired"]), (&json!(2), &json!(1)));
    let originals = tree(&data.join(report[0]["originals"].as_str().unwrap()));
    let now = tree(data);
    for (path, (bytes, _)) in before.iter().filter(|(path, _)| !now.contains_key(*path)) {
        assert!(originals.values().any(|(kept, _)| kept == bytes), "{path:?} was not kept");
    }
    log("verify", data, &["--strict"]).ok();
    assert_eq!(repair(data, &[])[0]["damaged"], 0);
    assert_eq!(column(&dump(data, &["-t", "t"]), "end"), json!([7]));

    for end in [7, 8] {
        let (mut broker, mut client) = start(data);
        assert_eq!(client.produce("t", 0, &value(end, 100)), (ErrorCode::NONE, end));
        assert_eq!(consume(&broker.address()), records(&[1, 2, 4, 5, 6, 7, 8][..end as usize - 1]));
    }
}

#[test]
fn a_broken_commit_costs_only_its_record_with_or_without_a_start_in_between() {
    for starts in [false, true] {
        let data = directory();
        let (data, (broker, mut client)) = (data.path(), start(data.path()));
        client.create("t", 1, &[]);
        for offset in 0..4 {
            assert_eq!(client.produce("t", 0, &value(offset, 100)), (ErrorCode::NONE, offset));
        }
        drop(broker);
        spoil(data, "journal", b"record-1");
        if starts {
            let (_broker, mut client) = start(data);
            assert_eq!(client.fetch("t", 0, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
        }
        assert_eq!(repair(data, &[])[0]["lost"], json!([{ "start": 1, "end": 2 }]));
        let (mut broker, mut client) = start(data);
        assert_eq!(client.produce("t", 0, &value(4, 100)), (ErrorCode::NONE, 4));
        assert_eq!(consume(&broker.address()), records(&[0, 2, 3, 4]));
    }
}
