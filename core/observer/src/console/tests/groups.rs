use expect_test::expect;
use millrace_metadata::message::{GroupOffset, GroupReport};
use millrace_metadata::{BrokerId, Command, OFFSETS_TOPIC};
use millrace_protocol::TopicId;
use serde_json::{Value, json};

use super::host::Memory;
use super::{ask, check, prepare};

/// Broker 1 leads `orders/0` and the first partition of the offsets, and so on for 2 and 3. Every
/// log ends at 100.
async fn with_groups() -> Memory {
    let host = Memory::with_brokers(3);
    prepare(&host, "CREATE TOPIC orders PARTITIONS 3 REPLICAS 1").await;
    host.state().cluster.apply(&Command::CreateOffsetsTopic(TopicId([99; 16])));
    add(&host, 1, "billing", &[40, 100, 101]);
    add(&host, 2, "orders", &[7]);
    host
}

fn add(host: &Memory, coordinator: i32, id: &str, offsets: &[i64]) {
    let offset = |(&offset, partition)| GroupOffset { topic: "orders".into(), partition, offset };
    let group = GroupReport {
        id: id.into(),
        home: coordinator - 1,
        group_type: "classic".into(),
        state: "Stable".into(),
        members: 2,
        offsets: offsets.iter().zip(0..).map(offset).collect(),
    };
    host.state().groups.push((BrokerId(coordinator), group));
}

async fn json(host: &Memory, line: &str) -> Value {
    serde_json::from_str(&ask(host, line).await.to_json()).unwrap()
}

#[tokio::test]
async fn a_group_shows_its_lag_in_each_partition() {
    let host = with_groups().await;
    let lines = ["LIST billing", "list group orders;", "LIST biling", "LIST GROUP 1", "LIST GROUP"];
    check(
        &host,
        &lines,
        expect![[r#"
        > LIST billing
        groups:
          ID       TYPE     STATE   MEMBERS  COORDINATOR  LAG
          billing  classic  Stable  2        1            60

        offsets:
          PARTITION  OFFSET  LOG_END  LAG
          orders/0   40      100      60
          orders/1   100     100      0
          orders/2   101     100      0

        OK
        > list group orders;
        groups:
          ID      TYPE     STATE   MEMBERS  COORDINATOR  LAG
          orders  classic  Stable  2        2            93

        offsets:
          PARTITION  OFFSET  LOG_END  LAG
          orders/0   7       100      93

        OK
        > LIST biling
        ERR: nothing has the id or name "biling": did you mean billing?
        > LIST GROUP 1
        ERR: there is no group "1": LIST ALL shows what there is
        > LIST GROUP
        ERR: nothing has the id or name "GROUP": LIST ALL shows what there is
    "#]],
    )
    .await;
    assert_eq!(json(&host, "LIST orders").await["topics"][0]["name"], "orders");
    let expected = json!([
        {"id": "billing", "type": "classic", "state": "Stable", "members": 2, "coordinator": 1, "lag": 60},
        {"id": "orders", "type": "classic", "state": "Stable", "members": 2, "coordinator": 2, "lag": 93},
    ]);
    assert_eq!(json(&host, "LIST ALL").await["groups"], expected);
}

#[tokio::test(start_paused = true)]
async fn what_a_frozen_or_dead_broker_knows_is_unknown() {
    let host = with_groups().await;
    host.state().frozen.push(BrokerId(2));
    host.state().set_alive(3, false);
    check(
        &host,
        &["LIST billing", "LIST GROUP orders"],
        expect![[r#"
        > LIST billing
        groups:
          ID       TYPE     STATE   MEMBERS  COORDINATOR  LAG
          billing  classic  Stable  2        1            unknown

        offsets:
          PARTITION  OFFSET  LOG_END  LAG
          orders/0   40      100      60
          orders/1   100     unknown  unknown
          orders/2   101     unknown  unknown

        Warning: the groups and log ends of broker 2 are unknown: it did not answer within 2s.
        OK
        > LIST GROUP orders
        Warning: the groups and log ends of broker 2 are unknown: it did not answer within 2s.
        ERR: there is no group "orders": LIST ALL shows what there is
    "#]],
    )
    .await;
    assert_eq!(json(&host, "LIST ALL").await["groups"][0]["lag"], Value::Null);

    (1..=2).for_each(|id| host.state().set_alive(id, false));
    let notes = json(&host, "LIST ALL").await["notes"].to_string();
    assert!(notes.contains(&format!("50 partitions of {OFFSETS_TOPIC} offline")), "{notes}");
}

#[tokio::test]
async fn a_deposed_coordinator_is_not_believed() {
    let host = with_groups().await;
    let mut stale = host.state().groups[0].1.clone();
    stale.members = 9;
    host.state().groups.push((BrokerId(3), stale));
    let group = &json(&host, "LIST billing").await["groups"][0];
    assert_eq!((&group["coordinator"], &group["members"]), (&json!(1), &json!(2)));
}

#[tokio::test]
async fn any_id_is_harmless_to_show_and_can_be_typed_as_shown() {
    let host = with_groups().await;
    let cases = [
        ("two  words", "two  words"),
        ("a\nOK", r"a\nOK"),
        (r"a\nOK", r"a\\nOK"),
        ("\u{1b}[2J\u{9b}\u{202e}", r"\u{1b}[2J\u{9b}\u{202e}"),
        (" edges ", r"\u{20}edges\u{20}"),
        ("end;", r"end\u{3b}"),
        ("", r#""""#),
        ("grüße", "grüße"),
    ];
    cases.iter().for_each(|(id, _)| add(&host, 3, id, &[]));
    for (id, shown) in cases {
        let answer = ask(&host, &format!("LIST GROUP {shown}")).await;
        assert!(answer.to_string().contains(&format!("\n  {shown}  ")), "{answer}");
        assert!(!answer.to_json().contains(char::is_control));
        assert_eq!(
            serde_json::from_str::<Value>(&answer.to_json()).unwrap()["groups"][0]["id"],
            id
        );
    }
    add(&host, 3, &"\0".repeat(40_000), &[]);
    let all = ask(&host, "LIST ALL").await.to_string();
    assert!(all.len() < 100_000 && !all.replace('\n', "").contains(char::is_control));
}
