use std::collections::BTreeMap;

use super::names;
use crate::controller::{EvenSpread, LeaderLogic, Plan};

/// `workers` have their offers. The rest is `task:worker`, with no worker if it is pending.
#[track_caller]
fn check(workers: &[(&str, &str)], before: &str, after: &str) {
    let offers: BTreeMap<_, _> =
        workers.iter().map(|(name, tasks)| (*name, names(tasks))).collect();
    let places = before.split(' ').map(|place| place.split_once(':').unwrap());
    let mut plan = Plan {
        offers: offers.iter().map(|(name, tasks)| (*name, tasks)).collect(),
        tasks: places
            .map(|(task, worker)| (task, Some(worker).filter(|w| !w.is_empty())))
            .collect(),
    };
    assert!(!plan.assign("unknown", "x") && !plan.assign("a", "unknown"));
    for _ in 0..2 {
        EvenSpread.place(&mut plan);
        let show = |task| format!("{task}:{}", plan.worker_of(task).unwrap_or_default());
        assert_eq!(Vec::from_iter(plan.tasks().map(show)).join(" "), after);
    }
}

#[test]
fn tasks_spread_evenly_and_as_few_as_possible_move() {
    let all = "a b c d e f g h";
    check(&[], "a:", "a:");
    check(&[("x", all), ("y", all)], "a: b: c: z:", "a:x b:y c:x z:");
    check(&[("x", all), ("y", all)], "a:y b:y c:x", "a:y b:y c:x");
    check(&[("x", all), ("y", "a")], "a: b:", "a:y b:x");
    check(&[("x", all), ("y", "c")], "a:x b:x c:x d:x", "a:x b:x c:y d:x");
    check(
        &[("x", all), ("y", all), ("z", all)],
        "a:x b:x c:x d:x e:y f:y g:y h:y",
        "a:z b:x c:x d:x e:z f:y g:y h:y",
    );
}
