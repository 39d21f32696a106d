//! The classic protocol.

use super::script::check;

/// Leaves `a` leading `b` in a stable first generation. The options are for both joins.
pub(super) fn pair(first: &str, second: &str) -> String {
    format!(
        "join a version=3 {first}
         join b version=3 {second}
         wait 200 => a: range 1 leads 2; b: range 1
         sync b
         sync a => b: share of b; a: share of a
        "
    )
}

fn check_pair(script: &str) {
    check(&(pair("", "") + script));
}

fn check_static_pair(script: &str) {
    check(&(pair("instance=one", "instance=two") + script));
}

#[test]
fn members_that_start_together_share_a_generation() {
    check(
        "join a => a: MEMBER_ID_REQUIRED
         show => classic Empty with 0
         join a
         wait 150
         join b => b: MEMBER_ID_REQUIRED
         wait 150
         join b
         show => classic PreparingRebalance with 2
         wait 199
         wait 1 => a: range 1 leads 2; b: range 1
         show => classic CompletingRebalance with 2
         beat b => b: ok
         commit b => b: REBALANCE_IN_PROGRESS
         sync a => a: share of a
         sync b => b: share of b
         show => classic Stable with 2",
    );
}

#[test]
fn newcomers_put_a_first_generation_off_only_until_the_rebalance_timeout() {
    check(
        "join a version=3 rebalance=300
         wait 150
         join b version=3
         wait 150 => a: range 1 leads 2; b: range 1",
    );
}

#[test]
fn bad_joins_are_refused_and_leave_nothing() {
    check(
        "join a session=999 => a: INVALID_SESSION_TIMEOUT
         join a session=1800001 => a: INVALID_SESSION_TIMEOUT
         join a protocols= => a: INCONSISTENT_GROUP_PROTOCOL
         join a type= => a: INCONSISTENT_GROUP_PROTOCOL
         join a id=made-up => a: UNKNOWN_MEMBER_ID
         beat a => a: UNKNOWN_MEMBER_ID
         sync a => a: UNKNOWN_MEMBER_ID
         leave a => a: UNKNOWN_MEMBER_ID
         show => nothing
         records => 0",
    );
    check_pair(
        "join c protocols=sticky => c: INCONSISTENT_GROUP_PROTOCOL
         join c type=connect => c: INCONSISTENT_GROUP_PROTOCOL
         sync b protocol=sticky => b: INCONSISTENT_GROUP_PROTOCOL
         beat a => a: ok",
    );
}

#[test]
fn a_newcomer_begins_a_rebalance_that_ends_when_all_are_back() {
    check_pair(
        "join c version=3
         beat a => a: REBALANCE_IN_PROGRESS
         sync b => b: REBALANCE_IN_PROGRESS
         commit a => a: ok
         join b
         join b => b: REBALANCE_IN_PROGRESS
         join a => c: range 2; b: range 2; a: range 2 leads 3
         beat a epoch=1 => a: ILLEGAL_GENERATION
         sync a epoch=1 => a: ILLEGAL_GENERATION
         commit a epoch=1 => a: ILLEGAL_GENERATION
         sync c
         leave b => c: REBALANCE_IN_PROGRESS; b: ok",
    );
}

#[test]
fn only_the_leader_or_a_change_makes_a_rejoin_rebalance() {
    check_pair(
        "join b => b: range 1
         beat a => a: ok
         join b topics=u
         join a => b: range 2; a: range 2 leads 2
         join a => a: range 2 leads 2
         sync a => a: share of a
         join a
         beat b => b: REBALANCE_IN_PROGRESS",
    );
}

#[test]
fn the_protocol_with_most_votes_among_the_shared_ones_wins() {
    check(
        "join a version=3 protocols=x,y,z
         join b version=3 protocols=w,y,x
         join c version=3 protocols=z,y,x
         wait 200 => a: y 1 leads 3; b: y 1; c: y 1
         failover
         leave c => c: ok
         join b protocols=w,y,x
         join a protocols=x,y,z => b: x 2; a: x 2 leads 2",
    );
}

#[test]
fn a_silent_member_goes_when_its_session_ends_and_a_waiting_one_does_not() {
    check_pair(
        "wait 9000
         commit b => b: ok
         wait 999
         beat b => b: ok
         wait 1
         beat a => a: UNKNOWN_MEMBER_ID
         join c version=3 session=1000
         wait 5000
         join b => c: range 2; b: range 2 leads 2",
    );
}

#[test]
fn a_live_member_that_does_not_join_or_sync_goes_at_the_rebalance_timeout() {
    let timeouts = "rebalance=3000";
    let script = "join b topics=u rebalance=3000
        wait 2999
        beat a => a: REBALANCE_IN_PROGRESS
        wait 1 => b: range 2 leads 1
        beat a => a: UNKNOWN_MEMBER_ID
        wait 2999
        beat b => b: ok
        wait 1
        show => classic Empty with 0";
    check(&(pair(timeouts, timeouts) + script));
}

#[test]
fn an_id_that_was_handed_out_is_waited_for_until_it_lapses() {
    check_pair(
        "join c session=2000 => c: MEMBER_ID_REQUIRED
         join d => d: MEMBER_ID_REQUIRED
         leave d => d: ok
         beat a => a: ok
         join a
         join b
         wait 2000 => a: range 2 leads 2; b: range 2
         join c => c: UNKNOWN_MEMBER_ID",
    );
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_last_run() {
    check_static_pair(
        "join b2 instance=two => b2: range 1
         sync b2 => b2: share of b
         failover
         beat b => b: FENCED_INSTANCE_ID
         join b => b: FENCED_INSTANCE_ID
         commit b => b: FENCED_INSTANCE_ID
         leave b => b: FENCED_INSTANCE_ID
         join a2 instance=one => a2: range 1 leads 2 skipping
         join a3 instance=one version=8 => a3: range 1
         sync a3 => a3: share of a
         beat b2 => b2: ok
         join b3 instance=two topics=u
         join b4 instance=two topics=u => b3: FENCED_INSTANCE_ID
         join a3 => b4: range 2; a3: range 2 leads 2",
    );
}

#[test]
fn a_static_member_outlasts_a_rebalance_but_not_its_session_or_an_operator() {
    let script = "join b topics=u rebalance=3000
        wait 3000 => b: range 2 leads 2
        leave operator instance=three => operator: UNKNOWN_MEMBER_ID
        leave operator instance=two => operator: ok
        wait 6999
        show => classic PreparingRebalance with 1
        wait 1
        show => classic Empty with 0";
    check(&(pair("instance=one rebalance=3000", "instance=two rebalance=3000") + script));
}

#[test]
fn a_failover_in_any_phase_keeps_the_members() {
    check_pair(
        "wait 9000
         failover
         wait 9000
         beat a => a: ok
         sync b => b: share of b
         join b topics=u
         failover => b: dropped
         beat a => a: REBALANCE_IN_PROGRESS
         join b topics=u
         join a => b: range 2; a: range 2 leads 2
         failover
         sync b
         sync a uncommitted=yes
         failover => b: dropped; a: dropped
         sync a => a: share of a
         leave b => b: ok
         failover
         join a => a: range 3 leads 1",
    );
}
