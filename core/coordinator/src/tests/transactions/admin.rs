//! Describing and listing transactions.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::ListTransactionsRequest;

use super::Script;
use crate::{Config, DescribeTransaction, ListTransactions};

/// `old` has been open for 5 s and `new` for 2 s. `idle` has had no transaction.
fn three() -> Script {
    let mut script = Script::new(Config::default());
    script.check(
        "init a of=old fresh=1 timeout=9000 => a: 1/0
         init b of=new fresh=2 => b: 2/0
         init c of=idle fresh=3 => c: 3/0
         wait 10000
         add a of=old at=u1,t2,t0 => a: ok
         wait 3000
         add b of=new => b: ok
         wait 2000",
    );
    script
}

#[test]
fn a_description_has_the_times_and_the_partitions() {
    let mut script = three();
    script.check("show old => Ongoing 1/0 t0 t2 u1 \n show other => TRANSACTIONAL_ID_NOT_FOUND");
    let mut times = |id: &str| {
        let it = script.rig.call(DescribeTransaction(id.into())).unwrap();
        assert_eq!(it.transactional_id, id);
        (it.transaction_timeout_ms, it.transaction_start_time_ms)
    };
    assert_eq!([times("old"), times("idle")], [(9000, 11_000), (60_000, -1)]);
}

#[test]
fn a_list_has_what_passes_every_filter() {
    let mut script = three();
    let mut list = |states: &[&str], producers: &[i64], duration_filter, pattern: Option<&str>| {
        let response = script.rig.call(ListTransactions(ListTransactionsRequest {
            state_filters: states.iter().map(|state| (*state).into()).collect(),
            producer_id_filters: producers.into(),
            duration_filter,
            transactional_id_pattern: pattern.map(String::from),
        }))?;
        let rows = response.transaction_states.iter().map(|it| {
            format!("{} {} {}", it.transactional_id, it.producer_id, it.transaction_state)
        });
        let unknown = response.unknown_state_filters.iter().map(|name| format!("{name}?"));
        Ok(rows.chain(unknown).collect::<Vec<_>>().join(", "))
    };
    let all = "idle 3 Empty, new 2 Ongoing, old 1 Ongoing";
    for (listed, expected) in [
        (list(&[], &[], -1, None), all),
        (list(&[], &[], -1, Some("")), all),
        (list(&["Empty", "Dead", "ongoing"], &[], -1, None), "idle 3 Empty, ongoing?"),
        (list(&["Open"], &[], -1, None), "Open?"),
        (list(&[], &[2, 9], -1, None), "new 2 Ongoing"),
        (list(&["Ongoing"], &[], 2000, None), "old 1 Ongoing"),
        (list(&["Ongoing"], &[2, 3], 1999, None), "new 2 Ongoing"),
        (list(&[], &[], -1, Some("ne|o.*")), "old 1 Ongoing"),
    ] {
        assert_eq!(listed, Ok(expected.into()));
    }
    assert_eq!(list(&[], &[], -1, Some("a)(b")), Err(ErrorCode::INVALID_REGULAR_EXPRESSION));
}
