//! Compaction: a pass learns the last offset of as many new keys as fit its table, then rewrites
//! the segments up to there. It only adds files. The store swaps them in, and removes the old.

mod aborted;
mod history;
mod keys;
mod markers;
mod pass;
mod plan;
mod sieve;
mod writer;

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use millrace_protocol::Offset;
use millrace_space::Account;

pub(crate) use self::history::{History, Purge};
pub(crate) use self::plan::Plan;
use crate::segment::Segment;
use crate::{Disk, StorageError};

/// What a pass is asked to do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    /// The end of the last segment that it may read.
    pub until: Offset,
    pub purge: Purge,
    /// When a marker that is spent now will have had its time.
    pub horizon: i64,
    pub segment_bytes: u64,
}

/// A durable segment that stands for all those within its offsets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replacement {
    pub segment: Segment,
    pub purged: Offset,
}

/// What a whole pass achieved.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passed {
    pub cleaned: Offset,
    pub purged: Purge,
    pub has_new_tombstones: bool,
    /// What it wrote into the markers that it found spent, if it found any.
    pub horizon: Option<i64>,
}

/// Where a pass stops between steps, with no I/O under way.
#[derive(Default)]
struct Pauses(Cell<Option<Option<Replacement>>>);

impl Pauses {
    async fn pause(&self, replacement: Option<Replacement>) {
        self.0.set(Some(replacement));
        let mut is_resumed = false;
        std::future::poll_fn(|_| match std::mem::replace(&mut is_resumed, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await
    }
}

/// A pass between two steps. Dropping it leaves only files that no checkpoint lists.
pub(crate) struct Pass {
    work: LocalBoxFuture<'static, Result<Passed, StorageError>>,
    pauses: Rc<Pauses>,
}

#[derive(Debug)]
pub(crate) enum Step {
    Paused(Pass, Option<Replacement>),
    Ended(Result<Passed, StorageError>),
}

impl Pass {
    pub(crate) fn new<D: Disk>(disk: D, account: Account, plan: Plan) -> Self {
        let pauses = Rc::<Pauses>::default();
        Self { work: pass::run(disk, account, plan, pauses.clone()).boxed_local(), pauses }
    }

    /// Works until the next pause.
    pub(crate) async fn step(mut self) -> Step {
        let stop = std::future::poll_fn(|context| match self.work.poll_unpin(context) {
            Poll::Ready(result) => Poll::Ready(Err(result)),
            Poll::Pending => self.pauses.0.take().map_or(Poll::Pending, |it| Poll::Ready(Ok(it))),
        });
        match stop.await {
            Ok(replacement) => Step::Paused(self, replacement),
            Err(result) => Step::Ended(result),
        }
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").finish_non_exhaustive()
    }
}
