//! A core's deadlines, behind a single timer of glommio's. Its timers cost something at every
//! poll and every turn of the reactor, which thousands of waiting fetches could not afford.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

// glommio goes to sleep with tasks still runnable if an event that wakes nobody, such as its own
// preemption timer, arrives just as it is about to run them. They run at the next event. So the
// timer always fires again soon: very soon while the core has work, less so as it stays idle.
const SHORTEST_NAP: Duration = Duration::from_millis(6);
const LONGEST_NAP: Duration = Duration::from_millis(96);
/// The timer task can be left asleep like any other, so later alarms stand behind the first.
const ALARM_DELAYS: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(4), Duration::from_millis(200), Duration::from_secs(60)];

type Key = (Instant, u64);

#[derive(Debug, Default)]
struct State {
    deadlines: BTreeMap<Key, Waker>,
    next_id: u64,
    /// When the task will wake. It is left alone if deadlines only move later.
    armed: Option<Instant>,
    task: Option<Waker>,
    was_active: bool,
    /// From when on new work sets the alarm again.
    renew_at: Option<Instant>,
    turn_began: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timers(Rc<RefCell<State>>);

impl Timers {
    pub(crate) fn timer(&self) -> Timer {
        Timer { timers: self.clone(), key: None }
    }

    /// Says that the core has work, which shortens its naps. It also puts the alarm off, so that a
    /// core that keeps getting work is never woken for nothing.
    pub(crate) fn note_activity(&self) {
        let (mut state, now) = (self.0.borrow_mut(), Instant::now());
        (state.was_active, state.turn_began) = (true, Some(now));
        if state.renew_at.take_if(|at| now >= *at).is_some() {
            state.task.iter().for_each(Waker::wake_by_ref);
        }
    }

    /// When the running task noted its activity. This saves a request one reading of the clock.
    pub(crate) fn turn_began(&self) -> Instant {
        self.0.borrow().turn_began.unwrap_or_else(Instant::now)
    }

    /// The task that wakes the others. It calls `pulse` each time that it runs.
    pub(super) async fn run(self, pulse: impl Fn(Instant)) {
        let mut alarms = None;
        let mut nap = SHORTEST_NAP;
        std::future::poll_fn(|context| {
            loop {
                let now = Instant::now();
                pulse(now);
                while let Some(waker) = self.pop_due(now) {
                    waker.wake();
                }
                let mut state = self.0.borrow_mut();
                state.task.get_or_insert_with(|| context.waker().clone());
                nap = match std::mem::take(&mut state.was_active) {
                    true => SHORTEST_NAP,
                    false => LONGEST_NAP.min(nap * 2),
                };
                let first = state.deadlines.keys().next().map(|(at, _)| *at);
                let at = first.map_or(now + nap, |first| first.min(now + nap));
                let renew_at = if nap > SHORTEST_NAP { now } else { now + SHORTEST_NAP / 3 };
                (state.armed, state.renew_at) = (Some(at), Some(renew_at));
                let alarm = |delay| glommio::timer::Timer::new(at - now + delay);
                let alarms = alarms.insert(ALARM_DELAYS.map(alarm));
                if alarms.iter_mut().all(|alarm| Pin::new(alarm).poll(context).is_pending()) {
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
