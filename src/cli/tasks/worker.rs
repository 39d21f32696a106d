//! `millrace tasks worker`: runs each of its tasks as a program under a keeper.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_client::controller::{ControllerConfig, Task, Worker};
use millrace_loadgen::Access;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use super::file::{Program, WorkerFile};
use super::keeper;
use crate::cli::Failure;
use crate::cli::stop::Stop;

const LEASE: Duration = Duration::from_secs(15);
/// For a keeper that is still there at its task's deadline. Only it can find the processes that
/// have left the group.
const KEEPER_GRACE: Duration = Duration::from_secs(1);

pub(super) async fn run(
    config: ControllerConfig,
    file: WorkerFile,
    name: Option<String>,
) -> Result<(), Failure> {
    let WorkerFile { name: named, lease, stop_timeout, tasks, .. } = file;
    let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let name = name.or(named).unwrap_or_else(host);
    let lease = lease.unwrap_or(LEASE);
    let stop_timeout = stop_timeout.unwrap_or(lease / 3);
    let config = config.lease(lease).stop_timeout(stop_timeout);
    let worker = Worker::new(config, &name, tasks.keys())?;
    let offers: Vec<_> = tasks.keys().map(String::as_str).collect();
    tracing::info!("Worker {name} offers {}", offers.join(", "));

    let shared = Arc::new((name, tasks));
    let run_task = move |task: Task| {
        let shared = shared.clone();
        async move {
            let ((worker, programs), name) = (&*shared, task.name().to_owned());
            if let Err(error) = keep(task, &programs[&name], worker, stop_timeout).await {
                tracing::warn!("Task {name} cannot be run: {error}");
            }
        }
    };
    let mut stop = Stop::listen()?;
    Ok(worker.run(run_task, stop.requested()).await?)
}

/// Returns once the task's processes have all ended.
async fn keep(
    mut task: Task,
    program: &Program,
    worker: &str,
    stop_timeout: Duration,
) -> io::Result<()> {
    // This very program, even if its file has been replaced.
    let mut command = Command::new("/proc/self/exe");
    // A task is not its worker. It has a login only if the file gives it one.
    for variable in Access::IDENTITY_VARIABLES {
        command.env_remove(variable);
    }
    command
        .arg0("task-keeper")
        .args(["tasks", "keep", &stop_timeout.as_millis().to_string(), "--"])
        .args(&program.command)
        .current_dir(&program.directory)
        .envs(&program.environment)
        .envs([(keeper::TASK_VARIABLE, task.name()), ("MILLRACE_WORKER", worker)])
        .stdin(Stdio::piped())
        .process_group(0);
    let mut exits = signal(SignalKind::child())?;
    let mut group = Group(command.spawn()?);
    let input = group.0.stdin.take().expect("it is piped");
    let mut deadlines = pipe::Sender::from_owned_fd(input.into())?;
    let tell = async {
        // A write fails when the keeper has ended.
        while deadlines.write_all(keeper::deadline_line(task.deadline()).as_bytes()).await.is_ok() {
            task.deadline_changed().await;
        }
        std::future::pending().await
    };
    let watch = async {
        while !group.has_ended()? {
            exits.recv().await;
        }
        Ok(())
    };
    tokio::select! {
        never = tell => never,
        watched = watch => watched,
    }
}

/// A keeper's process group, which is killed whole in case the keeper could not do that. The
/// keeper is reaped only afterwards, so until then the group's id cannot be another's.
struct Group(Child);

impl Group {
    fn has_ended(&self) -> io::Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.0)), options)?.is_some())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // This blocks, so that the worker cannot say meanwhile that the task has stopped.
        let deadline = Instant::now() + KEEPER_GRACE;
        while matches!(self.has_ended(), Ok(false)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}
