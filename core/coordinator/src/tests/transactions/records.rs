//! The bytes in the log, which other programs read too.

use super::{OPEN, Script};
use crate::Config;

#[test]
fn a_transaction_has_kafka_s_layout() {
    let mut script = Script::new(Config::default());
    script.check(&format!("{OPEN} wait 5 \n commit a v=5 => a: 7/1; t0 commit 7/1 \n marked t0"));
    let value = |epoch: i16, state: u8, topics: &[u8], times: [i64; 2], tags: &[&[u8]]| {
        let (version, id, timeout) = (&[0, 1], &7_i64.to_be_bytes(), &60_000_i32.to_be_bytes());
        let times = &times.map(i64::to_be_bytes).concat();
        let fields: &[&[u8]] =
            &[version, id, &epoch.to_be_bytes(), timeout, &[state], topics, times];
        [fields.concat(), vec![tags.len() as u8], tags.concat()].concat()
    };
    let (null, none, t0) = (&[0], &[1], b"\x02\x02t\x02\0\0\0\0\0");
    let (previous_id, protocol) = (b"\0\x08\0\0\0\0\0\0\0\x07", b"\x02\x02\0\x02");
    let (serial, previous_epoch) = (b"\x90\x4e\x08\0\0\0\0\0\0\0\x01", b"\x91\x4e\x02\0\0");
    let ended: &[&[u8]] = &[previous_id, protocol, serial, previous_epoch];
    let expected = [
        value(0, 0, null, [1000, -1], &[]),
        value(0, 1, t0, [1000, 1000], &[serial]),
        value(1, 2, t0, [1005, 1000], ended),
        value(1, 4, none, [1005, 1000], ended),
    ];
    let log = &script.rig.log;
    assert!(log.iter().all(|(key, ..)| key == b"\0\0\0\x01x"));
    assert_eq!(log.iter().map(|it| it.1.clone().unwrap()).collect::<Vec<_>>(), expected);
}

#[test]
fn an_unreadable_record_costs_only_itself() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [|it| it.truncate(5), |it| it[1] = 2, |it| it[2] = 0xff, |it| it[16] = 7];
    for damage in damages {
        let mut script = Script::new(Config::default());
        script.check("init a fresh=7 => a: 7/0 \n init b of=y fresh=8 => b: 8/0");
        damage(script.rig.log[0].1.as_mut().unwrap());
        let reason = script.rig.fail_over().unwrap().to_string();
        assert_eq!(reason, "a record of transactional id x cannot be read");
        script.check("show => TRANSACTIONAL_ID_NOT_FOUND \n show y => Empty 8/0");
    }
}
