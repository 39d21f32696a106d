//! Committing, fetching, deleting and expiring offsets.

use std::time::Duration;

use millrace_metadata::Permission;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::offset_fetch::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};

use super::classic::pair;
use super::script::{Script, check};
use super::{GROUP, Rig};
use crate::Config;

/// Offsets are kept for four seconds, and looked at every second.
fn check_expiry(script: &str) {
    let config = Config { offsets_retention: Duration::from_secs(4), ..Config::default() };
    Script::new(Rig::with(config)).check(script);
}

#[test]
fn nothing_is_answered_before_all_that_it_could_show_is_committed() {
    check(
        "commit a offset=5 uncommitted=yes
         beat b uncommitted=yes
         wait 0 => a: ok; b: UNKNOWN_MEMBER_ID
         commit a offset=6 uncommitted=yes
         failover => a: dropped
         show => classic Empty with 0, t0 at 5",
    );
}

#[test]
fn bad_commits_are_refused_and_leave_nothing() {
    check(
        "commit a at=t4 => a: UNKNOWN_TOPIC_OR_PARTITION
         commit a at=x0 => a: UNKNOWN_TOPIC_OR_PARTITION
         commit a note=4097 => a: OFFSET_METADATA_TOO_LARGE
         commit a epoch=1 => a: GROUP_ID_NOT_FOUND
         commit a epoch=1 version=8 => a: ILLEGAL_GENERATION
         forget a => a: GROUP_ID_NOT_FOUND
         drop g => g: GROUP_ID_NOT_FOUND
         records => 0
         commit a note=4096 => a: ok",
    );
}

#[test]
fn a_fetch_answers_each_partition_once_and_checks_a_member_s_epoch() {
    let mut script = Script::new(Rig::new());
    script.run("enter a");
    script.check("commit a at=t1 offset=7 note=2 => a: ok");
    let mut fetch = |member_id: Option<&str>, member_epoch, partitions: Option<Vec<i32>>| {
        let topic =
            |partition_indexes| OffsetFetchRequestTopics { name: "t".into(), partition_indexes };
        let (group_id, member_id) = (GROUP.into(), member_id.map(String::from));
        let topics = partitions.map(|partitions| vec![topic(partitions)]);
        let request = OffsetFetchRequestGroup { group_id, member_id, member_epoch, topics };
        let rows = script.rig.call(request)?.into_iter().flat_map(|topic| topic.partitions);
        Ok(rows.map(|it| (it.committed_offset, it.metadata.unwrap())).collect::<Vec<_>>())
    };
    assert_eq!(fetch(None, -1, None), Ok(vec![(7, "xx".into())]));
    assert_eq!(
        fetch(Some("a"), 1, Some(vec![1, 1, 9])),
        Ok(vec![(7, "xx".into()), (-1, "".into())])
    );
    assert_eq!(fetch(Some("a"), 2, None), Err(ErrorCode::STALE_MEMBER_EPOCH));
    assert_eq!(fetch(Some("b"), 1, None), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn offsets_go_with_their_topic_or_partition_even_if_it_is_replaced_unseen() {
    let commits = "commit a at=t0 => a: ok
        commit a at=t1 => a: ok
        commit a at=u0 => a: ok
    ";
    check(&format!(
        "{commits} shrink t index=1 \n delete u \n show => classic Empty with 0, t0 at 1"
    ));
    check(&format!(
        "{commits} shrink t index=1 uncommitted=yes
         grow t uncommitted=yes
         delete u uncommitted=yes
         create u uncommitted=yes
         failover
         show => classic Empty with 0, t0 at 1
         records => 2"
    ));
}

#[test]
fn an_operator_deletes_only_what_is_not_in_use() {
    let script = "commit operator => operator: UNKNOWN_MEMBER_ID
        commit a at=t0 => a: ok
        commit a at=u0 => a: ok
        forget x at=t0 => x: GROUP_SUBSCRIBED_TO_TOPIC
        forget x at=u9 => x: UNKNOWN_TOPIC_OR_PARTITION
        forget x at=u0 => x: ok
        drop g => g: NON_EMPTY_GROUP
        leave a => a: ok
        leave b => b: ok
        failover
        show => classic Empty with 0, t0 at 1
        drop g => g: ok
        show => nothing
        records => 0";
    check(&(pair("", "") + script));
    check(&(pair("type=connect", "type=connect") + "forget x at=u0 => x: NON_EMPTY_GROUP"));
}

#[test]
fn offsets_without_members_expire_one_by_one_and_then_their_group() {
    check_expiry(
        "commit a at=t0 => a: ok
         commit a at=t2 retention=1000 version=4 => a: ok
         failover
         wait 2000
         commit a at=t1 => a: ok
         wait 1999
         show => classic Empty with 0, t0 at 1, t1 at 1
         wait 1
         show => classic Empty with 0, t1 at 1
         wait 2000
         show => nothing
         records => 0",
    );
}

#[test]
fn subscribed_offsets_are_kept_until_the_group_has_been_empty_for_long() {
    let classic = (pair("", ""), "leave a => a: ok \n leave b => b: ok", "classic", 2);
    let entering = "enter a regex=t => a: epoch 1 [t0 t1 t2 t3]\n".into();
    let consumer = (entering, "exit a => a: epoch -1", "consumer", 1);
    for (start, end, kind, members) in [classic, consumer] {
        check_expiry(&format!(
            "{start} commit a at=t0 => a: ok
             commit a at=u0 => a: ok
             wait 5000
             show => {kind} Stable with {members}, t0 at 1
             {end}
             failover
             wait 3999
             show => {kind} Empty with 0, t0 at 1
             wait 1
             records => 0"
        ));
    }
}

#[test]
fn a_topic_that_is_hidden_from_a_pattern_is_not_subscribed_to() {
    let config = Config { offsets_retention: Duration::from_secs(4), ..Config::default() };
    let mut rig = Rig::with(config);
    rig.store_acl(Permission::Allow, "ann", "*", "t");
    rig.principal = Some("User:ann".into());
    Script::new(rig).check(
        "enter a regex=.* => a: epoch 1 [t0 t1 t2 t3]
         commit a at=t0 => a: ok
         commit a at=u0 => a: ok
         commit a at=u1 => a: ok
         forget x at=t0 => x: GROUP_SUBSCRIBED_TO_TOPIC
         forget x at=u0 => x: ok
         show => consumer Stable with 1, t0 at 1, u1 at 1
         wait 5000
         show => consumer Stable with 1, t0 at 1",
    );
}
