//! `millrace transaction`.

use millrace_protocol::ErrorCode;
use serde_json::{Value, json};

use super::log::start;
use super::repair::{repair, spoil};
use super::topic::{column, json, words};
use super::{feed, millrace, run};
use crate::client::Client;
use crate::library::Server;
use crate::library::admin::Writer;
use crate::process::{directory, until};
use crate::secure::rig::{ADMIN, ADMIN_PASSWORD, Secured};

#[test]
fn transactions_are_listed_described_and_aborted() {
    let server = &Server::own(&["--broker-id", "1"]);
    let transaction = |line: &str| words(server, &format!("transaction {line}"));
    let listed =
        |flags: &str| column(&json(server, &format!("transaction list {flags}")), "transaction");
    assert_eq!(transaction("list --json").ok(), "[]\n");

    let (client, id) = (&mut Client::connect(server.address()), "pay\x1b[2J");
    client.create("t", 2, &[]);
    let [_, mut paying] = ["idle", id].map(|id| Writer::start(client, id));
    paying.write(client, "t", 0);
    paying.write(client, "t", 1);
    client.produce("t", 0, b"later");
    let table = r"TRANSACTION  STATE    PRODUCER  COORDINATOR
idle         Empty           0            1
pay\x1b[2J   Ongoing         1            1
";
    assert_eq!(transaction("list").ok(), table);
    assert_eq!(listed("--state ongoing,CompleteAbort"), json!([id]));
    assert_eq!(listed("--longer-than 1h"), json!([]));
    until("it has lasted", || (listed("--longer-than 1ms") == json!([id])).then_some(()));
    transaction("list --state open").fails(&["open", "Ongoing"]);

    let shown = json(server, &format!("transaction describe {id}"));
    assert_eq!(shown["partitions"], json!({ "t": [0, 1] }));
    let started = shown["started"].as_str().unwrap();
    let described = format!(
        r"TRANSACTION  pay\x1b[2J
STATE        Ongoing
PRODUCER     1
EPOCH        0
COORDINATOR  1
TIMEOUT-MS   600000
STARTED      {started}
PARTITIONS   t:0,1
"
    );
    assert_eq!(transaction(&format!("describe {id}")).ok(), described);
    assert_eq!(json(server, "transaction describe idle")["started"], Value::Null);

    assert_eq!(column(&json(server, "transaction open"), "status"), json!(["open", "open"]));
    assert_eq!(json(server, "transaction open t --hanging"), json!([]));
    transaction("open none").fails(&["topic none"]);
    transaction("abort-hanging t -p 0 --first-offset 0").fails(&["not hanging", r"pay\x1b[2J"]);
    assert_eq!(words(server, "consume t --isolation committed").ok(), "");

    let aborted = transaction(&format!("abort none {id}"));
    assert_eq!(aborted.stdout, b"TRANSACTION  RESULT\npay\\x1b[2J   fenced\n");
    aborted.fails(&["transactional id none does not exist"]);
    assert_eq!(listed("-s empty"), json!(["idle", id]));
    assert_eq!(paying.commit(client), ErrorCode::PRODUCER_FENCED);
    assert_eq!(words(server, "consume t --isolation committed").ok(), "later\n");
}

#[test]
fn a_transaction_that_a_repair_left_hanging_is_shown_and_aborted() {
    // The coordinator has two records of the id: one without the topic, and then one with it.
    for keeps_id in [false, true] {
        let data = directory();
        let (data, (broker, mut client)) = (data.path(), start(data.path()));
        client.create("ledger", 1, &[]);
        client.produce("ledger", 0, b"before");
        let mut writer = Writer::start(&mut client, "forgotten");
        writer.write(&mut client, "ledger", 0);
        client.produce("ledger", 0, b"after");
        drop(broker);
        spoil(data, "journal", b"ledger");
        if !keeps_id {
            spoil(data, "journal", b"forgotten");
        }
        repair(data, &[]);

        let (mut broker, mut client) = start(data);
        let address = broker.address();
        let words = |line: &str| run(&address, &Vec::from_iter(line.split(' ')));
        assert_eq!(words("consume ledger --isolation committed").ok(), "before\n");
        let mut rows: Value =
            serde_json::from_str(&words("transaction open --hanging --json").ok()).unwrap();
        assert!(rows[0]["last_record"].take().is_string(), "{rows}");
        let expected = json!([{
            "topic": "ledger",
            "partition": 0,
            "first_offset": 1,
            "producer": writer.producer_id,
            "last_record": null,
            "transaction": keeps_id.then_some("forgotten"),
            "status": "hanging",
        }]);
        assert_eq!(rows, expected);

        let abort = "transaction abort-hanging ledger -p 0 --first-offset 1";
        let table = "\
TOPIC   PARTITION  FIRST-OFFSET  RESULT
ledger          0             1  aborted
";
        assert_eq!(words(abort).ok(), table);
        words(abort).fails(&["no open transaction begins at offset 1"]);
        assert_eq!(words("consume ledger --isolation committed").ok(), "before\nafter\n");
        if keeps_id {
            assert_eq!(writer.commit(&mut client), ErrorCode::PRODUCER_FENCED);
        }
    }
}

#[test]
fn a_transaction_that_the_acls_hide_is_not_taken_for_a_hanging_one() {
    let broker = Secured::start(&[]);
    let run_as = |user: &str, line: &str, input: &[u8]| {
        let mut command = millrace(&broker.address, &Vec::from_iter(line.split(' ')));
        command.env("MILLRACE_TLS_CA", &broker.keys.authority.path);
        feed(command.envs([("MILLRACE_USER", user), ("MILLRACE_PASSWORD", ADMIN_PASSWORD)]), input)
    };
    let allow = |rights: &str| run_as(ADMIN, &format!("acl allow ann {rights}"), b"").ok();
    let abort = || run_as("ann", "transaction abort-hanging t -p 0 --first-offset 0", b"");
    let client = &mut broker.admin();
    client.create("t", 1, &[]);
    let mut writer = Writer::start(client, "hidden");
    writer.write(client, "t", 0);
    run_as(ADMIN, "user set ann", ADMIN_PASSWORD.as_bytes()).ok();

    allow("-o all --cluster -t t");
    assert_eq!(run_as("ann", "transaction list --json", b"").ok(), "[]\n");
    run_as("ann", "transaction abort hidden", b"").fails(&["ACLs do not allow"]);
    abort().fails(&["cannot tell", "ACLs"]);
    allow("-o describe -t __transaction_state --transactional-id other");
    abort().fails(&["cannot tell", "ACLs"]);
    allow("-o describe --transactional-id *");
    abort().fails(&["not hanging", "hidden"]);
    assert_eq!(writer.commit(client), ErrorCode::NONE);
}
