//! A fetch can outlast the ACL that allowed it, in a session or by waiting.

use millrace_protocol::messages::*;
use millrace_protocol::{ErrorCode, TopicId};

use super::requests;
use super::scene::On::{Cluster, Topic};
use super::scene::Right::{ClusterAction, Read};
use super::scene::{Scene, call_at, errors_in};
use crate::client;

const DENIED: &str = "TOPIC_AUTHORIZATION_FAILED";

/// Its errors, and whether it has records.
fn outcome(response: &FetchResponse) -> (String, bool) {
    let mut rows = response.responses.iter().flat_map(|topic| &topic.partitions);
    (errors_in(&format!("{response:?}")), rows.any(|row| !row.records.concat().is_empty()))
}

fn check_session(scene: &mut Scene, version: i16, id: TopicId) {
    scene.allow(Read, Topic, "t");
    let opening = FetchRequest { session_epoch: 0, ..requests::fetch("t", id) };
    let opened = call_at(&mut scene.ann, version, &opening);
    assert_eq!(outcome(&opened), (String::new(), true));
    let mut session_epoch = 0;
    let mut next = |scene: &mut Scene, replica_id| {
        session_epoch += 1;
        let request = FetchRequest {
            session_id: opened.session_id,
            session_epoch,
            replica_id,
            replica_state: fetch::ReplicaState { replica_id, replica_epoch: 1 },
            ..Default::default()
        };
        outcome(&call_at(&mut scene.ann, version, &request))
    };
    let (served, denied) = ((String::new(), true), (DENIED.to_owned(), false));
    assert_eq!(next(scene, -1), served);
    scene.revoke_all();
    assert_eq!(next(scene, -1), denied);
    assert_eq!(next(scene, -1), denied);
    scene.allow(Read, Topic, "t");
    assert_eq!(next(scene, -1), served);

    // With a replica id it takes a broker's right, which is no use without one.
    assert_eq!(next(scene, 7), denied);
    scene.revoke_all();
    scene.allow(ClusterAction, Cluster, "");
    assert_eq!(next(scene, 7), served);
    assert_eq!(next(scene, -1), denied);
    assert_eq!(scene.errors(&requests::epoch_end("t")), "");
    scene.revoke_all();
}

#[test]
fn a_revoked_right_ends_a_session_s_reads_and_a_waiting_fetch() {
    let scene = &mut Scene::start();
    let id = scene.create("t");
    check_session(scene, 12, id);
    check_session(scene, 18, id);

    // The answer to the first fetch leaves only once the second, sent with it, has begun to wait.
    scene.allow(Read, Topic, "t");
    let frames = [0, 600_000].map(|wait| client::frame(&client::fetch("t", 0, 1, wait)));
    std::io::Write::write_all(&mut scene.ann.0, &frames.concat()).unwrap();
    let first = scene.ann.try_receive::<FetchRequest>().unwrap();
    assert_eq!(outcome(&first), (String::new(), false));
    scene.revoke_all();
    assert_eq!(scene.admin.produce("t", 0, b"secret").0, ErrorCode::NONE);
    let second = scene.ann.try_receive::<FetchRequest>().unwrap();
    assert_eq!(outcome(&second), (DENIED.into(), false));
}

/// It opens a session of the first `count` partitions of each topic.
fn opening(topics: &[(&str, i32)]) -> FetchRequest {
    let topics = topics.iter().map(|&(name, count)| {
        let partitions =
            (0..count).map(|partition| fetch::FetchPartition { partition, ..Default::default() });
        fetch::FetchTopic {
            topic: name.into(),
            partitions: partitions.collect(),
            ..Default::default()
        }
    });
    FetchRequest { session_epoch: 0, topics: topics.collect(), ..Default::default() }
}

#[test]
fn a_session_of_mostly_denied_or_unknown_partitions_is_not_kept() {
    let scene = &mut Scene::start();
    scene.admin.create("wide", 65, &[]);
    scene.allow(Read, Topic, "wide");
    scene.allow(Read, Topic, "missing");
    let mut is_kept = |topics: &[(&str, i32)]| {
        let response = scene.ann.call(&opening(topics));
        assert_eq!(response.error_code, ErrorCode::NONE);
        response.session_id != 0
    };
    for stray in ["denied", "missing"] {
        assert!(is_kept(&[(stray, 64)]));
        assert!(!is_kept(&[(stray, 65)]));
        assert!(is_kept(&[(stray, 65), ("wide", 65)]));
        assert!(!is_kept(&[(stray, 66), ("wide", 65)]));
    }
    assert!(!is_kept(&[("x".repeat(250).as_str(), 1)]));

    let session_id = scene.ann.call(&opening(&[("denied", 64)])).session_id;
    let growth = FetchRequest { session_id, session_epoch: 1, ..opening(&[("missing", 1)]) };
    assert_eq!(scene.errors(&growth), "FETCH_SESSION_ID_NOT_FOUND");
}
