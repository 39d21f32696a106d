//! What the routes are made of, without a server. `tests/page` has the page itself.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use millrace_metadata::message::{CoreVitals, Vitals};
use millrace_metadata::{
    Address, BrokerId, ClusterId, Command, DirectoryId, Incarnation, NewTopic, Registration,
};
use millrace_protocol::TopicId;
use serde_json::json;

use super::census::Tally;
use super::*;

fn query(text: &str) -> Query {
    Query::parse(text).unwrap()
}

#[test]
fn a_query_is_decoded_and_a_bad_one_refused() {
    assert_eq!(query("topic=a+b%2F%c3%A9&other=1&bare").subject, "a b/é");
    assert!(query("filter=ORD").matches("Orders") && !query("filter=x").matches("Orders"));
    for bad in ["filter=%", "filter=%4", "filter=%zz", "filter=%ff", "skip=-1", "skip="] {
        assert!(Query::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_page_beyond_the_end_is_the_last() {
    let slice = |text: &str, count| query(text).slice(&Vec::from_iter(0..count), |row| json!(row));
    let last = json!({"rows": [24, 25], "skip": 24, "size": 12, "total": 26});
    assert_eq!(slice("skip=25", 26), last);
    assert_eq!(slice(&format!("skip={}", usize::MAX), 26), last);
    assert_eq!(slice("skip=5", 0)["rows"], json!([]));
}

#[test]
fn a_groups_name_is_visible_and_short() {
    assert_eq!(groups::shown("a\n\u{202e}<b>"), r"a\n\u{202e}<b>");
    assert_eq!(groups::shown(&"é".repeat(16_000)), "é".repeat(200) + "…");
}

#[test]
fn rates_leave_out_restarts_and_times_when_nobody_looked() {
    let (mut rates, start) = (Rates::default(), Instant::now());
    let mut take = |run: u8, second: u64| {
        let (bytes_in, busy_micros) = (1000 * second, 250_000 * second);
        let cores = vec![CoreVitals { bytes_in, busy_micros, ..Default::default() }; 2];
        let vitals = Vitals { uptime_micros: second * 1_000_000, cores, ..Default::default() };
        let now = start + Duration::from_secs(second);
        let active = rates.take(HashMap::from([(Incarnation([run; 16]), vitals)]), now);
        let points = rates.history(now).as_array().unwrap().len();
        (active.into_values().next().map(|it| (it.flow.bytes_in, it.busy)), points)
    };
    let steady = Some((2000.0, vec![Some(0.25); 2]));
    assert_eq!(take(1, 10), (None, 0));
    assert_eq!(take(1, 12), (steady.clone(), 1));
    assert_eq!(take(2, 14), (None, 1));
    assert_eq!(take(2, 100), (None, 1));
    assert_eq!((101..1000).map(|second| take(2, second)).last(), Some((steady, 301)));
}

#[tokio::test(start_paused = true)]
async fn a_memo_is_shared_and_then_freed() {
    let memo = Memo::new(Duration::from_secs(2));
    let first = Arc::downgrade(&memo.get(async { 1 }).await);
    assert_eq!(*memo.get(async { 2 }).await, 1);
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(first.upgrade().is_none());

    let held = memo.get(async { 3 }).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!((*held, *memo.get(async { 4 }).await), (3, 4));
}

fn registration(number: u8) -> Registration {
    let address = Address::new("localhost", number.into());
    Registration {
        cluster_id: None,
        broker_id: None,
        directory: DirectoryId([number; 16]),
        incarnation: Incarnation([number; 16]),
        reconnecting: false,
        client_address: address.clone(),
        internal_address: address,
        rack: None,
        cores: 2,
        was_cut: false,
        listeners: Vec::new(),
    }
}

#[test]
fn many_partitions_make_small_answers_with_trouble_first() {
    let (mut cluster, usage) = (Cluster::default(), Usage::default());
    cluster.apply(&Command::Found(ClusterId([1; 16])));
    for (number, topic, partitions) in [(1, "z-alone", 2), (2, "wide", 10_000)] {
        cluster.apply(&Command::Register(registration(number)));
        let topics = vec![(TopicId([number; 16]), NewTopic::new(topic, partitions))];
        cluster.apply(&Command::CreateTopics { topics, validate_only: false });
    }
    let broker = BrokerId(1);
    cluster.apply(&Command::Fence { broker, epoch: cluster.broker(broker).unwrap().epoch });

    let census = Tally::of(&cluster).census;
    assert_eq!((census.partitions, census.offline, census.under_replicated), (10_002, 2, 10_000));
    let list = topics::list(&cluster, &usage, &query(""));
    assert_eq!([0, 1].map(|row| &list["rows"][row]["name"]), ["z-alone", "wide"]);
    let end = topics::partitions(&cluster, &usage, &query("topic=wide&skip=9999"));
    assert_eq!((&end["total"], &end["rows"][3]["index"]), (&json!(10_000), &json!(9999)));
    assert!(list.to_string().len() + end.to_string().len() < 2000);
    assert_eq!(topics::partitions(&cluster, &usage, &query("topic=none"))["total"], 0);
}
