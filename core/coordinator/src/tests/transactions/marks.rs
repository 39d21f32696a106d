//! When marks are sent, and which answers count.

use std::time::Duration;

use millrace_protocol::ErrorCode;

use super::{OPEN, Script, check_open};
use crate::{Config, Enlist, Machine};

#[test]
fn marks_wait_for_the_prepare_and_are_resumed_by_the_next_coordinator() {
    check_open(
        "add a at=t1 => a: ok
         commit a uncommitted=yes
         wait 5000 uncommitted=yes
         failover => a: dropped
         show => Ongoing 7/0 t0 t1
         commit a => a: 7/0; t0 commit 7/0; t1 commit 7/0
         marked t0
         show => PrepareCommit 7/0 t1
         failover => t0 commit 7/0; t1 commit 7/0
         marked t1 back=1
         marked t0
         show => PrepareCommit 7/0 t1
         marked t1 uncommitted=yes
         failover => t0 commit 7/0; t1 commit 7/0
         marked t0
         marked t1
         failover
         wait 5000
         show => CompleteCommit 7/0",
    );
}

#[test]
fn the_commit_of_an_earlier_batch_lets_no_mark_out() {
    let mut script = Script::new(Config::default());
    script.check(&format!("{OPEN} add a at=t1 uncommitted=yes"));
    assert!(script.rig.coordinator.poll_batch(script.rig.now).is_some());
    script.check("commit a uncommitted=yes");
    script.rig.coordinator.handle_committed();
    script.check("wait 0 uncommitted=yes => a: ok");
}

#[test]
fn a_mark_and_an_enlistment_name_their_transaction_and_their_epochs() {
    let mut script = Script::new(Config::default());
    script.check(&format!("{OPEN} failover \n down \n up"));
    let (transactional_id, partition) = ("x".into(), script.key("t0"));
    let enlist =
        Enlist { transactional_id, producer_id: 7, producer_epoch: 0, partition, adds: false };
    let enlisted = script.rig.call(enlist).unwrap();
    script.run("abort a");
    let (mark, epoch) = (script.marks[0], script.rig.epoch.0);
    assert_eq!((enlisted.serial, enlisted.coordinator_epoch), (1, epoch));
    assert_eq!((mark.serial, mark.marker.coordinator_epoch), (1, epoch));
    assert_eq!(mark.leader_epoch, script.rig.cluster.partition(partition).unwrap().leader_epoch);
}

#[test]
fn a_mark_is_repeated_ever_more_slowly() {
    let waits = |is_refused: bool| {
        let mut script = Script::new(Config::default());
        script.check(&format!("{OPEN} commit a => a: 7/0; t0 commit 7/0"));
        let (rig, mark) = (&mut script.rig, script.marks[0]);
        [(); 8].map(|()| {
            // The answer comes twice.
            for _ in 0..2 * u8::from(is_refused) {
                rig.coordinator.handle_marked(mark, Err(ErrorCode::NOT_ENOUGH_REPLICAS), rig.now);
            }
            (1..).find(|_| {
                rig.wait(Duration::from_millis(1));
                rig.coordinator.poll_mark().is_some()
            })
        })
    };
    assert_eq!(waits(true), [10, 20, 40, 80, 160, 320, 500, 500].map(Some));
    assert_eq!(waits(false), [250, 500, 1000, 2000, 2000, 2000, 2000, 2000].map(Some));
}

#[test]
fn only_the_latest_leader_s_answer_counts() {
    check_open(
        "commit a => a: 7/0; t0 commit 7/0
         create v
         down
         wait 5000
         up => t0 commit 7/0
         marked t0 back=1
         refused t0 back=1
         wait 249
         show => PrepareCommit 7/0 t0
         marked t0
         show => CompleteCommit 7/0",
    );
    check_open("down \n commit a => a: 7/0 \n up => t0 commit 7/0");
}

#[test]
fn an_answer_for_an_earlier_transaction_does_not_count() {
    check_open(
        "commit a => a: 7/0; t0 commit 7/0
         marked t0
         add a => a: ok
         marked t0
         commit a => a: 7/0; t0 commit 7/0
         marked t0 back=1
         show => PrepareCommit 7/0 t0",
    );
}

#[test]
fn a_partition_that_does_not_exist_needs_no_mark() {
    check_open(
        "add a at=t1,u0,v0 => a: ok
         delete u
         commit a => a: 7/0; t0 commit 7/0; t1 commit 7/0
         shrink t index=1
         show => PrepareCommit 7/0 t0
         add a
         delete t => a: ok
         commit a => a: 7/0
         show => CompleteCommit 7/0",
    );
    // The producer may have written to the topic that has the name now.
    check_open(
        "delete t \n create t \n verify a => a: serial 1 \n abort a => a: 7/0; t0 abort 7/0",
    );
}

#[test]
fn back_to_back_transactions_take_two_batches_each() {
    let mut script = Script::new(Config::default());
    script.check(OPEN);
    script.check("commit a v=5 uncommitted=yes");
    assert_eq!(script.rig.commit().len(), 1);
    script.check("wait 0 => a: 7/1; t0 commit 7/1");
    (0..4).for_each(|index| script.check(&format!("enlist a at=t{index}")));
    script.check("marked t0 uncommitted=yes");
    let before = script.rig.log.len();
    assert_eq!((script.rig.commit().len(), script.rig.log.len() - before), (1, 2));
    assert_eq!(script.run("failover"), ["a: serial 2"; 4].join("; "));
    script.check("show => Ongoing 7/1 t0 t1 t2 t3");
}
