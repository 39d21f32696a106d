//! A share of a core's memory, which is reserved before it is used.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::limits::{PATIENCE, TRANSFER_TIME};
use crate::metrics::Usage;

#[derive(Debug)]
struct State {
    capacity: usize,
    used: usize,
    /// By ticket, so that a large reservation is not starved by small ones.
    waiting: BTreeMap<u64, Waker>,
    next_ticket: u64,
    wanted_bytes: usize,
    /// Since when someone or other has been waiting.
    wanted_since: Option<Instant>,
}

#[derive(Clone, Debug)]
pub(crate) struct Budget(Rc<RefCell<State>>);

/// Reserved memory, given back when this is dropped.
#[derive(Debug)]
pub(crate) struct Permit {
    budget: Budget,
    bytes: usize,
}

struct Place<'a> {
    budget: &'a Budget,
    ticket: u64,
    bytes: usize,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.0.borrow_mut();
        state.waiting.remove(&self.ticket);
        state.wanted_bytes -= self.bytes;
        if state.waiting.is_empty() {
            state.wanted_since = None;
        }
        drop(state);
        self.budget.wake_first();
    }
}

impl Budget {
    pub(crate) fn new(capacity: usize) -> Self {
        let state = State {
            capacity,
            used: 0,
            waiting: BTreeMap::new(),
            next_ticket: 0,
            wanted_bytes: 0,
            wanted_since: None,
        };
        Self(Rc::new(RefCell::new(state)))
    }

    pub(crate) fn usage(&self) -> Usage {
        let State { used, capacity, wanted_bytes, .. } = *self.0.borrow();
        Usage { used_bytes: used, limit_bytes: capacity, wanted_bytes }
    }

    pub(crate) fn free_bytes(&self) -> usize {
        let state = self.0.borrow();
        state.capacity.saturating_sub(state.used)
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Permit> {
        let is_first = self.0.borrow().waiting.is_empty();
        is_first.then(|| self.take(bytes))?
    }

    /// Succeeds only if half of the budget stays free.
    pub(crate) fn try_reserve_spare(&self, bytes: usize) -> Option<Permit> {
        let state = self.0.borrow();
        let is_spare = state.waiting.is_empty() && state.used + bytes <= state.capacity / 2;
        drop(state);
        is_spare.then(|| self.charge(bytes))
    }

    /// For memory that is in use already, and so cannot wait its turn.
    pub(crate) fn try_charge(&self, bytes: usize) -> Option<Permit> {
        (bytes <= self.free_bytes()).then(|| self.charge(bytes))
    }

    /// Waits its turn. More than the whole budget is granted once nothing else is reserved.
    pub(crate) async fn reserve(&self, bytes: usize) -> Permit {
        if let Some(permit) = self.try_reserve(bytes) {
            return permit;
        }
        let place = {
            let mut state = self.0.borrow_mut();
            state.next_ticket += 1;
            state.wanted_bytes += bytes;
            state.wanted_since.get_or_insert_with(Instant::now);
            Place { budget: self, ticket: state.next_ticket, bytes }
        };
        std::future::poll_fn(|context| {
            let mut state = self.0.borrow_mut();
            state.waiting.insert(place.ticket, context.waker().clone());
            let is_first = state.waiting.keys().next() == Some(&place.ticket);
            drop(state);
            is_first.then(|| self.take(bytes)).flatten().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Accounts for memory that is in use already. Later reservations wait until it is back.
    pub(crate) fn charge(&self, bytes: usize) -> Permit {
        self.0.borrow_mut().used += bytes;
        Permit { budget: self.clone(), bytes }
    }

    fn take(&self, bytes: usize) -> Option<Permit> {
        let fits = bytes <= self.free_bytes() || self.0.borrow().used == 0;
        fits.then(|| self.charge(bytes))
    }

    fn wake_first(&self) {
        let first = self.0.borrow().waiting.values().next().cloned();
        first.into_iter().for_each(Waker::wake);
    }
}

impl Permit {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a holder that has let `wasted` go by must now give this up to those who wait.
    ///
    /// Any of them may waste as much in its turn. So patience is what gets the whole queue through
    /// in about the time of one transfer.
    pub(crate) fn is_overdue(&self, wasted: Duration, now: Instant) -> bool {
        let state = self.budget.0.borrow();
        let Some(since) = state.wanted_since.filter(|_| self.bytes > 0) else { return false };
        let rounds = state.wanted_bytes.div_ceil(state.capacity.max(1)).max(1);
        let patience = TRANSFER_TIME / u32::try_from(rounds).unwrap_or(u32::MAX);
        wasted.min(now - since) >= patience.clamp(*PATIENCE.start(), *PATIENCE.end())
    }

    /// Shrinking always succeeds.
    pub(crate) fn try_resize(&mut self, bytes: usize) -> bool {
        if bytes.saturating_sub(self.bytes) > self.budget.free_bytes() {
            return false;
        }
        let mut state = self.budget.0.borrow_mut();
        state.used = state.used - self.bytes + bytes;
        drop(state);
        if bytes < std::mem::replace(&mut self.bytes, bytes) {
            self.budget.wake_first();
        }
        true
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.try_resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn reservations_are_granted_in_order() {
        let budget = Budget::new(100);
        let held = budget.try_reserve(60).unwrap();
        let (mut large, mut small) =
            (budget.reserve(80).boxed_local(), budget.reserve(10).boxed_local());
        assert!((&mut large).now_or_never().is_none() && (&mut small).now_or_never().is_none());
        assert!(budget.try_reserve(1).is_none());
        drop(held);
        assert!((&mut small).now_or_never().is_none());
        let granted = (large.now_or_never().unwrap(), small.now_or_never().unwrap());
        assert_eq!(budget.free_bytes(), 10);
        drop(granted);
        assert_eq!(budget.free_bytes(), 100);
    }

    #[test]
    fn patience_lasts_while_nobody_waits_and_shrinks_as_more_do() {
        let budget = Budget::new(100);
        let held = budget.try_reserve(100).unwrap();
        let (second, later) = (Duration::from_secs(1), Instant::now() + Duration::from_secs(3600));
        assert!(!held.is_overdue(60 * second, later));

        let wait = |_| {
            let mut waiter = budget.reserve(100).boxed_local();
            assert!((&mut waiter).now_or_never().is_none());
            waiter
        };
        let (before, first) = (Instant::now(), wait(0));
        assert!(held.is_overdue(2 * second, later) && !held.is_overdue(second, later));
        assert!(!held.is_overdue(60 * second, before + second));
        let others: Vec<_> = (0..1000).map(wait).collect();
        assert!(held.is_overdue(second / 4, later) && !held.is_overdue(second / 5, later));
        drop((first, others));
        assert!(!held.is_overdue(60 * second, later));
    }

    #[test]
    fn a_waiter_that_gives_up_frees_its_place() {
        let budget = Budget::new(100);
        let held = budget.try_reserve(60).unwrap();
        assert!(budget.reserve(500).now_or_never().is_none());
        assert!(budget.try_reserve(40).is_some());
        drop(held);
        assert!(budget.reserve(500).now_or_never().is_some());
    }
}
