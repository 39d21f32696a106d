//! `millrace group`.

use serde_json::json;

use super::topic::{column, json, words};
use crate::library::admin::{Filled, join};
use crate::library::{Server, block_on};

fn start(lengths: &[i64]) -> (Server, Filled) {
    let server = Server::own(&["--broker-id", "1"]);
    let filled = block_on(async { Filled::create(&server.client().await, lengths).await });
    (server, filled)
}

#[test]
fn offsets_are_reset_and_deleted() {
    let (server, Filled { name, first_ms }) = &start(&[9, 4]);
    let group = |line: &str| words(server, &format!("group {line}"));
    let offsets = || column(&json(server, "group describe g")["offsets"], "committed");
    let reset = |flags: &str| {
        group(&format!("reset g {flags}")).ok();
        offsets()
    };
    words(server, &format!("topic trim {name} --before-offset 1")).ok();

    group("reset g --to-end").fails(&["group g"]);
    group(&format!("reset g --to-end -t {name} --dry-run")).ok();
    assert_eq!(json(server, "group list"), json!([]));
    assert_eq!(reset(&format!("--to-end -t {name}:1")), json!([4]));
    assert_eq!(reset("--to-start"), json!([1]));
    group(&format!("reset g --shift 1 -t {name}")).fails(&["no offset", "to shift"]);
    assert_eq!(reset(&format!("--to-offset 3 -t {name}")), json!([3, 3]));

    let plan = json(server, "group reset g --to-end --dry-run");
    assert_eq!(plan[0], json!({"topic": name, "partition": 0, "old": 3, "new": 9, "lag": 0}));
    group("reset g --to-offset 5").fails(&["offset 5 is outside", "1 to 4"]);
    group("reset g --to-offset 0").fails(&["offset 0 is outside"]);
    group(&format!("reset g --to-end -t {name}:0,2")).fails(&["no partition 2"]);
    group(&format!("reset g --to-end -t {name}:")).fails(&["orders:0,3"]);
    group(&format!("reset g --to-end -t {name} -t none")).fails(&["topic none"]);
    group("reset g --to-end --to-start").fails(&["cannot be used with"]);
    assert_eq!(offsets(), json!([3, 3]));

    assert!(group("reset g --shift 2").stderr.contains("start or end: 1"));
    assert_eq!(offsets(), json!([5, 4]));
    assert_eq!(reset(&format!("--shift {}", i64::MAX)), json!([9, 4]));
    assert_eq!(reset("--shift -5"), json!([4, 1]));
    assert_eq!(reset(&format!("--to-time {}", first_ms + 5500)), json!([6, 4]));
    assert_eq!(reset("--to-time -2h"), json!([1, 1]));

    group(&format!("delete g -t {name}:0")).ok();
    assert_eq!(offsets(), json!([1]));
    group(&format!("delete g -t {name}:0")).fails(&["no offsets"]);
    assert_eq!(group("delete g").ok(), "GROUP  RESULT\ng      deleted\n");
    group("delete g").fails(&["group g"]);
    assert_eq!(json(server, "group delete g --if-exists")[0]["result"], "absent");
}

#[test]
fn a_live_group_is_shown_escaped_and_is_not_changed() {
    let (server, Filled { name, .. }) = &start(&[12, 4]);
    let (id, instance) = ("g\x1b[2J\u{9b}", "a\nb");
    let group = |line: &str| words(server, &format!("group {line}"));
    group(&format!("reset {id} --to-offset 2 -t {name}")).ok();
    group(&format!("reset 日本語 --to-end -t {name}")).ok();
    join(server.address(), id, instance, name);

    let listed = r"GROUP           STATE   PROTOCOL  COORDINATOR
g\x1b[2J\u{9b}  Stable  consumer            1
日本語          Empty   classic             1
";
    assert_eq!(group("list").ok(), listed);
    let described = format!(
        r"GROUP        g\x1b[2J\u{{9b}}
STATE        Stable
PROTOCOL     consumer
ASSIGNOR     uniform
COORDINATOR  1
TOTAL-LAG    12

MEMBER  INSTANCE  CLIENT  HOST       ASSIGNMENT
first   a\nb      test    127.0.0.1  {name}:0,1

TOPIC            PARTITION  COMMITTED  END  LAG  MEMBER
{name}          0          2   12   10  first
{name}          1          2    4    2  first
"
    );
    assert_eq!(group(&format!("describe {id}")).ok(), described);
    let line = group(&format!("describe {id} --json")).ok();
    assert!(!line.trim_end().contains(char::is_control), "{line:?}");
    let shown = json(server, &format!("group describe {id}"));
    assert_eq!((&shown["group"], &shown["total_lag"]), (&json!(id), &json!(12)));
    assert_eq!(shown["members"][0]["assignment"], json!({ name: [0, 1] }));

    group(&format!("reset {id} --to-end")).fails(&[r"g\x1b[2J", "a member, test at 127.0.0.1"]);
    let preview = group(&format!("reset {id} --to-end --dry-run"));
    assert!(preview.status.success() && preview.stderr.contains("a member"), "{preview:?}");
    group(&format!("delete {id}")).fails(&["has members"]);
    group(&format!("delete {id} -t {name}")).fails(&["subscribes"]);
    assert_eq!(json(server, &format!("group describe {id}")), shown);
}
