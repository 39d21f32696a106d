//! Writing a fixture with this version.

use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use millrace_client::{
    Admin, Client, Consumer, ConsumerConfig, Header, Isolation, NewTopic, Producer, ProducerConfig,
    Record, SettingChange, TopicPartition, TransactionalProducer,
};

use super::{EXPECTED, Site, check, contents, fixtures, run};
use crate::library::block_on;
use crate::process::{PATIENCE, directory};

/// Nothing in a fixture may expire, however old it gets.
fn lasting(name: &str) -> NewTopic {
    lasting_in(name, "4096")
}

fn lasting_in(name: &str, segment_bytes: &str) -> NewTopic {
    let topic = NewTopic::new(name).setting("retention.ms", "-1");
    topic
        .setting("internal.segment.bytes", segment_bytes)
        .setting("segment.ms", i64::MAX.to_string())
}

/// A batch to each record, so that small segments roll.
async fn write(client: &Client, topic: &str, numbers: Range<u32>, codec: &str) {
    let config = ProducerConfig::new().compression(codec.parse().unwrap());
    let producer = Producer::new(client, config).unwrap();
    for number in numbers {
        let record = Record::new(topic, format!("value {number} ").repeat(20));
        let record = record
            .key(format!("key {}", number % 11))
            .header(Header::new("codec", codec.to_owned()));
        producer.send(record).await.unwrap();
    }
}

/// Every `period`th is committed, and the others are aborted.
async fn transact(client: &Client, numbers: Range<u32>, period: u32) -> TransactionalProducer {
    let init = TransactionalProducer::init(client, "clerk", ProducerConfig::new());
    let mut producer = init.await.unwrap();
    for number in numbers {
        let transaction = producer.begin().await.unwrap();
        transaction.send(Record::new("ledger", number.to_string())).await.unwrap();
        match number % period {
            0 => transaction.commit().await.unwrap(),
            _ => transaction.abort().await.unwrap(),
        }
    }
    producer
}

/// What a clean stop then leaves in segments and checkpoints.
async fn write_settled(client: &Client) {
    let admin = Admin::new(client);
    let compacted = lasting("table").setting("cleanup.policy", "compact");
    let compacted = compacted.setting("min.cleanable.dirty.ratio", "0");
    for topic in [
        lasting("events").partitions(2),
        lasting("trimmed"),
        lasting("empty"),
        lasting("gone"),
        lasting_in("ledger", "100000"),
        compacted,
    ] {
        admin.create_topic(topic).await.unwrap();
    }
    admin.grow_topic("events", 3).await.unwrap();
    for (round, codec) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
        for topic in ["events", "trimmed", "table", "gone"] {
            write(client, topic, round * 20..round * 20 + 20, codec).await;
        }
    }
    // Enough to fill a file of aborted transactions.
    transact(client, 0..2_200, 50).await;
    admin.delete_topic("gone").await.unwrap();
    admin.delete_records([(TopicPartition::new("trimmed", 0), 45)]).await.unwrap();

    // Compaction is then switched off, so that the contents are the same whenever they are read.
    let table = TopicPartition::new("table", 0);
    while contents::records(client, &table, Isolation::Uncommitted).await.1.len() > 60 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let switch = SettingChange::set("cleanup.policy", "delete");
    admin.alter_topic_settings("table", [switch]).await.unwrap();
    // The observer takes a snapshot after 1,000 entries.
    for count in 0..1_010 {
        let change = SettingChange::set("max.message.bytes", (2_000_000 + count).to_string());
        admin.alter_topic_settings("empty", [change]).await.unwrap();
    }

    let mut member = Consumer::new(client, ConsumerConfig::new().group("readers")).unwrap();
    member.subscribe(["events"]).await.unwrap();
    assert!(!member.poll(PATIENCE).await.unwrap().is_empty());
    member.close().await.unwrap();
}

/// What SIGKILL then leaves in the journal, and in a segment past its checkpoint.
async fn write_fresh(client: &Client) {
    let admin = Admin::new(client);
    admin.create_topic(lasting("journalled")).await.unwrap();
    let producer = Producer::new(client, ProducerConfig::new()).unwrap();
    producer.send(Record::new("events", vec![b'x'; 300_000]).partition(1)).await.unwrap();
    producer.send(Record::tombstone("table", "key 3")).await.unwrap();
    write(client, "events", 100..110, "none").await;
    write(client, "journalled", 0..5, "none").await;
    admin.set_offsets("auditors", [(TopicPartition::new("journalled", 0), 3)]).await.unwrap();
}

fn make(archive: &Path, has_own_observer: bool) {
    let folder = directory();
    let folder = folder.path();
    if has_own_observer {
        std::fs::create_dir(folder.join("observer")).unwrap();
    }
    let mut site = Site::start(folder, 2);
    block_on(async { write_settled(&site.client().await).await });
    let Site { broker, _observer: observer } = site;
    broker.stop();
    drop(observer);

    let mut site = Site::start(folder, 2);
    let expected = block_on(async {
        let client = site.client().await;
        write_fresh(&client).await;
        let mut producer = transact(&client, 2_200..2_206, 2).await;
        let open = producer.begin().await.unwrap();
        open.send(Record::new("ledger", "open")).await.unwrap();
        let expected = contents::describe(&client).await;
        drop(site);
        expected
    });
    std::fs::write(folder.join(EXPECTED), expected).unwrap();
    let flags = ["--sort=name", "--numeric-owner", "--owner=0", "--group=0", "--sparse", "-czf"];
    run(Command::new("tar")
        .arg("--exclude=reserve")
        .args(flags)
        .arg(archive)
        .arg("-C")
        .arg(folder)
        .arg("."));
    check(archive);
}

#[test]
#[ignore = "it adds files to the repository"]
fn fixtures_of_this_version() {
    let name = std::env::var("MILLRACE_FIXTURE").expect("MILLRACE_FIXTURE names the new fixtures");
    for (shape, has_own_observer) in [("standalone", false), ("cluster", true)] {
        let archive = fixtures().join(format!("{name}-{shape}.tar.gz"));
        assert!(!archive.exists(), "{} is never replaced", archive.display());
        make(&archive, has_own_observer);
    }
}
