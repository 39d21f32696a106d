//! The consumer protocol.

use millrace_metadata::{Alteration, Command, Edit, GroupTimes, Permission, Resource};

use super::script::{Script, check};
use super::{GROUP, Rig};
use crate::Config;
use crate::consumer::subscription::alike;
use crate::records::ProfileValue;

/// Leaves `a` with t0 and t1, and `b` with t2 and t3, both in epoch 2.
fn pair(second: &str) -> String {
    format!(
        "enter a => a: epoch 1 [t0 t1 t2 t3]
         enter b {second} => b: epoch 2 [] soon
         pulse a => a: epoch 1 [t0 t1]
         pulse a => a: epoch 1 [t0 t1]
         pulse b => b: epoch 2 soon
         show => consumer Reconciling with 2
         ack a => a: epoch 2
         pulse b => b: epoch 2 [t2 t3]
         ack b => b: epoch 2
         show => consumer Stable with 2
        "
    )
}

fn check_pair(script: &str) {
    check(&(pair("") + script));
}

#[test]
fn a_leaver_s_partitions_are_free_at_once() {
    check_pair(
        "exit b => b: epoch -1
         pulse a => a: epoch 3 [t0 t1 t2 t3]
         exit b => b: UNKNOWN_MEMBER_ID
         exit a => a: epoch -1
         show => consumer Empty with 0
         drop g => g: ok
         records => 0",
    );
}

#[test]
fn bad_heartbeats_are_refused_and_leave_nothing() {
    check(
        "enter a id= => a: INVALID_REQUEST
         enter a rebalance=-1 => a: INVALID_REQUEST
         enter a rack= => a: INVALID_REQUEST
         enter a epoch=-3 => a: INVALID_REQUEST
         pulse a epoch=0 rebalance=1 topics=t => a: INVALID_REQUEST
         pause a => a: INVALID_REQUEST
         enter a assignor=sticky => a: UNSUPPORTED_ASSIGNOR
         enter a regex=a)(b => a: INVALID_REGULAR_EXPRESSION
         enter a regex=(a{999}){999} => a: INVALID_REGULAR_EXPRESSION
         pulse a epoch=1 => a: GROUP_ID_NOT_FOUND
         show => nothing
         records => 0
         enter a id= version=0 => a: epoch 1 [t0 t1 t2 t3]",
    );
}

#[test]
fn only_the_last_epoch_is_forgiven_and_only_with_nothing_extra() {
    check_pair(
        "pulse a epoch=3 => a: FENCED_MEMBER_EPOCH
         pulse a epoch=1 => a: epoch 2 [t0 t1]
         ack a epoch=1 => a: epoch 2 [t0 t1]
         exit b => b: epoch -1
         pulse a lost=yes
         ack a epoch=1 => a: FENCED_MEMBER_EPOCH
         ack a => a: epoch 3 [t0 t1 t2 t3]
         pulse a epoch=1 => a: FENCED_MEMBER_EPOCH
         enter a => a: epoch 3 [t0 t1 t2 t3]",
    );
}

#[test]
fn an_assignment_is_repeated_until_the_member_confirms_it() {
    check(
        "enter a => a: epoch 1 [t0 t1 t2 t3]
         enter b => b: epoch 2 [] soon
         pulse a lost=yes
         pulse a => a: epoch 1 [t0 t1]
         ack a => a: epoch 2
         pulse b lost=yes
         pulse b => b: epoch 2 [t2 t3]
         failover
         pulse b => b: epoch 2 [t2 t3]
         ack b => b: epoch 2
         pulse b => b: epoch 2
         exit a => a: epoch -1
         pulse b lost=yes
         pulse b => b: epoch 3 [t0 t1 t2 t3]",
    );
}

#[test]
fn a_member_goes_if_it_is_silent_or_does_not_let_go() {
    check_pair(
        "wait 44999
         pulse a => a: epoch 2
         wait 1
         pulse b => b: UNKNOWN_MEMBER_ID
         pulse a => a: epoch 3 [t0 t1 t2 t3]
         enter c => c: epoch 4 [] soon
         pulse a => a: epoch 3 [t0 t1]
         failover
         wait 29999
         pulse a => a: epoch 3 [t0 t1]
         pulse c => c: epoch 4 [] soon
         wait 1
         pulse c => c: epoch 5 [t0 t1 t2 t3]",
    );
}

#[test]
fn a_static_member_keeps_its_partitions_while_it_is_away() {
    let script = "enter c instance=two => c: UNRELEASED_INSTANCE_ID
        pause b => b: epoch -2
        pulse b epoch=2 => b: FENCED_MEMBER_EPOCH
        failover
        ack a => a: epoch 2
        enter c => c: epoch 2 [t2 t3]
        failover
        pulse b epoch=2 => b: FENCED_INSTANCE_ID
        show => consumer Stable with 2
        pause c => c: epoch -2
        wait 44999
        ack a => a: epoch 2
        wait 1
        pulse a => a: epoch 3 [t0 t1 t2 t3]";
    check(&(pair("instance=two") + script));
}

#[test]
fn targets_follow_subscriptions_topics_and_partitions() {
    check(
        "enter a regex=[u-w] => a: epoch 1 [u0 u1]
         create vv
         ack a => a: epoch 1
         create v
         pulse a => a: epoch 2 [u0 u1 v0]
         grow v
         shrink u index=0
         pulse a => a: epoch 2 [u1 v0]
         ack a => a: epoch 4 [u1 v0 v1]
         delete v uncommitted=yes
         failover
         pulse a => a: epoch 4 [u1]
         ack a regex= topics=w => a: epoch 4 []
         ack a => a: epoch 6
         create w
         pulse a => a: epoch 7 [w0]",
    );
}

#[test]
fn a_pattern_matches_what_each_member_may_describe() {
    let mut script = Script::new(Rig::new());
    let check_as = |script: &mut Script, user: &str, steps| {
        script.rig.principal = Some(format!("User:{user}"));
        script.check(steps);
    };
    script.rig.store_acl(Permission::Allow, "ann", "*", "t");
    check_as(&mut script, "ann", "enter a regex=.* => a: epoch 1 [t0 t1 t2 t3]");
    check_as(&mut script, "bob", "enter b regex=.* => b: epoch 2 []");
    script.rig.store_acl(Permission::Allow, "bob", "*", "u");
    check_as(
        &mut script,
        "bob",
        "pulse b => b: epoch 3 [u0 u1]
         create v
         failover
         ack b => b: epoch 3",
    );
    script.rig.store_acl(Permission::Deny, "ann", "*", "*");
    check_as(&mut script, "ann", "pulse a => a: epoch 1 []");
}

#[test]
fn hosts_set_members_apart_only_where_an_acl_names_one() {
    let members = [("ann", 1), ("ann", 2), ("bob", 1), ("bob", 2)];
    let profiles = members.map(|(user, host)| ProfileValue {
        pattern: Some(".*".into()),
        principal: Some(format!("User:{user}")),
        client_host: format!("/10.0.0.{host}"),
        ..Default::default()
    });
    let mut rig = Rig::new();
    let mut sets_after = |user: &str, host: &str| {
        rig.store_acl(Permission::Allow, user, host, "t");
        Vec::from_iter(alike(profiles.iter(), &rig.cluster).into_iter().map(|(_, set)| set))
    };
    assert_eq!(sets_after("ann", "*"), [vec![0, 1], vec![2, 3]]);
    assert_eq!(sets_after("bob", "10.0.0.1"), [vec![0, 1], vec![2], vec![3]]);
    assert_eq!(sets_after("*", "10.0.0.1"), [vec![0], vec![1], vec![2], vec![3]]);
}

#[test]
fn a_pattern_matches_what_each_host_may_describe() {
    let mut script = Script::new(Rig::new());
    script.rig.store_acl(Permission::Allow, "ann", "10.0.0.1", "t");
    script.rig.store_acl(Permission::Allow, "ann", "10.0.0.2", "u");
    (script.rig.principal, script.rig.host) = (Some("User:ann".into()), "/10.0.0.1");
    script.check("enter a regex=.* => a: epoch 1 [t0 t1 t2 t3]");
    script.rig.host = "/10.0.0.2";
    script.check("enter b regex=.* => b: epoch 2 [u0 u1]");
}

#[test]
fn the_assignor_that_most_ask_for_is_used() {
    check(
        "create v partitions=2
         enter a topics=u,v assignor=range => a: epoch 1 [u0 u1 v0 v1]
         enter b topics=u,v => b: epoch 2 [] soon
         pulse a => a: epoch 1 [u0 v0]",
    );
}

#[test]
fn a_commit_under_an_earlier_epoch_counts_for_partitions_held_since() {
    check_pair(
        "exit b => b: epoch -1
         pulse a => a: epoch 3 [t0 t1 t2 t3]
         failover
         commit a epoch=1 at=t0 => a: ok
         commit a epoch=2 at=t2 => a: STALE_MEMBER_EPOCH
         commit a epoch=2 at=u0 => a: STALE_MEMBER_EPOCH
         commit a epoch=4 => a: STALE_MEMBER_EPOCH
         commit a at=u0 => a: ok
         commit a version=8 => a: UNSUPPORTED_VERSION
         commit operator => operator: UNKNOWN_MEMBER_ID",
    );
}

#[test]
fn only_an_empty_group_changes_protocol_and_it_keeps_its_offsets() {
    check(
        "enter a => a: epoch 1 [t0 t1 t2 t3]
         commit a => a: ok
         join b version=3 => b: INCONSISTENT_GROUP_PROTOCOL
         exit a => a: epoch -1
         join b version=3
         wait 200 => b: range 1 leads 1
         enter a => a: GROUP_ID_NOT_FOUND
         failover
         show => classic CompletingRebalance with 1, t0 at 1
         leave b => b: ok
         enter a => a: epoch 1 [t0 t1 t2 t3]
         failover
         show => consumer Stable with 1, t0 at 1",
    );
}

#[test]
fn a_group_s_own_times_prevail() {
    let mut script = Script::new(Rig::new());
    let Config { session_timeout, heartbeat_interval, .. } = script.rig.config;
    let broker = GroupTimes { session_timeout, heartbeat_interval };
    let edits = [("session.timeout", "6000"), ("heartbeat.interval", "500")];
    let edits = edits.map(|(name, value)| (format!("consumer.{name}.ms"), Edit::Set(value.into())));
    let resource = Resource::Group { id: GROUP.into(), broker };
    let alterations = vec![Alteration { resource, replaces: false, edits: edits.into() }];
    script.rig.change(&Command::AlterSettings { alterations, validate_only: false });
    script.check(
        "enter a => a: epoch 1 [t0 t1 t2 t3] soon
         wait 6000
         show => consumer Empty with 0",
    );
}

#[test]
fn a_hundred_members_settle_within_one_interval_and_one_short_wait() {
    let mut script = Script::new(Rig::new());
    script.rig.create("wide", 1000);
    for (entering, all) in [(0..50, 0..50), (50..100, 0..100)] {
        entering.for_each(|member| drop(script.run(&format!("enter m{member} topics=wide"))));
        // Each hears within an interval what to revoke, and says at once that it has.
        let mut waiting = Vec::new();
        for member in all.clone().rev() {
            script.run(&format!("pulse m{member}"));
            waiting
                .extend(script.run(&format!("ack m{member}")).ends_with("soon").then_some(member));
        }
        waiting.iter().for_each(|member| drop(script.run(&format!("pulse m{member}"))));
        assert_eq!(script.run("show"), format!("consumer Stable with {}", all.end));
        let mut shares = script.clients.values().map(|it| it.assignment[0].partitions.len());
        assert!(shares.all(|count| count == 1000 / all.end));
    }
}
