//! Requests about groups that name several groups or topics, or match topics.

use millrace_protocol::messages::*;
use millrace_protocol::{ErrorCode, TopicId};

use super::requests;
use super::scene::On::{Cluster, Group, Topic};
use super::scene::Right::*;
use super::scene::{Scene, bits};
use crate::secure::rig::TlsClient;

const DENIED: &str = "TOPIC_AUTHORIZATION_FAILED";

fn offsets(client: &mut TlsClient, topics: &[&str]) -> String {
    let topics = client.call(&requests::offsets("g", topics)).groups.remove(0).topics;
    let rows = topics.iter().map(|topic| match &topic.partitions[0] {
        row if row.error_code.is_error() => format!("{} {}", topic.name, row.error_code),
        row => format!("{} {}", topic.name, row.committed_offset),
    });
    rows.collect::<Vec<_>>().join(", ")
}

fn listed(scene: &mut Scene) -> Vec<String> {
    let groups = scene.ann.call(&ListGroupsRequest::default()).groups;
    let mut ids = Vec::from_iter(groups.into_iter().map(|group| group.group_id));
    ids.sort();
    ids
}

fn check_each_item_on_its_own(scene: &mut Scene) {
    ["g", "h"].into_iter().for_each(|group| scene.commit(group, &["a", "b"]));
    scene.allow(Read, Group, "g");
    scene.allow(Read, Topic, "a");
    assert_eq!(scene.errors(&requests::commit("g", &["b", "a"], 1)), DENIED);
    assert_eq!(offsets(&mut scene.admin, &[]), "a 1, b 0");
    assert_eq!(offsets(&mut scene.ann, &[]), "a 1");
    assert_eq!(offsets(&mut scene.ann, &["b", "a"]), format!("a 1, b {DENIED}"));
    scene.allow(Delete, Group, "g");
    assert_eq!(scene.errors(&requests::delete_offsets("g", &["a", "b"])), DENIED);
    assert_eq!(offsets(&mut scene.admin, &[]), "b 0");

    let mixed = [ErrorCode::NONE, ErrorCode::GROUP_AUTHORIZATION_FAILED];
    let found = scene.ann.call(&requests::find_coordinator(0, &["g", "h"])).coordinators;
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.error_code)), mixed);
    let described = scene.ann.call(&requests::describe_classic(&["g", "h"])).groups;
    assert_eq!(Vec::from_iter(described.iter().map(|it| it.error_code)), mixed);
    assert_eq!(described[0].authorized_operations, bits(&[Read, Delete, Describe]));
    assert_eq!(listed(scene), ["g"]);
    scene.allow(Describe, Cluster, "");
    assert_eq!(listed(scene), ["g", "h"]);
    let deletion = DeleteGroupsRequest { groups_names: vec!["g".into(), "h".into()] };
    let deleted = scene.ann.call(&deletion).results;
    assert_eq!(Vec::from_iter(deleted.iter().map(|it| it.error_code)), mixed);
    assert_eq!(listed(scene), ["h"]);
    scene.revoke_all();
}

fn check_pattern(scene: &mut Scene, [a, b]: [TopicId; 2]) {
    let join = ConsumerGroupHeartbeatRequest {
        subscribed_topic_regex: Some(".*".into()),
        ..requests::enter("g", &[])
    };
    let assigned = |scene: &mut Scene| {
        let topics = scene.ann.call(&join).assignment.unwrap().topic_partitions;
        Vec::from_iter(topics.iter().map(|topic| topic.topic_id))
    };
    scene.allow(Read, Group, "g");
    assert_eq!(assigned(scene), []);
    scene.allow(Read, Topic, "a");
    assert_eq!(assigned(scene), [a]);
    let described = scene.ann.call(&requests::describe_consumer(&["g"])).groups.remove(0);
    assert_eq!(described.authorized_operations, bits(&[Read, Describe]));

    scene.allow(Describe, Topic, "b");
    scene.deny(Describe, Topic, "a");
    let described = scene.ann.call(&requests::describe_consumer(&["g"])).groups.remove(0);
    assert_eq!((described.error_code.to_string(), described.members), (DENIED.into(), Vec::new()));
    assert_eq!(assigned(scene), [b]);
}

#[test]
fn a_group_s_requests_reach_only_the_topics_and_groups_that_are_allowed() {
    let scene = &mut Scene::start();
    let ids = ["a", "b"].map(|name| scene.create(name));
    check_each_item_on_its_own(scene);
    check_pattern(scene, ids);
}
