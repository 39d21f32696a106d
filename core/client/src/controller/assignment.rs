//! An assignment, as an application sees it.

use super::records::{Session, Slot, Snapshot};

/// Where a cluster's tasks are, as its leader last published it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assignment {
    /// The fencing token of that leader.
    pub token: i64,
    /// Every command at a lower offset has been applied.
    pub next_command: i64,
    /// The names of the workers that are not known to be gone, in order.
    pub workers: Vec<String>,
    /// The tasks that are started or still stopping, in order of name.
    pub tasks: Vec<TaskStatus>,
}

/// One task of an [`Assignment`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The task's name.
    pub name: String,
    /// What is happening to it.
    pub state: TaskState,
    /// The worker that has it, or that it is moving to.
    pub worker: Option<String>,
    /// The worker that has been told to stop it, and has yet to say that it did.
    pub leaving: Option<String>,
}

/// What is happening to a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// It is started, and has no worker. Usually none offers it.
    Pending,
    /// Its worker is to run it.
    Assigned,
    /// It waits for one worker to stop it, before another runs it.
    Moving,
    /// Its worker is to stop it.
    Stopping,
}

impl Assignment {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let name = |session: &Session| snapshot.name_of(session).map(str::to_owned);
        let status = |(task, slot): (&String, &Slot)| TaskStatus {
            name: task.clone(),
            state: match (&slot.worker, &slot.leaving) {
                (None, None) => TaskState::Pending,
                (Some(_), None) => TaskState::Assigned,
                (Some(_), Some(_)) => TaskState::Moving,
                (None, Some(_)) => TaskState::Stopping,
            },
            worker: slot.worker.as_ref().and_then(name),
            leaving: slot.leaving.as_ref().and_then(|leaving| name(&leaving.session)),
        };
        let mut workers: Vec<_> = snapshot.workers.iter().map(|w| w.name.clone()).collect();
        workers.sort();
        workers.dedup();
        Self {
            token: snapshot.token.0,
            next_command: snapshot.next_command,
            workers,
            tasks: snapshot.tasks.iter().map(status).collect(),
        }
    }
}
