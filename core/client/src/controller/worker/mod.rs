//! A worker: the loop that joins its state machine to its traffic and its tasks.

mod link;
pub(super) mod machine;
mod task;

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::ControllerConfig;
use super::config::invalid;
use super::limits::{MAX_TASKS, check_name};
use super::records::{Member, Session};
use crate::Result;
use link::{Link, News};
use machine::{Action, Reconciler};
pub use task::Task;

/// Without the farewell, the leader merely waits out the lease.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// When this is full, reading waits.
const NEWS_CAPACITY: usize = 64;

/// A process that offers tasks by name, and runs those that the leader gives it.
#[derive(Debug)]
pub struct Worker {
    config: ControllerConfig,
    name: String,
    offers: BTreeSet<String>,
}

impl Worker {
    /// A worker that restarts under the same `name` gets its tasks back, unless they have moved.
    /// It runs nothing but the tasks that it `offers`. Nothing connects until `run`.
    pub fn new(
        config: ControllerConfig,
        name: impl Into<String>,
        offers: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let name = name.into();
        let offers: BTreeSet<String> = offers.into_iter().map(Into::into).collect();
        config.check()?;
        config.check_lease()?;
        check_name("worker", &name).map_err(invalid)?;
        offers.iter().try_for_each(|task| check_name("task", task)).map_err(invalid)?;
        if offers.len() > MAX_TASKS {
            return Err(invalid(format!("a worker can offer at most {MAX_TASKS} tasks")));
        }
        Ok(Self { config, name, offers })
    }

    /// Creates the topics that are missing, and works until `shutdown` ends. Then it stops its
    /// tasks and tells the leader, which moves them at once.
    ///
    /// Each task is a spawned call of `run_task`, which should end soon after [`Task::stopping`]
    /// does, and is dropped at [`Task::deadline`]. So it must not block its thread. One that ends
    /// or panics by itself is called again, after a pause that doubles from 100 ms to 30 s.
    ///
    /// It fails if it cannot reach the brokers at first, or if they refuse it. It outlasts any
    /// later outage, though its tasks stop if that is longer than the lease.
    pub async fn run<F>(
        self,
        run_task: impl Fn(Task) -> F + Send + Sync + 'static,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let Self { config, name, offers } = self;
        let (process, stop_timeout, mut shutdown) =
            (process_id(), config.stop_timeout, pin!(shutdown));
        let link = tokio::select! {
            link = Link::open(&config, &process) => link?,
            () = &mut shutdown => return Ok(()),
        };
        let session = Session { process, number: 0 };
        let member = Member { name, session, lease_ms: config.lease.as_millis() as u64 };
        let mut machine = Reconciler::new(member, offers, stop_timeout, Instant::now());

        let (writer, key) = (link.writer.clone(), link.key.clone());
        let (outbox, sending) = watch::channel(None);
        let (telling, mut news) = mpsc::channel(NEWS_CAPACITY);
        let mut link = Box::pin(link.run(machine.heartbeat_interval(), sending, telling));
        let run_task = Arc::new(run_task);
        let mut running = JoinSet::new();
        let mut deadlines = HashMap::new();
        let mut names = HashMap::new();
        let (mut outcome, mut is_closing) = (Ok(()), false);

        let farewell = loop {
            if let Some(farewell) = machine.farewell() {
                break farewell;
            }
            for action in machine.poll_actions(Instant::now()) {
                match action {
                    Action::Send(body) => _ = outbox.send_replace(Some(body)),
                    Action::Start { task: name, deadline } => {
                        let (limit, deadline) = watch::channel(deadline);
                        let task = Task::new(&name, deadline, stop_timeout);
                        let run_task = run_task.clone();
                        let spawned =
                            running.spawn(async move { task.supervise(&*run_task).await });
                        names.insert(spawned.id(), name.clone());
                        deadlines.insert(name, limit);
                    }
                    Action::Limit { task, deadline } => _ = deadlines[&task].send_replace(deadline),
                }
            }
            tokio::select! {
                () = &mut shutdown, if !is_closing => is_closing = true,
                error = &mut link, if outcome.is_ok() => (outcome, is_closing) = (Err(error), true),
                Some(news) = news.recv() => match news {
                    News::Echo(beat) => machine.handle_echo(&beat, Instant::now()),
                    News::Refreshed { assignment, asked } => {
                        machine.handle_refresh(assignment.as_ref(), asked);
                    }
                },
                Some(ended) = running.join_next_with_id() => {
                    let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
                    let task = names.remove(&id).expect("every spawned task has a name");
                    deadlines.remove(&task);
                    machine.handle_ended(&task, Instant::now());
                }
                () = tokio::time::sleep_until(machine.next_timer().into()) => {}
            }
            if is_closing {
                machine.close();
            }
        };
        drop(link);
        let sent = tokio::time::timeout(FAREWELL_TIMEOUT, writer.write(key, &farewell)).await;
        if !matches!(sent, Ok(Ok(_))) {
            tracing::warn!("The leader could not be told that this worker has left");
        }
        outcome
    }
}

/// The clock only orders processes that share a name. If it is wrong, the younger waits its turn.
fn process_id() -> String {
    let born = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{:012x}-{:016x}", born.as_millis(), fastrand::u64(..))
}
