//! What producers can make a coordinator hold.

use millrace_protocol::ErrorCode;

use super::{OPEN, Script, check};
use crate::limits::{BATCH_BYTES, ID_BYTES, PARKED_REQUESTS, TRANSACTION_PARTITIONS};
use crate::{AddPartitions, Config, Machine, Room};

fn add(script: &mut Script, partitions: Vec<(String, i32)>) -> Result<(), ErrorCode> {
    let transactional_id = "x".into();
    script.rig.call(AddPartitions {
        transactional_id,
        producer_id: 7,
        producer_epoch: 0,
        partitions,
    })
}

#[test]
fn an_id_is_limited() {
    let id = "x".repeat(ID_BYTES);
    check(&format!(
        "init a of={id}x fresh=7 => a: INVALID_REQUEST
         show {id}x => INVALID_REQUEST
         init a of={id} fresh=7 => a: 7/0
         failover
         show {id} => Empty 7/0"
    ));
}

#[test]
fn a_transaction_s_partitions_are_limited_so_that_its_record_fits_a_batch() {
    let mut script = Script::new(Config::default());
    script.check(OPEN);
    let many = |count: usize| (0..count as i32).map(|index| ("t".into(), index)).collect();
    let refused = Err(ErrorCode::POLICY_VIOLATION);
    assert_eq!(add(&mut script, many(TRANSACTION_PARTITIONS + 1)), refused);
    script.check("show => Ongoing 7/0 t0");
    assert_eq!(add(&mut script, many(TRANSACTION_PARTITIONS)), Ok(()));
    script.check("enlist a at=u0 => a: POLICY_VIOLATION \n enlist a at=t1 => a: serial 1");

    let mut script = Script::new(Config::default());
    script.check(OPEN);
    let long = |count: usize| (0..count).map(|number| (format!("{number:0249}"), 0)).collect();
    let unknown = Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(add(&mut script, vec![("x".repeat(250), 0)]), unknown);
    assert_eq!(add(&mut script, long(4044)), refused);
    assert_eq!(add(&mut script, long(4043)), Ok(()));
    script.check("commit a uncommitted=yes");
    assert!(matches!(script.rig.commit()[..], [bytes] if bytes <= BATCH_BYTES));
}

#[test]
fn a_full_coordinator_takes_no_new_id_and_ends_every_transaction() {
    let config = Config { room: Room::new(3000), ..Config::default() };
    let mut script = Script::new(config.clone());
    script.check(
        "init a fresh=7 => a: 7/0
         init b of=y fresh=8 => b: 8/0
         init c of=z fresh=9 => c: 9/0
         init d of=w fresh=10 => d: POLICY_VIOLATION
         add a at=t0,t1,t2 => a: ok
         add a at=t3 => a: POLICY_VIOLATION
         add b of=y => b: POLICY_VIOLATION
         show y => Empty 8/0
         init c of=z => c: 9/1",
    );
    script.check(
        "commit a => a: 7/0; t0 commit 7/0; t1 commit 7/0; t2 commit 7/0
         add a => a: CONCURRENT_TRANSACTIONS
         marked t0
         marked t1
         marked t2
         add b of=y => b: ok",
    );
    drop(script);
    assert_eq!(config.room.used_bytes(), 0);
}

#[test]
fn parked_requests_are_limited_and_give_their_memory_back() {
    let mut script = Script::new(Config::default());
    script.check(&format!("{OPEN} down \n commit a => a: 7/0"));
    let before = script.rig.coordinator.ids.used_bytes;
    let request = AddPartitions {
        transactional_id: "x".into(),
        producer_id: 7,
        producer_epoch: 0,
        partitions: Vec::new(),
    };
    let mut parked: Vec<_> =
        (0..PARKED_REQUESTS).map(|_| script.rig.ask(request.clone(), 3)).collect();
    script.check("add a => a: CONCURRENT_TRANSACTIONS \n wait 999");
    assert!(parked.iter_mut().all(|answer| answer.try_recv() == Ok(None)));
    script.check("wait 1");
    let refused = Ok(Some(Err(ErrorCode::CONCURRENT_TRANSACTIONS.into())));
    assert!(parked.iter_mut().all(|answer| answer.try_recv() == refused));
    assert_eq!(script.rig.coordinator.ids.used_bytes, before);
    assert!(script.rig.coordinator.is_committed());
}
