//! The broker's metrics are true, whatever clients call things.

use std::io::Write;

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::BatchBuilder;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::messages::{FindCoordinatorRequest, OffsetCommitRequest};

use super::http::{Metrics, get, url_of};
use crate::client::{Client, frame, outcome, produce};
use crate::cluster::rig::{Rig, THREE, others};
use crate::process::{Process, broker_command, directory, until};

fn commit_request(group: &str, committed_offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions }];
    OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }
}

/// Commits an offset for `t/0`, and gives the group's coordinator.
fn commit(client: &mut Client, group: &str, offset: i64) -> usize {
    let find =
        FindCoordinatorRequest { coordinator_keys: vec![group.into()], ..Default::default() };
    until("the offset is committed", || {
        let found = client.call(&find).coordinators.pop().filter(|it| !it.error_code.is_error())?;
        let mut coordinator = Client::connect(&format!("{}:{}", found.host, found.port));
        let response = coordinator.call(&commit_request(group, offset));
        (response.topics[0].partitions[0].error_code == ErrorCode::NONE)
            .then_some(found.node_id as usize)
    })
}

#[test]
fn counts_equal_what_was_done_and_are_all_in_the_manual() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
    let (address, url) = (broker.address(), url_of(&mut broker));
    let mut client = Client::connect(&address);
    client.create("t", 4, &[]);
    let (mut batch_bytes, mut frame_bytes) = (0, 0);
    for (partition, size) in [(0, 10), (1, 100), (2, 1000), (3, 100_000)] {
        let mut builder = BatchBuilder::new();
        for _ in 0..3 {
            builder.push(0, None, Some(&vec![7; size]), &[]);
        }
        let batch = builder.finish();
        batch_bytes += batch.len();
        let request = produce("t", partition, batch);
        frame_bytes += frame(&request).len() - 4;
        assert_eq!(outcome(client.call(&request)), (ErrorCode::NONE, 0));
        assert_eq!(client.values("t", partition).len(), 3);
    }
    assert_eq!(client.fetch("t", 0, 99).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    let mut confused = Client::connect(&address);
    confused.0.write_all(b"\0\0\0\x0a\x7f\x7f\0\0\0\0\0\0\0\0").unwrap();
    assert!(confused.is_closed());
    drop(confused);

    let metrics = until("the closed connection is counted", || {
        Some(Metrics::scrape(&url, &[])).filter(|it| it.sum("connections", &[]) == 1.0)
    });
    let (produces, topic) = (("api", "Produce"), ("topic", "t"));
    let expected: [(_, &[_], _); 18] = [
        ("ready", &[], 1),
        ("requests_total", &[produces], 4),
        ("requests_total", &[("api", "Fetch")], 5),
        ("core_requests_total", &[], 10),
        ("request_bytes_total", &[produces], frame_bytes),
        ("request_duration_seconds_count", &[produces], 4),
        ("request_duration_seconds_bucket", &[produces, ("le", "+Inf")], 4),
        ("request_errors_total", &[], 1),
        ("request_errors_total", &[("api", "Fetch"), ("error", "OFFSET_OUT_OF_RANGE")], 1),
        ("closed_connections_total", &[("reason", "unknown_api")], 1),
        ("produced_records_total", &[], 12),
        ("topic_produced_records_total", &[topic], 12),
        ("topic_produced_bytes_total", &[topic], batch_bytes),
        ("topic_fetched_bytes_total", &[topic], batch_bytes),
        ("replicas", &[("core", "1")], 2),
        ("leaders", &[], 4),
        ("under_replicated_partitions", &[], 0),
        ("disk_full", &[], 0),
    ];
    for (name, labels, value) in expected {
        assert!(!metrics.values(name, labels).is_empty(), "{name} {labels:?} is missing");
        assert_eq!(metrics.sum(name, labels), value as f64, "{name} {labels:?}");
    }
    assert!(metrics.sum("topic_stored_bytes", &[topic]) >= batch_bytes as f64);
    for (name, labels) in [
        ("sync_duration_seconds_count", &[("file", "journal")][..]),
        ("sync_duration_seconds_count", &[("file", "segment")]),
        ("request_duration_seconds_sum", &[produces]),
        ("core_busy_seconds_total", &[("core", "1")]),
        ("memory_used_bytes", &[("pool", "cache")]),
        ("disk_free_bytes", &[]),
    ] {
        assert!(metrics.sum(name, labels) > 0.0, "{name} {labels:?}");
    }

    commit(&mut client, "g", 1);
    let manual = include_str!("../../../docs/monitoring.md");
    for (name, _) in Metrics::scrape(&url, &[]).0.keys() {
        let family = ["_bucket", "_count", "_sum"].iter().find_map(|it| name.strip_suffix(it));
        let shown = family.unwrap_or(name).trim_start_matches("millrace_");
        assert!(manual.contains(&format!("`{shown}`")), "{name} is not in docs/monitoring.md");
    }

    // A deleted topic's series go, but what it was sent stays in the sums.
    client.delete("t");
    let metrics = Metrics::scrape(&url, &[]);
    assert!(metrics.values("topic_produced_records_total", &[topic]).is_empty());
    assert!(metrics.sum("produced_records_total", &[]) >= 12.0);
}

#[test]
fn groups_have_their_lag_whatever_their_names_and_however_many() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
    let (mut client, url) = (Client::connect(&broker.address()), url_of(&mut broker));
    client.create("t", 1, &[]);
    (0..9).for_each(|offset| assert_eq!(client.produce("t", 0, b"x").1, offset));
    let forger = "a\"} 1\nmillrace_ready{x=\"\\";
    let names = [(forger, forger), ("\u{1b}[2J\r", r"\u{1b}[2J\u{d}"), ("<b>é", "<b>é")];
    for (offset, (name, _)) in (0..).zip(names) {
        commit(&mut client, name, offset);
    }
    commit(&mut client, "ahead", 1000);
    let metrics = Metrics::scrape(&url, &[]);
    let lag = |group| metrics.values("group_lag", &[("group", group), ("topic", "t")]);
    assert_eq!(names.map(|(_, label)| lag(label)), [[9.0], [8.0], [7.0]]);
    assert_eq!((lag("ahead"), metrics.values("ready", &[])), (vec![0.0], vec![1.0]));

    let metrics = until("a thousand more groups have committed", || {
        (0..1000).for_each(|number| client.send(&commit_request(&format!("g{number}"), 8)));
        (0..1000).for_each(|_| drop(client.try_receive::<OffsetCommitRequest>().unwrap()));
        Some(Metrics::scrape(&url, &[])).filter(|it| it.sum("groups", &[]) == 1004.0)
    });
    assert_eq!(metrics.values("group_lag", &[]).len(), 1000);
    assert_eq!(metrics.sum("omitted_series", &[("kind", "group_lag")]), 4.0);
    assert_eq!(metrics.values("group_lag", &[("group", forger)]), [9.0]);
}

#[test]
fn in_a_cluster_lag_crosses_brokers_and_a_lost_replica_shows() {
    let mut rig = Rig::start(1, 3);
    rig.console().run("BALANCE PAUSE");
    rig.client(1).create("t", 1, &[("min.insync.replicas", "3")]);
    let leader = rig.client(1).until_leader("t", |_| true);
    for offset in 0..5 {
        assert_eq!(rig.client(leader).produce_as_leader("t", b"x"), (ErrorCode::NONE, offset));
    }
    let urls = THREE.map(|id| url_of(rig.brokers.get_mut(&id).unwrap()));
    let scrape = |id: usize| Metrics::scrape(&urls[id - 1], &[]);
    let groups = [("a", 1), ("b", 2), ("c", 5), ("odd\nid", 3)];
    let coordinators = groups.map(|(group, offset)| commit(&mut rig.client(1), group, offset));
    assert!(coordinators.iter().any(|it| *it != leader), "{coordinators:?}");
    for ((group, offset), coordinator) in groups.into_iter().zip(coordinators) {
        let lag = |id| scrape(id).values("group_lag", &[("group", group)]);
        until("its coordinator has its lag", || {
            (lag(coordinator) == [5.0 - offset as f64]).then_some(())
        });
        assert!(others(coordinator).into_iter().all(|id| lag(id).is_empty()));
    }
    let [lost, kept] = others(leader);
    assert!(scrape(leader).sum("replication_sent_bytes_total", &[]) > 0.0);
    assert!(scrape(kept).sum("replication_received_bytes_total", &[]) > 0.0);
    assert_eq!(get(&urls[kept - 1], "/", &[]).status, 404);

    rig.kill_broker(lost);
    until("the leaders count every partition as short of a replica", || {
        let [of_leader, of_kept] = [leader, kept].map(scrape);
        let sum = |name| of_leader.sum(name, &[]) + of_kept.sum(name, &[]);
        (sum("under_replicated_partitions") == of_leader.sum("replicas", &[])
            && of_leader.sum("below_minimum_partitions", &[]) >= 1.0)
            .then_some(())
    });
}
