//! The process between a worker and a task. It holds the task's deadline itself, so the task ends
//! in time even if the worker is frozen or killed.
//!
//! It leads the task's process group, and adopts every orphan below it. Its input is a line for
//! each change of the deadline, and the end of its input is an order to stop.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgrp, getpid, kill_current_process_group, kill_process,
    set_child_subreaper, set_parent_process_death_signal, wait,
};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::cli::Failure;
use crate::cli::stop::Stop;

pub(super) const TASK_VARIABLE: &str = "MILLRACE_TASK";
/// KILL comes this long before the deadline, or a quarter of the stop timeout if that is less.
const KILL_MARGIN: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub(super) struct Command {
    stop_timeout_ms: u32,
    #[arg(last = true, required = true)]
    words: Vec<String>,
}

/// The clock that processes share.
fn clock() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live value, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub(super) fn deadline_line(deadline: Instant) -> String {
    // In this order, a delay between the two readings makes the deadline earlier.
    let now = clock();
    format!("{}\n", (now + deadline.saturating_duration_since(Instant::now())).as_millis())
}

/// `None` once the worker has gone. It is cancel-safe.
async fn next_deadline(lines: &mut Lines<BufReader<pipe::Receiver>>) -> Option<Duration> {
    lines.next_line().await.ok()??.parse().ok().map(Duration::from_millis)
}

async fn until(deadline: Duration, margin: Duration) {
    sleep(deadline.saturating_sub(clock() + margin)).await;
}

pub(super) async fn run(Command { stop_timeout_ms, words }: Command) -> Result<(), Failure> {
    // It signals its whole group, which must therefore be its own.
    let Some(task) = std::env::var(TASK_VARIABLE).ok().filter(|_| getpgrp() == getpid()) else {
        return Err(Failure::new("only a worker runs this command"));
    };
    let stop_timeout = Duration::from_millis(stop_timeout_ms.into());
    let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let mut lines = BufReader::new(input).lines();
    let (mut stop, mut exits) = (Stop::listen()?, signal(SignalKind::child())?);
    let first = next_deadline(&mut lines).await;
    let Some(mut deadline) = first.filter(|deadline| clock() + stop_timeout < *deadline) else {
        return Ok(());
    };
    set_child_subreaper(Some(getpid())).map_err(io::Error::from)?;
    let main = spawn(&words).map_err(|error| {
        Failure::new(format_args!("task {task}: cannot run {}: {error}", words[0]))
    })?;
    let mut family = Family { main, outcome: None };

    let mut is_told = false;
    while !is_told && family.reap() && family.outcome.is_none() {
        tokio::select! {
            biased;
            next = next_deadline(&mut lines) => match next {
                Some(next) => deadline = next,
                None => is_told = true,
            },
            () = until(deadline, stop_timeout) => is_told = true,
            () = stop.requested() => is_told = true,
            _ = exits.recv() => {}
        }
    }
    let by_itself = family.outcome.take();

    // What the main process leaves behind is stopped too.
    let _ = kill_current_process_group(Signal::TERM);
    let deadline = deadline.min(clock() + stop_timeout);
    let mut is_overdue = false;
    while !is_overdue && family.reap() {
        tokio::select! {
            () = until(deadline, KILL_MARGIN.min(stop_timeout / 4)) => is_overdue = true,
            _ = exits.recv() => {}
        }
    }
    while family.reap() {
        // Each one's children become the keeper's, whatever group they have moved to.
        for child in children() {
            let _ = kill_process(child, Signal::KILL);
        }
        let _ = tokio::time::timeout(Duration::from_millis(20), exits.recv()).await;
    }
    // Only now, since a full pipe would hold up the signals.
    if is_overdue {
        tracing::warn!("Task {task} did not stop in time, and was killed");
    }
    if let Some(outcome) = by_itself {
        tracing::warn!("Task {task} {outcome}");
    }
    Ok(())
}

fn spawn(words: &[String]) -> io::Result<Pid> {
    let mut command = std::process::Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    command.spawn().map(|child| Pid::from_child(&child))
}

struct Family {
    main: Pid,
    /// How the main process ended.
    outcome: Option<String>,
}

impl Family {
    /// Collects the processes that have ended, and says whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.main => {
                    let exited = status.exit_status().map(|code| format!("exited with {code}"));
                    let killed = status.terminating_signal().map(|n| format!("got signal {n}"));
                    self.outcome = exited.or(killed);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// A child's id stays its own until it is reaped, so these are safe to signal.
fn children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry.ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let parent = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)? == own;
        parent.then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().filter_map(child).collect()
}
