//! Whose quota pays for records that are refused.

use millrace_protocol::{ErrorCode, TopicId};

use super::scene::{Scene, call_at};
use crate::client::{batch_of, produce};
use crate::secure::throttling::rate_of;

fn limit(scene: &mut Scene, kind: &str, name: &str) {
    let response = scene.admin.call(&rate_of(kind, Some(name), "producer_byte_rate", 1000.0));
    assert_eq!(response.entries[0].error_code, ErrorCode::NONE);
}

#[test]
fn denied_bytes_count_only_against_the_sender_s_own_user() {
    let scene = &mut Scene::start();
    scene.create("t");
    let mut large = produce("t", 0, batch_of(&vec![0; 100_000]));
    large.topic_data[0].topic_id = TopicId([9; 16]);

    // Both connections give this client id.
    limit(scene, "client-id", "test");
    for (version, code) in
        [(12, ErrorCode::TOPIC_AUTHORIZATION_FAILED), (13, ErrorCode::UNKNOWN_TOPIC_ID)]
    {
        let response = call_at(&mut scene.ann, version, &large);
        let row = &response.responses[0].partition_responses[0];
        assert_eq!((row.error_code, response.throttle_time_ms), (code, 0));
    }
    assert_eq!(scene.admin.call(&produce("t", 0, batch_of(b"small"))).throttle_time_ms, 0);

    limit(scene, "user", "ann");
    assert!((99_000..99_200).contains(&scene.ann.call(&large).throttle_time_ms));
}
