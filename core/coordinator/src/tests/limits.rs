//! What clients can make a coordinator hold, and write at once.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::OffsetCommitRequest;
use millrace_protocol::messages::offset_commit::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};

use super::Rig;
use super::script::{Script, check};
use crate::limits::{BATCH_BYTES, ID_BYTES, MEMBERS};
use crate::{Config, DeleteGroup, Machine, Room};

fn small() -> Script {
    Script::new(Rig::with(Config { memory_bytes: 6000, ..Config::default() }))
}

#[test]
fn a_full_coordinator_serves_what_it_has_and_takes_nothing_new() {
    let mut script = small();
    script.check(
        "enter a => a: epoch 1 [t0 t1 t2 t3]
         commit a note=2500 => a: ok
         commit a note=1000 at=t1 => a: INVALID_COMMIT_OFFSET_SIZE
         enter b => b: GROUP_MAX_SIZE_REACHED
         commit a note=2500 offset=2 => a: ok
         enter a => a: epoch 1 [t0 t1 t2 t3]
         exit a => a: epoch -1
         drop g => g: ok",
    );
    assert_eq!(
        (script.rig.coordinator.groups.used_bytes, script.rig.coordinator.deadline()),
        (0, None)
    );
    small().check(
        "commit a note=3500 => a: ok
         join a version=3 => a: GROUP_MAX_SIZE_REACHED",
    );
}

#[test]
fn coordinators_share_their_room_and_give_it_back() {
    let config = Config { room: Room::new(6000), ..Config::default() };
    let [mut first, mut second] = [(); 2].map(|()| Script::new(Rig::with(config.clone())));
    first.check("commit a note=3500 => a: ok");
    second.check("commit a note=3500 => a: INVALID_COMMIT_OFFSET_SIZE");
    first.check("commit a note=3500 offset=2 => a: ok");
    drop(first);
    second.check("commit a note=3500 => a: ok");
}

#[test]
fn ids_that_were_handed_out_count_as_members() {
    let mut script = Script::new(Rig::new());
    (0..MEMBERS).for_each(|_| script.check("join a id= => a: MEMBER_ID_REQUIRED"));
    script.check("join b => b: GROUP_MAX_SIZE_REACHED \n wait 10000 \n show => nothing");
}

#[test]
fn long_ids_and_records_that_no_batch_could_hold_are_refused() {
    let (long, topics) = ("x".repeat(ID_BYTES + 1), "topic,".repeat(BATCH_BYTES / 12));
    assert_eq!(Rig::new().call(DeleteGroup(long.clone())), Err(ErrorCode::INVALID_GROUP_ID));
    check(&format!(
        "enter x id={long} => x: INVALID_REQUEST
         join y instance={long} => y: INVALID_REQUEST
         join a version=3 topics={topics} => a: GROUP_MAX_SIZE_REACHED
         join a version=3
         wait 200 => a: range 1 leads 1
         sync a padding={BATCH_BYTES} => a: UNKNOWN_SERVER_ERROR
         show => classic PreparingRebalance with 1"
    ));
}

#[test]
fn large_commits_are_split_into_batches_and_a_backlog_turns_clients_away() {
    let mut rig = Rig::new();
    let row = OffsetCommitRequestPartition {
        committed_metadata: Some("x".repeat(4096)),
        ..Default::default()
    };
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions: vec![row; 4096] }];
    let mut answer = rig.ask(OffsetCommitRequest { topics, ..Default::default() }, 9);
    let refused = rig.ask(DeleteGroup("g".into()), 0).try_recv().unwrap().unwrap();
    assert_eq!(refused, Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.into()));

    assert!(rig.coordinator.poll_batch(rig.now).is_some());
    assert_eq!(rig.coordinator.poll_batch(rig.now), None);
    rig.coordinator.handle_committed();
    assert_eq!(answer.try_recv(), Ok(None));
    let sizes = rig.commit();
    assert!(sizes.len() > 15 && sizes.iter().all(|size| *size <= BATCH_BYTES));
    assert!(answer.try_recv().unwrap().unwrap().is_ok());
}
