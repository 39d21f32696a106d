//! What the reading and the writing half of a connection's task share.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};

use super::Pending;
use super::pace::Pace;
use crate::executor::{Permit, Pool};
use crate::limits::ALLOWANCE_BYTES;

#[derive(Default)]
pub(crate) struct Pipeline {
    pub(super) pending: RefCell<VecDeque<Pending>>,
    /// The reader waits until fewer requests than this are unanswered, and the writer has to tell it.
    awaited_depth: Cell<usize>,
    /// A request has begun to arrive.
    pub(super) is_receiving: Cell<bool>,
    /// How that goes, and the memory that it holds.
    pub(super) arrival: RefCell<Option<(Pace, Rc<Permit>)>>,
    /// The reader waits for the client, not for the broker.
    pub(super) is_listening: Cell<bool>,
    /// A request is being acted on, so the reader must not be cut short.
    pub(super) is_dispatching: Cell<bool>,
    /// The next request is not to be read until the last has been answered.
    pub is_barred: Cell<bool>,
}

impl Pipeline {
    pub(super) fn depth(&self) -> usize {
        self.pending.borrow().len()
    }

    pub(super) async fn until_shallower_than(&self, depth: usize) {
        std::future::poll_fn(|_| {
            let is_reached = self.depth() < depth;
            self.awaited_depth.set(if is_reached { 0 } else { depth });
            if is_reached { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Whether the reader can go on, now that more has been answered.
    pub(super) fn has_freed_reader(&self) -> bool {
        let is_freed = self.depth() < self.awaited_depth.get();
        if is_freed {
            self.awaited_depth.set(0);
        }
        is_freed
    }

    /// Whether its unanswered requests may hold more than the allowance.
    pub(super) fn holds_memory(&self) -> bool {
        let pending = self.pending.borrow();
        pending.len() > 1 || pending.front().is_some_and(|first| first.holds_memory())
    }

    pub(super) fn is_overdue(&self, wasted: Duration, now: Instant) -> bool {
        self.pending.borrow().iter().any(|request| request.is_overdue(wasted, now))
    }

    /// Memory that a connection has of its own, for one small request at a time.
    pub(crate) fn allowance(&self, pool: &Pool, bytes: usize) -> Option<Permit> {
        (bytes <= ALLOWANCE_BYTES && self.depth() == 0).then(|| pool.small.charge(0))
    }

    /// The last of the small share is only for a connection's first unanswered request, so that
    /// deep pipelines cannot take it.
    pub(crate) async fn reserve(&self, pool: &Pool, bytes: usize) -> Permit {
        if !Pool::is_small(bytes) {
            return pool.main.reserve(bytes).await;
        }
        {
            let (emptied, main) = (self.until_shallower_than(1), pool.main.reserve(bytes));
            if let Either::Right((permit, _)) = select(pin!(emptied), pin!(main)).await {
                return permit;
            }
        }
        match self.allowance(pool, bytes) {
            Some(permit) => permit,
            None => pool.reserve(bytes).await,
        }
    }
}
