//! `millrace topic`.

use serde_json::{Value, json};

use super::{Outcome, run};
use crate::library::admin::Filled;
use crate::library::{Server, block_on};

/// Runs a command whose arguments hold no spaces.
pub(super) fn words(server: &Server, line: &str) -> Outcome {
    run(server.address(), &Vec::from_iter(line.split(' ')))
}

pub(super) fn json(server: &Server, line: &str) -> Value {
    serde_json::from_str(&words(server, &format!("{line} --json")).ok()).unwrap()
}

pub(super) fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn topics_are_created_shown_altered_and_deleted() {
    let server = &Server::own(&["--broker-id", "1"]);
    let topic = |line: &str| words(server, &format!("topic {line}"));
    let created = topic("create orders b b -p 2 -s cleanup.policy=compact,delete").ok();
    assert_eq!(created, "TOPIC   RESULT\norders  created\nb       created\n");
    let listed = "\
TOPIC   PARTITIONS  REPLICAS
b                2         1
orders           2         1
";
    assert_eq!(topic("list").ok(), listed);
    let described = "\
PARTITION  LEADER  REPLICAS  IN-SYNC  START  END  STATUS
        0       1  1         1            0    0  ok
        1       1  1         1            0    0  ok

SETTING         VALUE           SOURCE
cleanup.policy  compact,delete  topic
";
    assert_eq!(topic("describe orders").ok(), described);
    assert!(topic("describe orders --all").ok().contains("retention.ms"));

    // One failure does not stop the rest, and each is told.
    let mixed = topic("create b c a/b");
    assert_eq!(mixed.stdout, b"TOPIC  RESULT\nc      created\n");
    mixed.fails(&["already exists", "a/b"]);
    assert_eq!(json(server, "topic create b --if-not-exists")[0]["result"], "exists");
    topic("create d -r 3").fails(&["replication factor"]);
    topic("create d -p 0").fails(&["--partitions"]);
    topic("create d -s retention.ms").fails(&["NAME=VALUE"]);
    topic("create d -s retention.ms=soon").fails(&["soon", "expected an integer"]);

    let altered = json(server, "topic alter b -p 3 -s segment.ms=9 --reset cleanup.policy");
    let settings = json!([
        {"setting": "cleanup.policy", "value": "delete", "source": "default"},
        {"setting": "segment.ms", "value": "9", "source": "topic"},
    ]);
    assert_eq!(altered, json!({"topic": "b", "partitions": 3, "settings": settings}));
    assert_eq!(topic("alter b -p 3").ok(), "TOPIC       b\nPARTITIONS  3\n");
    topic("alter b").fails(&["--partitions", "--set"]);
    topic("alter b -p 2 -s segment.ms=8").fails(&["has 3 partitions"]);
    topic("alter b -p 4 -s segment.ms=soon").fails(&["segment.ms", "soon"]);
    topic("alter b --reset odd\x1b[2J\u{9b}").fails(&[r"no setting odd\x1b[2J\u{9b}"]);
    topic("alter b -s segment.ms=8 --reset segment.ms").fails(&["both"]);
    let unchanged = json(server, "topic describe b");
    assert_eq!(column(&unchanged["partitions"], "partition"), json!([0, 1, 2]));
    assert_eq!(unchanged["settings"], json!([settings[1]]));

    topic("delete b nothing c").fails(&["nothing", "does not exist"]);
    assert_eq!(json(server, "topic delete b --if-exists")[0]["result"], "absent");
    topic("describe b").fails(&["topic b does not exist"]);
    words(server, "group describe g").fails(&["group g"]);
    assert_eq!(column(&json(server, "topic list"), "topic"), json!(["orders"]));
    assert_eq!(column(&json(server, "topic list --all"), "internal"), json!([true, false]));
}

#[test]
fn trimming_deletes_only_what_was_asked() {
    let server = &Server::own(&[]);
    let filled = block_on(async { Filled::create(&server.client().await, &[6, 2]).await });
    let trim = |flags: &str| words(server, &format!("topic trim {} {flags}", filled.name));
    let starts =
        || column(&json(server, &format!("topic describe {}", filled.name))["partitions"], "start");

    let plan = "\
PARTITION  OLD-START  NEW-START  END
        0          0          6    6
        1          0          2    2
";
    assert_eq!(trim("--all --dry-run").ok(), plan);
    trim("--dry-run").fails(&["--before-offset", "--all"]);
    trim("--before-offset 3").fails(&["offset 3 is beyond", "nothing was deleted"]);
    trim("--all -p 0,2").fails(&["no partition 2"]);
    trim("--before-time -2h").ok();
    assert_eq!(starts(), json!([0, 0]));
    trim("--before-offset 3 -p 0").ok();
    assert_eq!(starts(), json!([3, 0]));
    trim("--before-offset 1").ok();
    assert_eq!(starts(), json!([3, 1]));
    trim(&format!("--before-time {}", filled.first_ms + 3500)).ok();
    assert_eq!(starts(), json!([4, 2]));
    trim("--all").ok();
    assert_eq!(starts(), json!([6, 2]));
}
