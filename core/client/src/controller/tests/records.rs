use serde_json::{Value, json};

use crate::controller::records::Body;

fn decode(value: &Value) -> Result<Option<Body>, String> {
    Body::decode("c", value.to_string().as_bytes())
}

fn heartbeat(lease_ms: u64) -> Value {
    json!({
        "version": 1, "cluster": "c", "type": "heartbeat", "sequence": 7, "revision": 3,
        "worker": { "name": "w", "session": { "process": "p", "number": 0 }, "lease_ms": lease_ms },
        "offers": ["a", "b"], "running": ["a"],
    })
}

#[test]
fn the_formats_are_as_documented() {
    let session = json!({ "process": "p", "number": 0 });
    let leaving = json!({ "session": session, "revision": 3 });
    for record in [
        json!({ "version": 1, "cluster": "c", "type": "start", "task": "größe" }),
        json!({ "version": 1, "cluster": "c", "type": "stop", "task": "a" }),
        json!({ "version": 1, "cluster": "c", "type": "leave", "process": "p" }),
        json!({ "version": 1, "cluster": "c", "type": "claim" }),
        heartbeat(15_000),
        json!({
            "version": 1, "cluster": "c", "type": "assignment", "token": 4, "revision": 3,
            "next_command": 9, "workers": [{ "name": "w", "session": session, "lease_ms": 15_000 }],
            "tasks": {
                "a": { "started": true, "worker": session, "leaving": null },
                "b": { "started": false, "worker": null, "leaving": leaving },
            },
        }),
    ] {
        let body = decode(&record).unwrap().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&body.encode("c")).unwrap(), record);

        let mut later = record.clone();
        later["added"] = json!([1]);
        assert_eq!(decode(&later), Ok(Some(body)));
        later["cluster"] = json!("other");
        assert_eq!(decode(&later), Ok(None));
    }
}

#[test]
fn a_bad_record_says_why() {
    for (record, why) in [
        (json!("start a"), "invalid type"),
        (json!({ "type": "start", "task": "a" }), "missing field `version`"),
        (json!({ "version": 2, "cluster": "c", "type": "start", "task": "a" }), "version is 2"),
        (json!({ "version": 1, "cluster": "c", "type": "run" }), "unknown variant `run`"),
        (json!({ "version": 1, "cluster": "c", "type": "start", "task": "rm -r" }), "cannot name"),
        (heartbeat(u64::MAX), "out of range"),
        (heartbeat(0), "out of range"),
    ] {
        let problem = decode(&record).unwrap_err();
        assert!(problem.contains(why), "{record}: {problem}");
    }
    assert!(Body::decode("c", b"\xff\x00").is_err());
}
