use crate::controller::ledger::{Entry, Ledger};
use crate::controller::records::{Revision, Snapshot, Token};

fn claim(ledger: &mut Ledger, offset: i64) {
    ledger.handle_record(offset, Some(Entry::Claim { key: format!("claim {offset}") }));
}

fn publish(ledger: &mut Ledger, offset: i64, token: i64, revision: u64) {
    let snapshot =
        Snapshot { token: Token(token), revision: Revision(revision), ..Snapshot::default() };
    ledger.handle_record(offset, Some(Entry::Assignment { key: snapshot.key("c"), snapshot }));
}

fn current(ledger: &Ledger) -> Option<(i64, u64)> {
    ledger.assignment().map(|snapshot| (snapshot.token.0, snapshot.revision.0))
}

#[test]
fn a_claim_fences_what_follows_it_and_not_what_came_before() {
    let mut ledger = Ledger::default();
    claim(&mut ledger, 0);
    publish(&mut ledger, 1, 0, 1);
    claim(&mut ledger, 2);
    publish(&mut ledger, 3, 0, 2);
    assert_eq!((ledger.token(), current(&ledger)), (Some(Token(2)), Some((0, 1))));

    publish(&mut ledger, 4, 2, 2);
    ledger.handle_record(5, Some(Entry::Tombstone { key: "c/assignment/0/1".into() }));
    assert_eq!(current(&ledger), Some((2, 2)));
    assert_eq!(ledger.keys_before(Token(2)), ["c/assignment/0/0", "claim 0"]);
}

#[test]
fn an_end_from_before_a_gap_is_not_trusted() {
    let mut ledger = Ledger::default();
    ledger.handle_end(4);
    claim(&mut ledger, 0);
    publish(&mut ledger, 1, 0, 1);
    // The claim at 2 is compacted away meanwhile, so this looks valid.
    publish(&mut ledger, 3, 0, 2);
    assert!(ledger.needs_end() && !ledger.is_caught_up());

    ledger.handle_end(6);
    claim(&mut ledger, 4);
    assert!(!ledger.is_caught_up());
    publish(&mut ledger, 5, 4, 2);
    assert!(ledger.is_caught_up());
    assert_eq!(current(&ledger), Some((4, 2)));
}
