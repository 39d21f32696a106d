//! What consumers are shown of transactions.

use std::time::UNIX_EPOCH;

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::messages::fetch::PartitionData;
use millrace_protocol::messages::*;

use super::producer::{Producer, errors, fetch_committed, insist, kept, settled};
use crate::client::produce;
use crate::process::until;
use crate::secure::rig::{Secured, TlsClient};
use crate::secure::rules::requests;
use crate::secure::rules::scene::call_at;

fn row(client: &mut TlsClient, request: &FetchRequest) -> PartitionData {
    client.call(request).responses.remove(0).partitions.remove(0)
}

fn firsts(row: &PartitionData) -> Option<Vec<i64>> {
    Some(row.aborted_transactions.as_ref()?.iter().map(|it| it.first_offset).collect())
}

/// Without and with read_committed.
fn offsets(client: &mut TlsClient, timestamp: i64) -> [i64; 2] {
    [0, 1].map(|isolation_level| {
        let request =
            ListOffsetsRequest { isolation_level, ..requests::list_offsets("t", timestamp) };
        insist(client, &request).topics[0].partitions[0].offset
    })
}

fn check_view(client: &mut TlsClient) {
    let all = row(client, &fetch_committed("t", 0, 0));
    assert_eq!((all.last_stable_offset, all.high_watermark), (6, 8));
    assert_eq!((kept(&all), firsts(&all)), (vec!["kept".into()], Some(vec![0, 4])));
    let mut small = fetch_committed("t", 0, 0);
    small.topics[0].partitions[0].partition_max_bytes = 1;
    assert_eq!(firsts(&row(client, &small)), Some(vec![0]));
    let end = row(client, &fetch_committed("t", 0, 6));
    assert_eq!((firsts(&end), end.records.concat()), (Some(vec![]), Vec::<u8>::new()));
    let plain = client.fetch("t", 0, 0);
    assert_eq!((plain.last_stable_offset, firsts(&plain), kept(&plain).len()), (6, None, 5));

    assert_eq!(offsets(client, -1), [8, 6]);
    // Only the markers have a time after 0.
    assert_eq!(offsets(client, 1), [1, 1]);
    let producers = client.call(&requests::producers("t")).topics.remove(0).partitions.remove(0);
    let [producer] = &producers.active_producers[..] else { panic!("{producers:?}") };
    assert!(producer.current_txn_start_offset == 6 && producer.coordinator_epoch >= 0);
}

#[test]
fn read_committed_stops_at_an_open_transaction_in_the_cache_and_on_disk() {
    let mut broker = Secured::start(&[]);
    let client = &mut broker.admin();
    client.create("t", 1, &[("retention.ms", "-1")]);
    let mut producer = Producer::start(client, "p");
    for (value, committed) in [("lost", false), ("kept", true), ("gone", false)] {
        insist(client, &producer.produce("t", 0, value));
        producer.finish(client, committed);
    }
    insist(client, &producer.produce("t", 0, "open"));
    let future = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + 600_000;
    let mut builder = BatchBuilder::new();
    builder.push(future, None, Some(b"plain"), &[]);
    insist(client, &produce("t", 0, builder.finish()));
    check_view(client);
    assert_eq!([offsets(client, future), offsets(client, -3)], [[7, -1]; 2]);

    let unknown = FetchRequest { isolation_level: 2, ..fetch_committed("t", 0, 0) };
    let refused = call_at(client, 4, &unknown).responses.remove(0).partitions.remove(0);
    assert_eq!(refused.error_code, ErrorCode::INVALID_REQUEST);
    let unknown = ListOffsetsRequest { isolation_level: -1, ..requests::list_offsets("t", -1) };
    assert_eq!(errors(client, &unknown), "INVALID_REQUEST");

    broker.process.stop();
    (broker.process, broker.address) = broker.keys.start(&[]);
    let client = &mut broker.admin();
    check_view(client);
    producer.finish(client, true);
    let values = until("the marker is written", || settled(client, "t", 0));
    assert_eq!(values, ["kept", "open", "plain"]);
}

#[test]
fn a_session_follows_the_stable_offset_and_a_change_of_level() {
    let broker = Secured::start(&[]);
    let (client, consumer) = (&mut broker.admin(), &mut broker.admin());
    client.create("t", 1, &[]);
    let mut producer = Producer::start(client, "p");
    insist(client, &producer.produce("t", 0, "x"));

    let opened = consumer.call(&FetchRequest { session_epoch: 0, ..fetch_committed("t", 0, 0) });
    let (session_id, mut session_epoch) = (opened.session_id, 0);
    let mut next = |isolation_level, max_wait_ms| {
        session_epoch += 1;
        let request = FetchRequest { min_bytes: 1, max_wait_ms, ..Default::default() };
        FetchRequest { session_id, session_epoch, isolation_level, ..request }
    };
    let news = |response: FetchResponse| {
        assert_eq!(response.error_code, ErrorCode::NONE);
        let rows = response.responses.iter().flat_map(|topic| &topic.partitions);
        Vec::from_iter(
            rows.map(|row| (row.last_stable_offset, row.high_watermark, kept(row).len())),
        )
    };
    assert_eq!(news(opened), [(0, 1, 0)]);
    assert_eq!(news(consumer.call(&next(1, 0))), []);
    assert_eq!(news(consumer.call(&next(0, 0))), [(0, 1, 1)]);
    assert_eq!(news(consumer.call(&next(1, 0))), []);
    consumer.send(&next(1, i32::MAX));
    producer.finish(client, true);
    assert_eq!(news(consumer.try_receive::<FetchRequest>().unwrap()), [(2, 2, 1)]);
}

#[test]
fn an_offset_in_an_open_transaction_is_unstable() {
    let broker = Secured::start(&[]);
    let client = &mut broker.admin();
    client.create("t", 1, &[]);
    let mut producer = Producer::start(client, "p");
    insist(client, &requests::find_coordinator(0, &["g"]));
    insist(client, &producer.commit("g", &["t"]));
    let stable = OffsetFetchRequest { require_stable: true, ..requests::offsets("g", &["t"]) };
    let offset = |client: &mut TlsClient, request: &OffsetFetchRequest| {
        let row = client.call(request).groups.remove(0).topics.remove(0).partitions.remove(0);
        (row.error_code, row.committed_offset)
    };
    let plain = OffsetFetchRequest { require_stable: false, ..stable.clone() };
    assert_eq!(offset(client, &plain), (ErrorCode::NONE, -1));
    assert_eq!(offset(client, &stable), (ErrorCode::UNSTABLE_OFFSET_COMMIT, -1));
    let old = call_at(client, 7, &stable).topics.remove(0).partitions.remove(0);
    assert_eq!(old.error_code, ErrorCode::UNSTABLE_OFFSET_COMMIT);
    producer.finish(client, true);
    until("the offset counts", || (offset(client, &stable) == (ErrorCode::NONE, 1)).then_some(()));
}
