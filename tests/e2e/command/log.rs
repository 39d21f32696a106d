//! `millrace log`, on directories that real brokers left behind.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{BatchBuilder, BatchHeader, Compression};
use millrace_protocol::messages::end_txn::EndTxnRequest;
use millrace_protocol::messages::find_coordinator::FindCoordinatorRequest;
use millrace_protocol::messages::init_producer_id::InitProducerIdRequest;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Outcome, run};
use crate::client::{Client, outcome, produce};
use crate::process::{Process, broker_command, directory, until};

pub(super) fn log(action: &str, data: &Path, flags: &[&str]) -> Outcome {
    run("unused", &[&["log", action, data.to_str().unwrap()], flags].concat())
}

pub(super) fn lines(output: &[u8]) -> Vec<Value> {
    str::from_utf8(output).unwrap().lines().map(|it| serde_json::from_str(it).unwrap()).collect()
}

pub(super) fn dump(data: &Path, flags: &[&str]) -> Vec<Value> {
    lines(&log("dump", data, &[flags, &["--json"]].concat()).bytes())
}

pub(super) fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

/// Every file and directory, with its contents and the time of its last change.
pub(super) fn tree(path: &Path) -> BTreeMap<PathBuf, (Option<Vec<u8>>, SystemTime)> {
    let changed = path.metadata().unwrap().modified().unwrap();
    let mut all = BTreeMap::from([(path.into(), (fs::read(path).ok(), changed))]);
    for entry in fs::read_dir(path).into_iter().flatten() {
        all.extend(tree(&entry.unwrap().path()));
    }
    all
}

fn set_modes(path: &Path, mode: u32) {
    for path in tree(path).keys() {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
}

pub(super) fn start(data: &Path) -> (Process, Client) {
    let mut broker = Process::spawn(&mut broker_command(data, 2));
    let client = Client::connect(&broker.address());
    (broker, client)
}

#[test]
fn a_killed_broker_s_records_are_shown_as_it_would_serve_them_and_nothing_changes() {
    let data = directory();
    let (broker, mut client) = start(data.path());
    client.create("gone", 1, &[]);
    client.produce("gone", 0, b"deleted");
    client.delete("gone");
    client.create("orders", 3, &[]);
    let mut builder = BatchBuilder::new().compression(Compression::Zstd);
    builder.push(1000, Some(b"k"), Some(b"\x1b[2J\xc2\x9b\""), &[("h", Some(b"\xff"))]);
    builder.push(2000, Some(b"k"), None, &[]);
    assert_eq!(outcome(client.call(&produce("orders", 1, builder.finish()))), (ErrorCode::NONE, 0));
    for value in [&b"small"[..], &[b'x'; 300_000], b"last"] {
        assert_eq!(client.produce("orders", 0, value).0, ErrorCode::NONE);
    }
    for action in ["dump", "verify"] {
        log(action, data.path(), &[]).fails(&["a broker is running", "stop it"]);
    }
    drop(broker);

    let data = data.path();
    set_modes(data, 0o555);
    let before = tree(data);
    let partitions = dump(data, &[]);
    assert_eq!(column(&partitions, "topic"), json!(["orders", "orders", "orders"]));
    assert_eq!(column(&partitions, "end"), json!([3, 2, 0]));
    assert!(log("dump", data, &[]).ok().starts_with("TOPIC   PARTITION  REPLICA  START  END"));
    assert_eq!(column(&dump(data, &["--segments"]), "partition"), json!([0, 1]));

    let one = ["-t", "orders", "-p", "1"];
    assert_eq!(
        log("dump", data, &[&one[..], &["--records"]].concat()).ok(),
        "orders/1 0 1970-01-01T00:00:01.000Z key=\"k\" value=\"\\x1b[2J\\u{9b}\\\"\" \"h\"=\"\\xff\"\n\
         orders/1 1 1970-01-01T00:00:02.000Z key=\"k\" value=null\n"
    );
    let records = dump(data, &[&one[..], &["--records", "--to", "0"]].concat());
    assert_eq!(
        column(&records, "headers"),
        json!([[{ "key": "h", "value": { "base64": "/w==" } }]])
    );
    let batches = log("dump", data, &[&one[..], &["--batches"]].concat()).ok();
    assert!(batches.starts_with("orders/1 offsets 0-1: records 2,") && batches.contains("zstd"));
    assert_eq!(column(&dump(data, &["--records", "--from", "2"]), "value"), json!(["last"]));
    let shown = dump(data, &["--records", "-t", "orders", "-p", "0"]);

    let report = log("verify", data, &["--strict"]).ok();
    assert!(report.contains("batches 4, records 5") && report.contains("damage 0"), "{report}");
    log("dump", data, &["-t", "gone"]).fails(&["no topic gone"]);
    log("dump", data, &["-t", "orders", "-p", "0,7"]).fails(&["no partition orders/7"]);
    log("dump", data, &["--records", "--from", "2", "--to", "1"]).fails(&["--from 2"]);
    assert!(tree(data) == before, "the directory has changed");

    set_modes(data, 0o755);
    let served = start(data).1.values("orders", 0);
    let served = served.iter().map(|value| str::from_utf8(value).unwrap());
    assert_eq!(column(&shown, "value"), Value::from_iter(served));
}

#[test]
fn markers_are_shown_as_batches_and_not_as_records() {
    let data = directory();
    let (broker, mut client) = start(data.path());
    client.create("t", 1, &[]);
    let (name, coordinator_keys) = (Some(String::from("app")), vec!["app".into()]);
    let find = FindCoordinatorRequest { key_type: 1, coordinator_keys, ..Default::default() };
    let init = InitProducerIdRequest {
        transactional_id: name.clone(),
        transaction_timeout_ms: 60_000,
        ..Default::default()
    };
    let issued = until("the coordinator answers", || {
        client.call(&find);
        Some(client.call(&init)).filter(|response| response.error_code == ErrorCode::NONE)
    });
    let (producer_id, mut producer_epoch) = (issued.producer_id, issued.producer_epoch);
    for committed in [true, false] {
        let mut builder =
            BatchBuilder::new().producer(producer_id, producer_epoch, 0).transactional();
        builder.push(0, None, Some(b"value"), &[]);
        let mut request = produce("t", 0, builder.finish());
        request.transactional_id.clone_from(&name);
        assert_eq!(outcome(client.call(&request)).0, ErrorCode::NONE);
        let transactional_id = "app".into();
        let ended = client.call(&EndTxnRequest {
            transactional_id,
            producer_id,
            producer_epoch,
            committed,
        });
        assert_eq!(ended.error_code, ErrorCode::NONE);
        producer_epoch = ended.producer_epoch;
    }
    until("both markers are written", || {
        (client.fetch("t", 0, 0).high_watermark == 4).then_some(())
    });
    drop(broker);

    let data = data.path();
    let batches = dump(data, &["-t", "t", "--batches"]);
    assert_eq!(column(&batches, "transactional"), json!([true, true, true, true]));
    let marker = |outcome| json!({ "outcome": outcome, "coordinator_epoch": 0 });
    assert_eq!(column(&batches, "marker"), json!([null, marker("commit"), null, marker("abort")]));
    let text = log("dump", data, &["-t", "t", "--batches", "--from", "2"]).ok();
    assert!(
        text.contains(&format!("producer {producer_id}:1, sequence 0, transactional, ")),
        "{text}"
    );
    assert!(text.contains(":2, abort marker, coordinator epoch 0, 78 bytes"), "{text}");
    assert_eq!(column(&dump(data, &["-t", "t", "--records"]), "offset"), json!([0, 2]));
    log("verify", data, &["--strict"]).ok();
}

/// Two segments of two batches, after a clean stop.
fn stopped() -> (TempDir, PathBuf) {
    let data = directory();
    let (broker, mut client) = start(data.path());
    client.create("t", 1, &[("segment.bytes", "1048576")]);
    for _ in 0..4 {
        assert_eq!(client.produce("t", 0, &[b'x'; 400_000]).0, ErrorCode::NONE);
    }
    drop(client);
    broker.stop();
    let replica = Path::new("replicas").join(dump(data.path(), &[])[0]["replica"].to_string());
    (data, replica)
}

#[test]
fn harm_to_each_kind_of_file_is_named() {
    let (data, replica) = stopped();
    let data = data.path();
    assert_eq!(log("verify", data, &["--strict"]).ok().lines().count(), 1);
    let files = [
        (replica.join("00000000000000000000.log"), "damage"),
        (replica.join("00000000000000000002.log"), "damage"),
        (replica.join("00000000000000000000.index"), "warning"),
        (replica.join("0.checkpoint"), "warning"),
        (replica.join("1.checkpoint"), "warning"),
        ("catalog".into(), "warning"),
        ("identity.toml".into(), "warning"),
        ("identity-copy.toml".into(), "warning"),
        ("observer/log".into(), "damage"),
    ];
    for (file, severity) in files {
        let path = data.join(&file);
        let sound = fs::read(&path).unwrap();
        let mut flipped = sound.clone();
        flipped[18] ^= 0x80;
        for harmed in [Some(&flipped[..]), Some(&sound[..18]), None] {
            harmed.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
            let report = log("verify", data, &["--json"]);
            let findings = lines(&report.stdout);
            let is_named = |it: &Value| it["file"] == json!(file) && it["severity"] == severity;
            assert!(findings.iter().any(is_named), "{file:?}: {findings:#?}");
            assert_eq!(report.status.code(), Some((severity == "damage").into()), "{findings:#?}");
            assert_eq!(log("verify", data, &["--strict"]).status.code(), Some(1));
        }
        fs::write(&path, sound).unwrap();
    }
}

#[test]
fn a_dump_goes_on_past_a_raised_epoch_and_fails_at_the_end() {
    let (data, replica) = stopped();
    let (data, file) = (data.path(), replica.join("00000000000000000000.log"));
    let byte = dump(data, &["--batches"])[1]["byte"].as_u64().unwrap();
    let mut bytes = fs::read(data.join(&file)).unwrap();
    bytes[byte as usize + 14] ^= 1;
    fs::write(data.join(&file), bytes).unwrap();

    let place = format!("damage: t/0, {}, byte {byte}, offset 1: ", file.display());
    let partial = log("dump", data, &["--records", "--json"]);
    assert_eq!(column(&lines(&partial.stdout), "offset"), json!([0, 2, 3]));
    partial.fails(&[&place, "leader epoch", "incomplete"]);
    assert_eq!(column(&dump(data, &["--records", "--to", "0"]), "offset"), json!([0]));
    assert!(log("verify", data, &[]).stdout.starts_with(place.as_bytes()));
}

#[test]
fn a_lost_catalog_costs_only_the_names_until_the_next_start() {
    let (data, replica) = stopped();
    let (data, id) = (data.path(), replica.file_name().unwrap().to_str().unwrap());
    fs::write(data.join("catalog"), "garbage").unwrap();
    fs::write(data.join("\x1b[2J"), "").unwrap();
    assert_eq!(column(&dump(data, &[]), "topic"), json!([null]));
    assert_eq!(dump(data, &["--batches", "--replica", id]).len(), 4);
    assert!(log("verify", data, &[]).ok().contains("warning: \\x1b[2J: not a file of"));
    start(data).0.stop();
    assert_eq!(column(&dump(data, &[]), "topic"), json!(["t"]));
}

#[test]
fn a_compacted_log_is_sound() {
    let data = directory();
    let (broker, mut client) = start(data.path());
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    client.create("t", 1, &settings);
    let mut sent = 0;
    until("a segment is compacted", || {
        let mut builder = BatchBuilder::new();
        builder.push(sent, Some(b"key"), Some(b"value"), &[]);
        assert_eq!(outcome(client.call(&produce("t", 0, builder.finish()))).0, ErrorCode::NONE);
        sent += 1;
        let first = client.fetch("t", 0, 0).records.concat();
        BatchHeader::view(&first)?.is_compacted().then_some(())
    });
    drop(broker);
    assert!(dump(data.path(), &["--segments"]).iter().any(|it| it["compacted"] == true));
    let records = dump(data.path(), &["--records"]);
    assert!(records.len() < sent as usize && records.last().unwrap()["offset"] == sent - 1);
    assert!(log("verify", data.path(), &[]).ok().contains("damage 0"));
}

#[test]
fn what_is_no_data_directory_is_refused() {
    let data = directory();
    log("verify", data.path(), &[]).fails(&["not a broker's data directory"]);
    log("dump", &data.path().join("absent"), &[]).fails(&["absent", "No such file"]);
    assert_eq!(tree(data.path()).len(), 1);
    let checksum = millrace_protocol::crc32c(b"format = 2\n");
    let newer = format!("format = 2\nchecksum = \"{checksum:08x}\"\n");
    fs::write(data.path().join("identity.toml"), newer).unwrap();
    log("dump", data.path(), &[]).fails(&["newer Millrace"]);
}
