//! A core's deadlines, behind a single timer of glommio's. Its timers cost something at every
//! poll and every turn of the reactor, which thousands of waiting fetches could not afford.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

type Key = (Instant, u64);

#[derive(Debug, Default)]
struct State {
    deadlines: BTreeMap<Key, Waker>,
    next_id: u64,
    /// When the task will wake. It is left alone if deadlines only move later.
    armed: Option<Instant>,
    task: Option<Waker>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timers(Rc<RefCell<State>>);

impl Timers {
    pub(crate) fn timer(&self) -> Timer {
        Timer { timers: self.clone(), key: None }
    }

    /// The task that wakes the others.
    pub(super) async fn run(self) {
        let mut alarm = None;
        std::future::poll_fn(|context| {
            loop {
                let now = Instant::now();
                while let Some(waker) = self.pop_due(now) {
                    waker.wake();
                }
                let mut state = self.0.borrow_mut();
                state.task.get_or_insert_with(|| context.waker().clone());
                state.armed = state.deadlines.keys().next().map(|(at, _)| *at);
                alarm = state.armed.map(|at| glommio::timer::Timer::new(at - now));
                if alarm.as_mut().is_none_or(|alarm| Pin::new(alarm).poll(context).is_pending()) {
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    fn pop_due(&self, now: Instant) -> Option<Waker> {
        let mut state = self.0.borrow_mut();
        state
            .deadlines
            .first_entry()
            .filter(|first| first.key().0 <= now)
            .map(|first| first.remove())
    }
}

/// One task's alarm.
#[derive(Debug)]
pub(crate) struct Timer {
    timers: Timers,
    key: Option<Key>,
}

impl Timer {
    /// Ready once `deadline` has passed. A deadline that keeps moving later costs nothing: the
    /// task is woken at the earlier time, and asks again.
    pub(crate) fn poll_until(&mut self, deadline: Instant, context: &Context<'_>) -> Poll<()> {
        let now = Instant::now();
        if now >= deadline {
            return Poll::Ready(());
        }
        if self.key.is_some_and(|(at, _)| now < at && at <= deadline) {
            return Poll::Pending;
        }
        self.cancel();
        let mut state = self.timers.0.borrow_mut();
        let key = (deadline, state.next_id);
        state.next_id += 1;
        state.deadlines.insert(key, context.waker().clone());
        self.key = Some(key);
        if state.armed.is_none_or(|armed| deadline < armed) {
            state.armed = Some(deadline);
            state.task.iter().for_each(Waker::wake_by_ref);
        }
        Poll::Pending
    }

    fn cancel(&mut self) {
        if let Some(key) = self.key.take() {
            self.timers.0.borrow_mut().deadlines.remove(&key);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.cancel();
    }
}
