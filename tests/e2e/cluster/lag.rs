//! The console's view of groups, which it gets from the brokers.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use millrace_protocol::messages::{FindCoordinatorRequest, OffsetCommitRequest};
use serde_json::{Value, json};

use super::console::Listing;
use super::rig::{Rig, THREE};
use crate::process::{Process, until};

/// Commits an offset for `t/0`, and gives the group's coordinator.
fn commit(rig: &mut Rig, group: &str, committed_offset: i64) -> usize {
    let find =
        FindCoordinatorRequest { coordinator_keys: vec![group.into()], ..Default::default() };
    let partitions = vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions }];
    let request = OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() };
    until("the offset is committed", || {
        let found = rig.client(1).call(&find).coordinators.remove(0);
        let coordinator =
            (found.error_code == ErrorCode::NONE).then_some(found.node_id as usize)?;
        let code = rig.client(coordinator).call(&request).topics[0].partitions[0].error_code;
        (code == ErrorCode::NONE).then_some(coordinator)
    })
}

fn lags(all: &Listing) -> Value {
    all.rows("groups").iter().map(|row| json!([row["id"], row["lag"]])).collect()
}

#[test]
fn groups_and_their_lag_are_listed_through_a_failover() {
    let mut rig = Rig::start(1, 3);
    // The coordinators that are listed are compared with those found earlier.
    rig.console().run("BALANCE PAUSE");
    rig.client(1).create("t", 1, &[]);
    let leader = rig.client(1).until_leader("t", |_| true);
    for offset in 0..5 {
        assert_eq!(rig.client(leader).produce_as_leader("t", b"x"), (ErrorCode::NONE, offset));
    }
    let groups = [("a", 1), ("b", 2), ("c", 5), ("odd\nid", 3)];
    let coordinators = groups.map(|(group, offset)| commit(&mut rig, group, offset));
    assert!(THREE.iter().all(|broker| coordinators.contains(broker)), "{coordinators:?}");

    let (console, expected) =
        (rig.console(), json!([["a", 4], ["b", 3], ["c", 0], ["odd\nid", 2]]));
    console.until("every group is listed", |all| lags(all) == expected);
    let Listing(one) = console.run(r"LIST GROUP odd\nid");
    let group = json!({
        "id": "odd\nid", "type": "classic", "state": "Empty", "members": 0,
        "coordinator": coordinators[3], "lag": 2,
    });
    assert_eq!(one["groups"], json!([group]));
    assert_eq!(one["offsets"], json!([{"partition": "t/0", "offset": 3, "log_end": 5, "lag": 2}]));
    assert_eq!(console.run("LIST b").rows("offsets")[0]["offset"], 2);

    rig.until_whole();
    rig.brokers[&leader].freeze();
    console.run("LIST ALL");
    let all = console.until("the groups have moved", |all| lags(all) == expected);
    assert!(all.rows("groups").iter().all(|row| row["coordinator"] != leader));
}

#[test]
fn a_standalone_broker_with_only_the_offsets_topic_counts_as_empty() {
    let mut rig = Rig::start(1, 1);
    rig.brokers.insert(2, Process::spawn(&mut rig.broker_command(2)));
    let find = FindCoordinatorRequest { coordinator_keys: vec!["g".into()], ..Default::default() };
    rig.client(2).call(&find);
    until("the offsets topic exists", || rig.client(2).partitions("__consumer_offsets").pop());
    rig.console().run(&format!("CONNECT {}", rig.broker_address(2)));
    assert!(rig.console().until_whole(1, 2).rows("topics").is_empty());
}
