//! `millrace consume`: where it starts and stops, alone and in a group.

use std::io::{Read, Write};
use std::process::Stdio;

use millrace_client::{Admin, ProducerConfig, Record, TopicPartition, TransactionalProducer};

use super::produce::produce;
use super::{Running, feed, millrace, run};
use crate::client::Client;
use crate::cluster::rig::free_address;
use crate::library::{Server, block_on};
use crate::process::{Process, until};

/// The values printed, sorted, since partitions come in any order.
#[track_caller]
fn values(server: &Server, arguments: &str) -> String {
    let arguments: Vec<_> = ["consume"].into_iter().chain(arguments.split(' ')).collect();
    let text = run(server.address(), &arguments).ok();
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines.join(" ")
}

pub(super) fn committed(server: &Server, group: &str) -> Vec<i64> {
    let offsets =
        block_on(async { Admin::new(&server.client().await).committed_offsets(group).await });
    offsets.unwrap().into_values().collect()
}

#[test]
fn it_starts_where_it_is_told_to() {
    let server = Server::own(&[]);
    let mut wire = Client::connect(server.address());
    wire.create("t", 3, &[("retention.ms", "-1")]);
    wire.create("empty", 2, &[]);
    // A minute apart, from 2020-01-01T00:00:00Z.
    let line = |(partition, minute, value): (i32, i64, &str)| {
        let timestamp = 1_577_836_800_000 + minute * 60_000;
        format!("{{\"partition\":{partition},\"timestamp\":{timestamp},\"value\":\"{value}\"}}\n")
    };
    let lines = [(0, 0, "a"), (0, 1, "b"), (0, 2, "c"), (2, 1, "x")].map(line).concat();
    produce(&server, "t", &["--json", "--keep-partitions"], lines).ok();
    produce(&server, "u", &["-k", "key"], "z").ok();

    for (arguments, expected) in [
        ("t", "a b c x"),
        ("empty", ""),
        ("t u empty t", "a b c x z"),
        ("t -p 1,2", "x"),
        ("t -o 1", "b c"),
        ("t -o 3", ""),
        ("t -o -2", "b c x"),
        ("t -p 0 -n 2 --follow", "a b"),
        ("t -n 9", "a b c x"),
        ("t --since 2020-01-01T00:01:00Z", "b c x"),
        ("t --since 2020-01-01T01:02+01:00", "c"),
        ("t --since 1577836860001", "c"),
        ("t u --since -1d", "z"),
        ("u -K = -D ;", "key=z;"),
    ] {
        assert_eq!(values(&server, arguments), expected, "{arguments}");
    }
    let mut local = millrace(server.address(), &["consume", "t", "-s", "2020-01-01 02:02"]);
    assert_eq!(feed(local.env("TZ", "EET-2"), b"").ok(), "c\n");

    let trim = [(TopicPartition::new("t", 0), 2), (TopicPartition::new("t", 2), 1)];
    block_on(async { Admin::new(&server.client().await).delete_records(trim).await }).unwrap();
    assert_eq!(values(&server, "t"), "c");
    let late = run(server.address(), &["consume", "t", "-p", "0", "-o", "1"]);
    assert!(late.stderr.contains("now starts at offset 2"), "{}", late.stderr);
    assert_eq!(late.ok(), "c\n");

    for (arguments, cause) in [
        (&["absent"][..], "absent"),
        (&["t", "-p", "3"], "no partition 3"),
        (&["t", "-o", "4"], "beyond the end, which is 3"),
        (&["t", "-s", "1577836800"], "looks like seconds"),
        (&["t", "-s", "01-02-03"], "expected a time"),
        (&["t", "-g", "g", "-o", "1"], "start or end"),
        (&["absent", "-g", "g"], "absent"),
    ] {
        run(server.address(), &[&["consume"], arguments].concat()).fails(&[cause]);
    }
}

#[test]
fn it_ends_though_the_last_offsets_are_compacted_away() {
    let server = Server::own(&[]);
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "50"),
        ("delete.retention.ms", "0"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    Client::connect(server.address()).create("t", 1, &settings);
    produce(&server, "t", &["-K", ":"], "kept:1\ngone:2\n").ok();
    produce(&server, "t", &["-K", ":", "-Z"], "gone:\n").ok();
    until("the tombstone goes", || (values(&server, "t -K :") == "kept:1").then_some(()));
    assert_eq!(values(&server, "t -o 1"), "");
    assert_eq!(values(&server, "t -g g"), "1");
    assert_eq!(committed(&server, "g"), [3]);
}

#[test]
fn it_reads_transactions_as_told_and_ends_though_the_last_is_aborted_or_open() {
    let server = Server::own(&[]);
    block_on(async {
        let client = server.client().await;
        let init = TransactionalProducer::init(&client, "id", ProducerConfig::new());
        let mut producer = init.await.unwrap();
        for (value, commits) in [("a", true), ("b", false)] {
            let transaction = producer.begin().await.unwrap();
            transaction.send(Record::new("t", value)).await.unwrap();
            match commits {
                true => transaction.commit().await.unwrap(),
                false => transaction.abort().await.unwrap(),
            }
        }
        let mut wire = Client::connect(server.address());
        until("both markers are in", || {
            (wire.fetch("t", 0, 0).last_stable_offset == 4).then_some(())
        });
        for (arguments, expected) in [
            ("t", "a b"),
            ("t -o -1", ""),
            ("t --isolation committed", "a"),
            ("t --isolation read_committed -o 1", ""),
            ("t --isolation read-uncommitted -g all", "a b"),
            ("t --isolation committed -g some", "a"),
        ] {
            assert_eq!(values(&server, arguments), expected, "{arguments}");
        }

        let open = producer.begin().await.unwrap();
        open.send(Record::new("t", "c")).await.unwrap();
        produce(&server, "t", &[], "d").ok();
        assert_eq!(values(&server, "t"), "a b c d");
        assert_eq!(values(&server, "t --isolation committed"), "a");
        assert_eq!(values(&server, "t --isolation committed --since -1d"), "a");
    });
    assert_eq!([committed(&server, "all"), committed(&server, "some")], [[4], [4]]);
    run(server.address(), &["consume", "t", "--isolation", "1"]).fails(&["committed"]);
}

#[test]
fn it_follows_from_the_end_and_through_a_restart() {
    let mut server = Server::own(&[]);
    produce(&server, "t", &[], "old").ok();
    let mut follower =
        Process::spawn(&mut millrace(server.address(), &["consume", "t", "-vo", "end"]));
    follower.line_after("Assigned");
    produce(&server, "t", &[], "new 1").ok();
    follower.line_after("new 1");
    server.restart();
    produce(&server, "t", &[], "new 2").ok();
    follower.line_after("new 2");
    assert_eq!(follower.output(), "Assigned t: 0\nnew 1\nnew 2\n");
    follower.stop();
}

#[test]
fn a_group_commits_what_it_printed_and_no_more() {
    let server = Server::own(&["--partitions", "2"]);
    produce(&server, "t", &["-p", "1"], "a\nb\nc\n").ok();
    assert_eq!(values(&server, "t -g g -n 2"), "a b");
    assert_eq!(committed(&server, "g"), [0, 2]);
    assert_eq!(values(&server, "t -g g"), "c");
    assert_eq!(values(&server, "t -g g"), "");
    assert_eq!(committed(&server, "g"), [0, 3]);
}

#[test]
fn members_share_partitions_and_take_over_from_one_that_stops() {
    let server = Server::own(&[]);
    Client::connect(server.address()).create("t", 4, &[]);
    let arguments = ["consume", "t", "-g", "g", "-fv", "--assignor", "roundrobin"];
    let mut members = [(); 2].map(|()| Process::spawn(&mut millrace(server.address(), &arguments)));
    let held = |member: &Process| {
        member
            .output()
            .lines()
            .filter_map(|line| line.strip_prefix("Assigned t: "))
            .next_back()
            .map(str::to_owned)
    };
    until("each has half", || {
        let mut halves = [held(&members[0])?, held(&members[1])?];
        halves.sort();
        (halves == ["0, 2", "1, 3"]).then_some(())
    });
    let partition = held(&members[0]).unwrap()[..1].to_owned();
    produce(&server, "t", &["-p", &partition], "first").ok();
    members[0].line_after("first");

    let [leaver, mut stayer] = members;
    leaver.stop();
    produce(&server, "t", &["-p", &partition], "second").ok();
    stayer.line_after("second");
    assert!(!stayer.output().contains("first"));
    stayer.stop();
    let group = block_on(async { Admin::new(&server.client().await).describe_group("g").await });
    assert!(group.unwrap().members.is_empty());
}

#[test]
fn a_cluster_that_stays_down_ends_both_commands() {
    let mut server = Server::own(&[]);
    Client::connect(server.address()).create("t", 1, &[]);
    let patient = |arguments| {
        let mut command = millrace(server.address(), arguments);
        command.args(["--timeout", "3s"]);
        command
    };
    let mut follower = Process::spawn(&mut patient(&["consume", "t", "--follow"]));
    let mut producer = Running::spawn(patient(&["produce", "t", "-v"]).stdin(Stdio::piped()));
    let mut input = producer.0.stdin.take().unwrap();
    writeln!(input, "first").unwrap();
    producer.0.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    follower.line_after("first");

    server.kill();
    writeln!(input, "second").unwrap();
    producer.finish().fails(&["Sent 1 message (5 B) to t; 1 not acknowledged", "line 2"]);
    assert_eq!(follower.wait().code(), Some(1));
    assert!(follower.output().contains(server.address()), "{}", follower.output());
}

#[test]
fn an_unreachable_cluster_is_an_error() {
    let address = free_address();
    for command in ["produce", "consume"] {
        run(&address, &[command, "t"]).fails(&[&address, "refused", "--brokers"]);
    }
}
