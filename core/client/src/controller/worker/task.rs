//! One task on a worker: its deadline, and restarting it when it ends by itself.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A run that lasts this long also resets the pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// One run of a task, as its code sees it.
#[derive(Clone, Debug)]
pub struct Task {
    name: Arc<str>,
    deadline: watch::Receiver<Instant>,
    stop_timeout: Duration,
}

impl Task {
    pub(in crate::controller) fn new(
        name: &str,
        deadline: watch::Receiver<Instant>,
        stop_timeout: Duration,
    ) -> Self {
        Self { name: name.into(), deadline, stop_timeout }
    }

    /// The task's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Ends when the task should stop: one stop timeout before its deadline. It is cancel-safe.
    pub async fn stopping(&self) {
        self.until(self.stop_timeout).await;
    }

    /// When the task's future is dropped, and after which another worker may run it. Each
    /// renewal of the lease puts it off, and an order to stop brings it forward.
    pub fn deadline(&self) -> Instant {
        *self.deadline.borrow()
    }

    /// Ends when the deadline has changed, for work that goes on outside this process and has to
    /// be told. It is cancel-safe.
    pub async fn deadline_changed(&mut self) {
        if self.deadline.changed().await.is_err() {
            pending().await
        }
    }

    fn is_within(&self, margin: Duration) -> bool {
        Instant::now() + margin >= self.deadline()
    }

    async fn until(&self, margin: Duration) {
        let mut task = self.clone();
        while !task.is_within(margin) {
            tokio::select! {
                () = sleep_until((task.deadline() - margin).into()) => {}
                () = task.deadline_changed() => {}
            }
        }
    }

    /// Returns once the task has been told to stop, and is not running.
    pub(in crate::controller) async fn supervise<F: Future<Output = ()>>(
        self,
        run: &impl Fn(Self) -> F,
    ) {
        let (name, mut pause) = (&self.name, FIRST_PAUSE);
        while !self.is_within(self.stop_timeout) {
            tracing::info!("Starting task {name}");
            let began = Instant::now();
            // The timer may be late after a freeze, so the clock is read before each poll too.
            let mut work = pin!(AssertUnwindSafe(async { run(self.clone()).await }).catch_unwind());
            let in_time = poll_fn(|context| match self.is_within(Duration::ZERO) {
                true => Poll::Ready(false),
                false => work.poll_unpin(context).map(|_| true),
            });
            let has_ended = tokio::select! {
                has_ended = in_time => has_ended,
                () = self.until(Duration::ZERO) => false,
            };
            if !has_ended {
                return tracing::warn!("Task {name} has reached its deadline, and is dropped");
            }
            if self.is_within(self.stop_timeout) {
                return tracing::info!("Task {name} has stopped");
            }
            if began.elapsed() >= LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tracing::warn!("Task {name} has ended by itself, and restarts in {pause:?}");
            tokio::select! {
                () = sleep(pause) => pause = LONGEST_PAUSE.min(pause * 2),
                () = self.stopping() => return,
            }
        }
    }
}
