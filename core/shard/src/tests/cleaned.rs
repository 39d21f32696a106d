//! Following a compacted log, in orders of events that the simulation seldom or never reaches.

use millrace_metadata::{Alteration, Edit, Resource};

use super::trio::Trio;
use super::*;

#[test]
fn a_follower_goes_on_from_inside_a_stretched_batch() {
    let mut trio = Trio::new();
    assert_eq!(trio.write("a").copy(1).write("bb").clean(0).copy(1).shown(1), "a.b");
}

#[test]
fn a_copy_knows_a_producer_whose_records_are_all_gone() {
    let mut trio = Trio::new();
    trio.write("b").write_with(BatchBuilder::new().producer(7, 0, 0), b'a');
    assert_eq!(trio.write("a").clean(0).copy(1).shown(1), "b.a");
    let known = |at| trio.log(at).state().ledger.producers.last_writes().collect::<Vec<_>>();
    assert_eq!((known(1).len(), known(1)), (1, known(0)));
}

#[test]
fn a_follower_that_caught_up_with_an_idle_leader_compacts() {
    assert_eq!(Trio::new().write("aa").copy(1).clean(1).shown(1), ".a");
}

#[test]
fn a_follower_that_missed_a_tombstone_starts_afresh() {
    assert_eq!(Trio::new().write("a").copy(1).write("Ab").purge().copy(1).shown(1), "..b");
}

#[test]
fn a_copy_that_another_leader_added_to_starts_afresh_again() {
    let mut trio = Trio::new();
    trio.write("aAb").copy(1).purge().copy_before(2, 0);
    assert_eq!(trio.elect(1).copy_before(2, 1).shown(2), "a");
    assert_eq!(trio.elect(0).copy(2).shown(2), "..b");
}

#[test]
fn a_missed_tombstone_is_noticed_by_a_leader_that_has_forgotten_its_watermark() {
    let mut trio = Trio::new();
    trio.write("a").copy(2).write("Ab").purge().copy(1).cut_power(1);
    // Below the minimum the watermark stays where it is.
    let edits = vec![("min.insync.replicas".into(), Edit::Set("2".into()))];
    let alteration = Alteration { resource: Resource::Topic("t".into()), replaces: false, edits };
    trio.order(&Order::AlterSettings { alterations: vec![alteration], validate_only: false });
    assert_eq!(trio.elect(1).copy(2).shown(2), "..b");
}

#[test]
fn a_forced_election_brings_back_the_values_that_lost_records_had_replaced() {
    let mut trio = Trio::new();
    assert_eq!(trio.write("ab").copy(1).write("a").clean(0).copy(2).shown(2), ".ba");
    trio.elect(1).copy(0).copy(2);
    assert_eq!([0, 2].map(|at| trio.shown(at)), ["ab", "ab"]);
}
