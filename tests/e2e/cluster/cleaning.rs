//! Followers that were away while their leader deleted or compacted records.

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{self, BatchBuilder};
use millrace_protocol::messages::DeleteRecordsRequest;
use millrace_protocol::messages::delete_records::{DeleteRecordsPartition, DeleteRecordsTopic};

use super::rig::{Rig, others};
use crate::client::{Client, outcome, produce};
use crate::process::until;

const TOPIC: &str = "t";

/// An idempotent producer's record number `sequence`. Returns its offset.
fn write(client: &mut Client, sequence: i32, key: u8, bytes: usize) -> i64 {
    let mut builder = BatchBuilder::new().producer(1, 0, sequence);
    builder.push(-1, Some(&[key]), Some(&vec![key; bytes]), &[]);
    let request = produce(TOPIC, 0, builder.finish());
    until("a write is taken", || match outcome(client.call(&request)) {
        (ErrorCode::NONE, offset) => Some(offset),
        _ => None,
    })
}

/// The offset and key of each record from `from` on. `None` if the broker refuses.
fn read(client: &mut Client, mut from: i64) -> Option<Vec<(i64, u8)>> {
    let mut records = Vec::new();
    loop {
        let row = Some(client.fetch(TOPIC, 0, from)).filter(|row| !row.error_code.is_error())?;
        let wanted = from;
        for (header, bytes) in batch::split(&row.records.concat()) {
            batch::visit(bytes, usize::MAX, |record| {
                let found = (record.offset.0, record.key.unwrap()[0]);
                records.extend(Some(found).filter(|(offset, _)| *offset >= wanted));
            })
            .unwrap();
            from = header.next_offset().0;
        }
        if from >= row.high_watermark {
            return Some(records);
        }
    }
}

/// A cluster in which a follower has only the first record, and is down. Gives the leader too.
fn with_absent_follower(settings: &[(&str, &str)]) -> (Rig, usize, usize) {
    let mut rig = Rig::start(1, 3);
    rig.client(1).create(TOPIC, 1, &[&[("segment.bytes", "1048576")], settings].concat());
    let leader = rig.client(1).until_leader(TOPIC, |_| true);
    write(&mut rig.client(leader), 0, 0, 10);
    let [absent, _] = others(leader);
    rig.kill_broker(absent);
    (rig, leader, absent)
}

/// Brings the follower back, and leaves nobody else to lead.
fn promote(rig: &mut Rig, absent: usize) -> Client {
    rig.start_broker(absent);
    let leader = rig.until_whole().leader("t/0").unwrap();
    let third = 6 - absent - leader;
    rig.kill_broker(third);
    rig.console().until("the broker is replaced", |all| all.does_without(third));
    rig.brokers.remove(&leader).unwrap().stop();
    rig.client(absent).until_leader(TOPIC, |leader| leader == absent);
    rig.start_broker(third);
    rig.client(absent)
}

#[test]
fn a_follower_behind_the_start_recovers_with_the_start_and_the_producers() {
    let (mut rig, leader, absent) = with_absent_follower(&[]);
    let mut client = rig.client(leader);
    (1..9).for_each(|sequence| {
        assert_eq!(write(&mut client, sequence, 1, 400_000), i64::from(sequence))
    });
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset: 6 }];
    let topics = vec![DeleteRecordsTopic { name: TOPIC.into(), partitions }];
    let mut deleted = client.call(&DeleteRecordsRequest { topics, timeout_ms: 60_000 });
    let row = deleted.topics.remove(0).partitions.remove(0);
    assert_eq!((row.error_code, row.low_watermark), (ErrorCode::NONE, 6));

    let mut client = promote(&mut rig, absent);
    assert_eq!(until("it serves", || read(&mut client, 6)), [(6, 1), (7, 1), (8, 1)]);
    assert_eq!(client.fetch(TOPIC, 0, 5).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    // A retry is recognised even though the follower never saw its batch.
    assert_eq!(write(&mut client, 4, 1, 400_000), 4);
}

#[test]
fn a_follower_catches_up_from_a_compacted_log() {
    let settings = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "200")];
    let (mut rig, leader, absent) = with_absent_follower(&settings);
    let mut client = rig.client(leader);
    for sequence in 1..20 {
        write(&mut client, sequence, 1 + sequence as u8 % 2, 100_000);
    }
    let compacted = vec![(0, 0), (18, 1), (19, 2)];
    until("the leader compacts", || read(&mut client, 0).filter(|it| *it == compacted));

    let mut client = promote(&mut rig, absent);
    assert_eq!(until("it serves", || read(&mut client, 0)), compacted);
    assert_eq!((write(&mut client, 16, 1, 100_000), write(&mut client, 20, 1, 10)), (16, 20));
}
