//! A share of a core's memory, which is reserved before it is used.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::{Poll, Waker};

#[derive(Debug)]
struct State {
    capacity: usize,
    used: usize,
    /// By ticket, so that a large reservation is not starved by small ones.
    waiting: BTreeMap<u64, Waker>,
    next_ticket: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Budget(Rc<RefCell<State>>);

/// Reserved memory, given back when this is dropped.
#[derive(Debug)]
pub(crate) struct Permit {
    budget: Budget,
    bytes: usize,
}

struct Place<'a>(&'a Budget, u64);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().waiting.remove(&self.1);
        self.0.wake_first();
    }
}

impl Budget {
    pub(crate) fn new(capacity: usize) -> Self {
        let state = State { capacity, used: 0, waiting: BTreeMap::new(), next_ticket: 0 };
        Self(Rc::new(RefCell::new(state)))
    }

    pub(crate) fn free_bytes(&self) -> usize {
        let state = self.0.borrow();
        state.capacity.saturating_sub(state.used)
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Permit> {
        let is_first = self.0.borrow().waiting.is_empty();
        is_first.then(|| self.take(bytes))?
    }

    /// Waits its turn. More than the whole budget is granted once nothing else is reserved.
    pub(crate) async fn reserve(&self, bytes: usize) -> Permit {
        if let Some(permit) = self.try_reserve(bytes) {
            return permit;
        }
        let place = Place(self, self.0.borrow().next_ticket);
        self.0.borrow_mut().next_ticket += 1;
        std::future::poll_fn(|context| {
            let mut state = self.0.borrow_mut();
            state.waiting.insert(place.1, context.waker().clone());
            let is_first = state.waiting.keys().next() == Some(&place.1);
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
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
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
    fn a_waiter_that_gives_up_frees_its_place() {
        let budget = Budget::new(100);
        let held = budget.try_reserve(60).unwrap();
        assert!(budget.reserve(500).now_or_never().is_none());
        assert!(budget.try_reserve(40).is_some());
        drop(held);
        assert!(budget.reserve(500).now_or_never().is_some());
    }
}
