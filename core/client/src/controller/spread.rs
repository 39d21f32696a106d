//! The stock leader logic.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::{LeaderLogic, Plan};

/// Spreads tasks evenly, and otherwise leaves them where they are: a task moves only to a worker
/// that offers it and has at least two fewer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EvenSpread;

impl EvenSpread {
    /// The stock logic.
    pub fn new() -> Self {
        Self
    }
}

/// Each worker's tasks, with those that are not yet running first, as they are free to move.
type Loads<'a> = BTreeMap<&'a str, VecDeque<&'a str>>;

impl LeaderLogic for EvenSpread {
    fn place(&mut self, plan: &mut Plan<'_>) {
        let mut loads: Loads = plan.workers().map(|worker| (worker, VecDeque::new())).collect();
        let mut pending = Vec::new();
        for task in plan.tasks() {
            match plan.worker_of(task) {
                Some(worker) => loads.entry(worker).or_default().push_back(task),
                None => pending.push(task),
            }
        }
        // Those with the least choice go first.
        pending.sort_by_cached_key(|task| plan.workers().filter(|w| plan.offers(w, task)).count());
        for task in pending {
            if let Some(worker) = least_loaded(plan, &loads, task) {
                give(plan, &mut loads, task, worker);
            }
        }
        // Each move lowers the sum of the squares of the loads, so this ends.
        while let Some((task, from, to)) = next_move(plan, &loads) {
            loads.entry(from).or_default().retain(|other| *other != task);
            give(plan, &mut loads, task, to);
        }
    }
}

fn give<'a>(plan: &mut Plan<'a>, loads: &mut Loads<'a>, task: &'a str, worker: &'a str) {
    plan.assign(task, worker);
    loads.entry(worker).or_default().push_front(task);
}

fn least_loaded<'a>(plan: &Plan<'a>, loads: &Loads<'a>, task: &str) -> Option<&'a str> {
    plan.workers().filter(|worker| plan.offers(worker, task)).min_by_key(|w| loads[w].len())
}

/// A task, its worker, and a better one.
fn next_move<'a>(plan: &Plan<'a>, loads: &Loads<'a>) -> Option<(&'a str, &'a str, &'a str)> {
    let least = loads.values().map(VecDeque::len).min()?;
    let mut busy: Vec<_> = loads.iter().filter(|(_, tasks)| tasks.len() >= least + 2).collect();
    busy.sort_by_key(|(_, tasks)| Reverse(tasks.len()));
    busy.into_iter().find_map(|(from, tasks)| {
        tasks.iter().find_map(|task| {
            let to = least_loaded(plan, loads, task)?;
            (tasks.len() >= loads[to].len() + 2).then_some((*task, *from, to))
        })
    })
}
