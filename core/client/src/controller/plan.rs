//! The application's part in leading: deciding where tasks run.

use std::collections::{BTreeMap, BTreeSet};

/// An application's leader logic. [`EvenSpread`](super::EvenSpread) is the stock one.
///
/// It says only where tasks should be. The controller does the rest, and whatever the logic does,
/// starts a task on one worker only after it has ended on another. These methods must not block.
pub trait LeaderLogic: Send {
    /// Changes the plan as it sees fit. It is called at about every tick, once the commands so
    /// far have been read and every worker has been heard from or is dead.
    ///
    /// For the first lease of a term, only changes to tasks that have no worker take effect.
    fn place(&mut self, plan: &mut Plan<'_>);

    /// A term has begun. Every later term of this cluster has a greater `token`, so another
    /// system can use it to refuse a leader that has yet to notice that it is deposed.
    fn on_elected(&mut self, token: i64) {
        let _ = token;
    }

    /// The term is over.
    fn on_deposed(&mut self) {}
}

/// The started tasks, the live workers, and which has which. It begins as the current assignment.
#[derive(Debug)]
pub struct Plan<'a> {
    pub(super) offers: BTreeMap<&'a str, &'a BTreeSet<String>>,
    pub(super) tasks: BTreeMap<&'a str, Option<&'a str>>,
}

impl<'a> Plan<'a> {
    /// The names of the live workers, in order.
    pub fn workers(&self) -> impl Iterator<Item = &'a str> {
        self.offers.keys().copied()
    }

    /// The names of the started tasks, in order.
    pub fn tasks(&self) -> impl Iterator<Item = &'a str> {
        self.tasks.keys().copied()
    }

    /// Whether `worker` is live and can run `task`.
    pub fn offers(&self, worker: &str, task: &str) -> bool {
        self.offers.get(worker).is_some_and(|offers| offers.contains(task))
    }

    /// The worker that has `task`, or that it is moving to.
    pub fn worker_of(&self, task: &str) -> Option<&'a str> {
        *self.tasks.get(task)?
    }

    /// Gives `task` to `worker`. Returns false, and changes nothing, if the task is not started
    /// or the worker does not offer it.
    pub fn assign(&mut self, task: &str, worker: &str) -> bool {
        match (self.tasks.get_mut(task), self.offers.get_key_value(worker)) {
            (Some(place), Some((worker, offers))) if offers.contains(task) => {
                *place = Some(worker);
                true
            }
            _ => false,
        }
    }

    /// Takes `task` from its worker, and leaves it pending.
    pub fn unassign(&mut self, task: &str) {
        if let Some(place) = self.tasks.get_mut(task) {
            *place = None;
        }
    }
}
