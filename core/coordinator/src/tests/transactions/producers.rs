//! What producers are told, in each state and under both protocols.

use super::{OPEN, Script, check, check_open};
use crate::Config;

#[test]
fn each_new_producer_gets_a_higher_epoch_and_fences_the_last() {
    check(
        "init a => a: needs an id
         records => 0
         init a fresh=7 => a: 7/0
         init b fresh=8 => b: 7/1
         show => Empty 7/1
         init a => a: PRODUCER_FENCED
         add a => a: PRODUCER_FENCED
         abort a => a: PRODUCER_FENCED
         abort a v=5 => a: PRODUCER_FENCED
         init a v=3 => a: INVALID_PRODUCER_EPOCH
         add a v=1 => a: INVALID_PRODUCER_EPOCH
         abort a v=1 => a: INVALID_PRODUCER_EPOCH
         enlist a => a: INVALID_PRODUCER_EPOCH
         add b epoch=2 => b: PRODUCER_FENCED
         show => Empty 7/1",
    );
}

#[test]
fn bad_requests_change_nothing() {
    check_open(
        "init b timeout=0 => b: INVALID_TRANSACTION_TIMEOUT
         init b timeout=-1 => b: INVALID_TRANSACTION_TIMEOUT
         init b timeout=900001 => b: INVALID_TRANSACTION_TIMEOUT
         init b id=7 => b: INVALID_REQUEST
         init b epoch=0 => b: INVALID_REQUEST
         init b of= => b: INVALID_REQUEST
         init a id=8 => a: PRODUCER_FENCED
         init a epoch=5 => a: PRODUCER_FENCED
         add a id=8 => a: INVALID_PRODUCER_ID_MAPPING
         add a at=t1,t-1 => a: UNKNOWN_TOPIC_OR_PARTITION
         commit a id=8 => a: INVALID_PRODUCER_ID_MAPPING
         add a of=y id=0 => a: INVALID_PRODUCER_ID_MAPPING
         enlist a of=y => a: INVALID_PRODUCER_ID_MAPPING
         abort a of=y v=5 => a: INVALID_PRODUCER_ID_MAPPING
         show => Ongoing 7/0 t0
         records => 1
         init b of=y fresh=8 timeout=900000 => b: 8/0",
    );
}

#[test]
fn a_producer_raises_its_own_epoch_once_however_often_it_asks() {
    check(
        "init a id=3 epoch=9 fresh=7 lost=yes => a: 7/0
         init a id=3 epoch=9 fresh=8 => a: 7/0
         init a lost=yes => a: 7/1
         failover
         init a => a: 7/1
         add a => a: ok
         init a epoch=0 => a: PRODUCER_FENCED
         init a lost=yes => t0 abort 7/2
         init a
         marked t0 => a: 7/2; a: 7/2
         init b => b: 7/3
         init a epoch=1 => a: PRODUCER_FENCED
         init a => a: PRODUCER_FENCED",
    );
}

#[test]
fn a_successor_waits_for_the_abort_of_what_was_left_open() {
    check_open(
        "init b => t0 abort 7/1
         commit a => a: PRODUCER_FENCED
         abort a v=5 => a: PRODUCER_FENCED
         init a => a: PRODUCER_FENCED
         show => PrepareAbort 7/1 t0
         marked t0 => b: 7/2
         show => Empty 7/2",
    );
    check_open(
        "init b => t0 abort 7/1
         wait 999 => t0 abort 7/1
         wait 1 => b: CONCURRENT_TRANSACTIONS
         marked t0
         init a => a: PRODUCER_FENCED
         init b => b: 7/2",
    );
    check_open("commit a => a: 7/0; t0 commit 7/0 \n init b \n marked t0 => b: 7/1");
}

#[test]
fn a_partition_is_verified_only_while_it_is_in_the_open_transaction() {
    check(
        "init a fresh=7 => a: 7/0
         verify a => a: TRANSACTION_ABORTABLE
         add a uncommitted=yes
         verify a uncommitted=yes
         wait 0 => a: ok; a: serial 1
         verify a at=t1 => a: TRANSACTION_ABORTABLE
         verify a at=v0 => a: COORDINATOR_LOAD_IN_PROGRESS
         enlist a at=t9 => a: COORDINATOR_LOAD_IN_PROGRESS
         failover
         verify a => a: serial 1
         commit a => a: 7/0; t0 commit 7/0
         verify a
         marked t0 => a: TRANSACTION_ABORTABLE
         failover
         add a => a: ok
         verify a => a: serial 2",
    );
}

#[test]
fn an_answer_does_not_wait_for_the_records_of_other_ids() {
    check_open(
        "init b of=y fresh=8 uncommitted=yes
         verify a uncommitted=yes => a: serial 1
         add a uncommitted=yes => a: ok
         wait 0 => b: 8/0",
    );
}

#[test]
fn the_second_protocol_gives_each_transaction_an_epoch() {
    check(
        "init a fresh=7 => a: 7/0
         enlist a => a: serial 1
         enlist a => a: serial 1
         enlist a at=u1 => a: serial 1
         commit a v=5 => a: 7/1; t0 commit 7/1; u1 commit 7/1
         enlist a epoch=0 => a: INVALID_PRODUCER_EPOCH
         enlist a at=t2
         marked t0
         marked u1 => a: serial 2
         enlist a epoch=0 => a: INVALID_PRODUCER_EPOCH
         commit a v=5 epoch=0 => a: PRODUCER_FENCED
         abort a v=5 epoch=0 => a: PRODUCER_FENCED
         show => Ongoing 7/1 t2
         abort a v=5 => a: 7/2; t2 abort 7/2
         marked t2
         enlist a epoch=1 => a: INVALID_PRODUCER_EPOCH
         show => CompleteAbort 7/2",
    );
}

#[test]
fn every_end_in_every_state() {
    const STATE: &str = "a: INVALID_TXN_STATE";
    const FENCED: &str = "a: PRODUCER_FENCED";
    // The steps, the version, and the answers to a commit and an abort at epoch 0, then at epoch 1.
    let cases = [
        ("init a", 4, [FENCED, FENCED, STATE, STATE]),
        ("add a; commit a", 4, ["a: 7/0", STATE, FENCED, FENCED]),
        ("add a; abort a", 4, [STATE, "a: 7/0", FENCED, FENCED]),
        ("add a; commit a; marked t0", 4, ["a: 7/0", STATE, FENCED, FENCED]),
        ("add a; abort a; marked t0", 4, [STATE, "a: 7/0", FENCED, FENCED]),
        ("init a", 5, [FENCED, FENCED, STATE, "a: 7/2"]),
        ("init a; add a", 5, [FENCED, FENCED, "a: 7/2; t0 commit 7/2", "a: 7/2; t0 abort 7/2"]),
        ("add a; commit a v=5", 5, ["a: 7/1", STATE, "", ""]),
        ("add a; abort a v=5", 5, [STATE, "a: 7/1", "", ""]),
        ("add a; commit a v=5; marked t0", 5, ["a: 7/1", STATE, STATE, "a: 7/2"]),
        ("add a; abort a v=5; marked t0", 5, [STATE, "a: 7/1", STATE, "a: 7/2"]),
        ("abort a v=5", 5, [STATE, "a: 7/1", STATE, "a: 7/2"]),
    ];
    let ends = ["commit a epoch=0", "abort a epoch=0", "commit a epoch=1", "abort a epoch=1"];
    for (steps, version, answers) in cases {
        for (end, answer) in ends.iter().zip(answers) {
            for last in ["wait 0", "failover"] {
                let mut script = Script::new(Config::default());
                let steps = format!("init a fresh=7; {steps}; {last}");
                steps.split("; ").for_each(|step| drop(script.run(step)));
                assert_eq!(script.run(&format!("{end} v={version}")), answer, "{steps}; {end}");
            }
        }
    }
}

#[test]
fn a_late_end_is_not_parked_into_the_next_transaction() {
    check_open(
        "commit a => a: 7/0; t0 commit 7/0
         add a at=t1
         commit a => a: 7/0
         marked t0 => a: ok
         show => Ongoing 7/0 t1",
    );
}

#[test]
fn a_producer_whose_epochs_are_used_up_gets_a_new_id() {
    let aged = |epoch: i16, script: &str| {
        check(&format!("init a fresh=7 => a: 7/0 \n age a epoch={epoch} \n {script}"));
    };
    aged(
        32765,
        "init a => a: 7/32766
         init a => a: needs an id
         init a fresh=8 lost=yes => a: 8/0
         failover
         init a fresh=9 => a: 8/0",
    );
    aged(32766, "init b fresh=8 => b: 8/0 \n init a => a: PRODUCER_FENCED");
    aged(
        32765,
        "add a => a: ok
         init b => b: needs an id
         show => Ongoing 7/32765 t0
         init b fresh=8 => t0 abort 7/32766
         marked t0 => b: 8/0",
    );
    aged(
        32766,
        "enlist a => a: serial 1
         commit a v=5 => a: needs an id
         commit a v=5 fresh=8 lost=yes => a: 8/0; t0 commit 7/32767
         failover => t0 commit 7/32767
         commit a v=5 fresh=9 lost=yes => a: 8/0
         enlist a => a: INVALID_PRODUCER_ID_MAPPING
         marked t0
         commit a v=5 => a: 8/0
         enlist a => a: serial 2",
    );
    aged(32766, "abort a v=5 fresh=8 => a: 8/0 \n show => CompleteAbort 8/0");
    aged(32766, "add a => a: ok \n commit a => a: 7/32766; t0 commit 7/32766");
    for recovery in ["init a", "abort a v=5"] {
        aged(
            32766,
            &format!(
                "add a => a: ok
                 wait 60000 => t0 abort 7/32767
                 {recovery}
                 marked t0 => a: needs an id
                 add a epoch=32767 => a: PRODUCER_FENCED
                 {recovery} fresh=8 lost=yes => a: 8/0
                 {recovery} fresh=9 => a: 8/0"
            ),
        );
    }
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_its_producer_may_recover() {
    let timed_out = "wait 59999
        add a at=t1 => a: ok
        wait 1 => t0 abort 7/1; t1 abort 7/1
        marked t0
        marked t1
        failover
        add a => a: PRODUCER_FENCED
        enlist a => a: INVALID_PRODUCER_EPOCH
        commit a => a: PRODUCER_FENCED
        abort a => a: PRODUCER_FENCED
        commit a v=5 => a: INVALID_TXN_STATE";
    check_open(&format!("{timed_out} \n init a => a: 7/1 \n add a => a: ok"));
    check_open(&format!("{timed_out} \n abort a v=5 => a: 7/1 \n enlist a => a: serial 2"));
    check_open(&format!("{timed_out} \n init b => b: 7/2 \n init a => a: PRODUCER_FENCED"));
}

#[test]
fn a_transaction_s_clock_survives_its_coordinator_and_jumps_of_the_wall_clock() {
    let ends = "show => Ongoing 7/0 t0 \n wait 1 => t0 abort 7/1";
    check_open(&format!("wait 40000 \n failover \n wait 19999 \n {ends}"));
    check_open(&format!("jump 9000000 \n wait 59999 \n {ends}"));
    check_open(&format!("jump -9000000 \n wait 59999 \n {ends}"));
    check_open("jump 9000000 \n failover \n wait 0 => t0 abort 7/1");
    check_open(&format!(
        "jump -9000000 \n failover \n wait 40000 \n failover \n wait 19999 \n {ends}"
    ));
}

#[test]
fn an_id_expires_once_it_has_been_idle_for_long() {
    let expiry = std::time::Duration::from_secs(4);
    let mut script = Script::new(Config { transactional_id_expiry: expiry, ..Config::default() });
    script.check(OPEN);
    script.check(
        "init b of=y fresh=8 => b: 8/0
         wait 5000
         show y => TRANSACTIONAL_ID_NOT_FOUND
         commit a => a: 7/0; t0 commit 7/0
         wait 5000 => t0 commit 7/0
         marked t0
         wait 2000
         failover
         wait 1999
         show => CompleteCommit 7/0
         wait 1
         records => 0
         add a => a: INVALID_PRODUCER_ID_MAPPING
         init a fresh=9 => a: 9/0
         jump -9000000
         failover
         wait 2000
         failover
         wait 2000
         records => 0",
    );
    let never = std::time::Duration::MAX;
    Script::new(Config { transactional_id_expiry: never, ..Config::default() }).check(OPEN);
}
