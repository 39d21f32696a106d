//! What a caller learns of topics, and the rights that stand in for others.

use millrace_protocol::messages::*;
use millrace_protocol::{ErrorCode, Request, TopicId};

use super::requests;
use super::scene::On::{Cluster, Group, Topic, TransactionalId};
use super::scene::Right::*;
use super::scene::{PASSWORD, Scene, bits, call_at, errors_in};
use crate::secure::rig::ADMIN_PASSWORD;
use crate::transactions::producer::Producer;

const DENIED: &str = "TOPIC_AUTHORIZATION_FAILED";
const UNKNOWN: &str = "UNKNOWN_TOPIC_OR_PARTITION";
const NO_ID: TopicId = TopicId([0; 16]);

fn check_no_leak<R: Request>(scene: &mut Scene, request: impl Fn(&str) -> R) {
    let [real, fake] = ["real", "fake"]
        .map(|name| format!("{:?}", scene.ann.call(&request(name))).replace(name, "NAME"));
    assert_eq!(errors_in(&real), DENIED, "{}", R::NAME);
    assert_eq!(real, fake);
}

fn listed(scene: &mut Scene) -> Vec<String> {
    let names = scene.ann.metadata().topics.into_iter().filter_map(|topic| topic.name);
    let pages = scene.ann.call(&requests::topic_partitions(&[])).topics;
    let names = Vec::from_iter(names);
    assert_eq!(Vec::from_iter(pages.into_iter().filter_map(|topic| topic.name)), names);
    names
}

#[test]
fn a_topic_that_may_not_be_described_cannot_be_told_from_none() {
    let scene = &mut Scene::start();
    let id = scene.create("real");
    scene.commit("g", &["real"]);
    [Read, Delete].into_iter().for_each(|right| scene.allow(right, Group, "g"));
    check_no_leak(scene, |name| requests::produce(name, NO_ID));
    check_no_leak(scene, |name| requests::fetch(name, NO_ID));
    check_no_leak(scene, |name| requests::list_offsets(name, -1));
    check_no_leak(scene, |name| requests::metadata(&[name]));
    check_no_leak(scene, |name| requests::topic_partitions(&[name]));
    check_no_leak(scene, requests::epoch_end);
    check_no_leak(scene, requests::producers);
    check_no_leak(scene, requests::delete_records);
    check_no_leak(scene, requests::create_topic);
    check_no_leak(scene, requests::delete_topic);
    check_no_leak(scene, requests::grow);
    check_no_leak(scene, |name| requests::describe_configs(2, name));
    check_no_leak(scene, requests::replace_configs);
    check_no_leak(scene, |name| requests::commit("g", &[name], 1));
    check_no_leak(scene, |name| requests::offsets("g", &[name]));
    check_no_leak(scene, |name| requests::delete_offsets("g", &[name]));
    check_no_leak(scene, |name| requests::enter("g", &[name]));
    let producer = Producer { name: "p".into(), ..Producer::default() };
    scene.allow(Write, TransactionalId, "p");
    check_no_leak(scene, |name| producer.add(&[(name, 0)]));
    check_no_leak(scene, |name| producer.produce(name, 0, "x"));
    check_no_leak(scene, |name| producer.commit("g", &[name]));

    // An id does not give the name away, nor does a guess at the name beside it.
    let topics = Some(vec![metadata::MetadataRequestTopic { topic_id: id, name: None }]);
    let mut deletion = DeleteTopicsRequest::default();
    deletion.topics.push(delete_topics::DeleteTopicState { name: None, topic_id: id });
    for response in [
        format!("{:?}", scene.ann.call(&MetadataRequest { topics, ..Default::default() })),
        format!("{:?}", call_at(&mut scene.ann, 13, &requests::produce("", id))),
        format!("{:?}", call_at(&mut scene.ann, 13, &requests::fetch("", id))),
        format!("{:?}", scene.ann.call(&deletion)),
    ] {
        assert!(errors_in(&response) == DENIED && !response.contains("real"), "{response}");
    }
    deletion.topics.extend(requests::delete_topic("real").topics);
    let rows = scene.ann.call(&deletion).responses;
    let rows = Vec::from_iter(rows.iter().map(|row| (row.name.as_deref(), row.topic_id)));
    assert_eq!(rows, [(None, id), (Some("real"), NO_ID)]);

    // A page ends at no hidden name.
    ["a", "b", "z"].into_iter().for_each(|name| _ = scene.create(name));
    assert_eq!(listed(scene), [""; 0]);
    scene.allow(Describe, Topic, "*");
    ["b", "real", "__consumer_offsets"].into_iter().for_each(|it| scene.deny(Describe, Topic, it));
    assert_eq!(listed(scene), ["a", "z"]);
    let page = DescribeTopicPartitionsRequest { response_partition_limit: 1, ..Default::default() };
    assert_eq!(scene.ann.call(&page).next_cursor.unwrap().topic_name, "z");

    scene.revoke_all();
    scene.allow(Describe, Topic, "*");
    assert_eq!(scene.errors(&requests::delete_topic("fake")), UNKNOWN);
    assert_eq!(scene.errors(&deletion), DENIED);
    assert_eq!(scene.ann.call(&deletion).responses[0].name.as_deref(), Some("real"));
    scene.allow(Delete, Topic, "real");
    assert_eq!(scene.errors(&deletion), "INVALID_REQUEST");
    deletion.topics.pop();
    assert_eq!(scene.errors(&deletion), "");
}

#[test]
fn topics_are_created_and_deleted_by_a_right_on_them_or_on_the_cluster() {
    let scene = &mut Scene::start();
    let using =
        |name| MetadataRequest { allow_auto_topic_creation: true, ..requests::metadata(&[name]) };
    scene.allow(Create, Topic, "a");
    assert_eq!(scene.errors(&using("a")), DENIED);
    scene.allow(Write, Topic, "*");
    assert_eq!(scene.errors(&using("b")), DENIED);
    assert_eq!(scene.errors(&using("__consumer_offsets")), DENIED);
    assert_eq!(scene.errors(&using("__transaction_state")), DENIED);
    assert_eq!(scene.errors(&Producer::find("p")), "TRANSACTIONAL_ID_AUTHORIZATION_FAILED");
    assert_eq!(scene.errors(&requests::metadata(&["b"])), UNKNOWN);
    assert_eq!(scene.errors(&requests::find_coordinator(0, &["g"])), "GROUP_AUTHORIZATION_FAILED");
    assert_eq!(scene.admin.metadata().topics, []);
    assert_eq!(scene.errors(&using("a")), "");

    scene.allow(Create, Cluster, "");
    assert_eq!(scene.errors(&using("b")), "");
    let created = scene.ann.call(&requests::create_topic("c")).topics.remove(0);
    assert_eq!(created.error_code, ErrorCode::NONE);
    assert_eq!(created.topic_config_error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_eq!((created.num_partitions, created.configs), (-1, Some(Vec::new())));
    scene.allow(DescribeConfigs, Topic, "d");
    assert_eq!(scene.ann.call(&requests::create_topic("d")).topics[0].num_partitions, 1);

    let operations = |scene: &mut Scene| {
        let response = call_at(&mut scene.ann, 10, &requests::metadata(&["d"]));
        let (topic, cluster) = (&response.topics[0], response.cluster_authorized_operations);
        let paged = scene.ann.call(&requests::topic_partitions(&["d"])).topics.remove(0);
        assert_eq!(paged.topic_authorized_operations, topic.topic_authorized_operations);
        let request = DescribeClusterRequest {
            include_cluster_authorized_operations: true,
            ..Default::default()
        };
        assert_eq!(scene.ann.call(&request).cluster_authorized_operations, cluster);
        (topic.topic_authorized_operations, cluster)
    };
    assert_eq!(operations(scene), (bits(&[Write, Describe, DescribeConfigs]), 0));
    scene.allow(Describe, Cluster, "");
    assert_eq!(operations(scene).1, bits(&[Create, Describe]));

    // No right opens the offsets topic to writes.
    scene.commit("g", &["a"]);
    let own = "__consumer_offsets";
    assert_eq!(scene.errors(&requests::produce(own, NO_ID)), "INVALID_TOPIC_EXCEPTION");
    assert_eq!(scene.errors(&requests::fetch(own, NO_ID)), DENIED);
    scene.revoke_all();
    scene.allow(Delete, Cluster, "");
    assert_eq!(scene.errors(&requests::delete_topic("a")), "");
    assert_eq!(scene.errors(&requests::delete_topic(own)), "INVALID_REQUEST");
}

#[test]
fn producers_and_settings_are_checked_by_their_own_resources() {
    let scene = &mut Scene::start();
    ["a", "b"].into_iter().for_each(|name| _ = scene.create(name));
    scene.allow(Write, Topic, "a");
    assert_eq!(scene.errors(&InitProducerIdRequest::default()), "");
    let mut both = requests::produce("b", NO_ID);
    both.topic_data.extend(requests::produce("a", NO_ID).topic_data);
    assert_eq!(scene.errors(&both), DENIED);
    assert_eq!([scene.admin.values("a", 0).len(), scene.admin.values("b", 0).len()], [2, 1]);
    let mut silent = scene.broker.login("ann", PASSWORD);
    silent.send(&ProduceRequest { acks: 0, ..requests::produce("b", NO_ID) });
    assert!(silent.is_closed());
    scene.broker.process.line_after(r#"the ACLs do not allow User:ann to Write topic "b""#);

    let broker = scene.admin.metadata().controller_id.to_string();
    let rate = ("leader.replication.throttled.rate", "1000000");
    for (kind, on, name, setting) in [
        (4, Cluster, "", ("log.retention.ms", "-1")),
        (4, Cluster, &broker, rate),
        (32, Group, "g", ("consumer.session.timeout.ms", "50000")),
    ] {
        let denied = format!("{on:?}_AUTHORIZATION_FAILED").to_uppercase();
        let look = requests::describe_configs(kind, name);
        let change = requests::set_config(kind, name, setting);
        assert_eq!(scene.errors(&look), denied);
        scene.allow(DescribeConfigs, on, name);
        assert_eq!([scene.errors(&look), scene.errors(&change)], ["", &denied]);
        scene.allow(AlterConfigs, on, name);
        assert_eq!(scene.errors(&change), "");
        scene.revoke_all();
    }

    let everything =
        DescribeConfigsRequest { include_synonyms: true, ..requests::describe_configs(4, &broker) };
    let shown = format!("{:?}", scene.admin.call(&everything));
    let keys = &scene.broker.keys;
    let secret = std::fs::read_to_string(keys.data().join("cluster-secret")).unwrap();
    for hidden in [ADMIN_PASSWORD, secret.trim(), keys.broker.key.to_str().unwrap()] {
        assert!(!shown.contains(hidden), "{shown}");
    }
    assert!(shown.contains(&format!("SASL_SSL://{}", scene.broker.address)), "{shown}");
}
