//! The bytes in the log, which other programs read too.

use super::log::Origin;
use super::script::Script;
use super::{Record, Rig};
use crate::partition_of;

const T: &[u8] = &[1; 16];
const NO_TAGS: &[u8] = &[0];
const NULL: &[u8] = &[0];

/// The last record of each key.
fn log_after(steps: &[&str]) -> (Script, Vec<Record>) {
    let mut script = Script::new(Rig::new());
    steps.iter().for_each(|step| drop(script.run(step)));
    script.rig.compact(|| true);
    let log = script.rig.log.clone();
    (script, log)
}

fn record(key: &[u8], fields: &[&[u8]]) -> Record {
    (key.into(), Some(fields.concat()), Origin::Plain)
}

#[test]
fn an_offset_and_a_classic_group_have_kafka_s_layouts() {
    let steps = ["join a version=3", "wait 200", "sync a", "commit a at=t2 offset=7 note=1"];
    let (script, log) = log_after(&steps);
    let id = &[&[44], script.clients["a"].id.as_bytes()].concat();
    let (version, time) = (&[0, 4], &1200_i64.to_be_bytes());
    let (generation, one_member) = (&[0, 0, 0, 1], &[2]);
    let group: &[&[u8]] =
        &[version, b"\x09consumer", generation, b"\x06range", id, time, one_member];
    let timeouts = &[30_000_i32, 10_000].map(i32::to_be_bytes).concat();
    let (subscription, assignment) = (b"\x0a\0\0\0\0\0\x01\0\x01t", b"\x0bshare of a");
    let protocols_tag = b"\x01\x90\x4e\x09\x02\x06range\x01\0";
    let member: &[&[u8]] =
        &[id, NULL, b"\x07client", b"\x06/host", timeouts, subscription, assignment, protocols_tag];
    let (offset, no_epoch, topic_tag) = (&7_i64.to_be_bytes(), &[0xff; 4], &[1, 0, 16]);
    let expected = [
        record(b"\0\x02\0\x01g", &[&group.concat(), &member.concat(), NO_TAGS]),
        record(
            b"\0\x01\0\x01g\0\x01t\0\0\0\x02",
            &[version, offset, no_epoch, b"\x02x", time, topic_tag, T],
        ),
    ];
    assert_eq!(log, expected);
}

#[test]
fn a_consumer_group_has_kafka_s_layouts() {
    let (_, log) =
        log_after(&["shrink t index=1", "shrink t index=2", "shrink t index=0", "enter a"]);
    let (version, one, zero, timeout) =
        (&[0, 0], &[0, 0, 0, 1], &[0; 4], &30_000_i32.to_be_bytes());
    let t3 = &[&[2], T, &[2, 0, 0, 0, 3]].concat();
    let (client, topics) = (b"\x07client\x06/host", b"\x02\x02t");
    let (settled, epochs_tag, none_revoked) = (&[0], &[1, 0, 5, 2, 0, 0, 0, 1], &[1]);
    let expected = [
        record(b"\0\x03\0\x01g", &[version, one, NO_TAGS]),
        record(
            b"\0\x05\0\x01g\0\x01a",
            &[version, NULL, NULL, client, topics, NULL, timeout, NULL, NO_TAGS],
        ),
        record(b"\0\x07\0\x01g\0\x01a", &[version, t3, NO_TAGS, NO_TAGS]),
        record(b"\0\x06\0\x01g", &[version, one, NO_TAGS]),
        record(
            b"\0\x08\0\x01g\0\x01a",
            &[version, one, zero, settled, t3, epochs_tag, none_revoked, NO_TAGS],
        ),
    ];
    assert_eq!(log, expected);
}

#[test]
fn an_unreadable_record_costs_only_itself() {
    let (mut script, _) = log_after(&["commit a at=t0", "commit a at=t1", "commit a at=t2"]);
    let log = &mut script.rig.log;
    log[1].1.as_mut().unwrap().truncate(5);
    log[2].1.as_mut().unwrap()[1] = 5;
    log.extend([record(b"\0\x63\0\x01g", &[b"from a later release"]), record(b"", &[])]);
    assert!(script.rig.fail_over().is_some());
    script.check("show => classic Empty with 0, t2 at 1");
}

#[test]
fn groups_map_to_partitions_as_in_kafka() {
    // Java's hashes of these are 0, 99162322, -862545276, 1772899 and the lowest integer.
    let ids = ["", "hello", "Hello World", "\u{1F600}", "polygenelubricants"];
    assert_eq!(ids.map(|id| partition_of(id, 50)), [0, 22, 26, 49, 0]);
}
