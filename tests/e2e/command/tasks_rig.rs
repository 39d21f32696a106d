//! Leaders and workers as real processes, with tasks that keep a journal.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

use millrace_client::controller::{ControllerConfig, TaskClient};
use tempfile::TempDir;

use super::{Outcome, feed, millrace};
use crate::library::{Server, block_on, unique};
use crate::process::{Process, directory, until};

/// For a worker that is never meant to lose its lease, however slow the machine.
pub(super) const LONG: &str = "10m";
pub(super) const SHORT: &str = "2s";

/// A task holds two locks while any of its processes lives: one against itself, and one for the
/// test to try. If it is `stubborn`, one process ignores TERM and has left the process group.
const SCRIPT: &str = r#"
exec 8>>"$MILLRACE_TASK.once" 9>>"$MILLRACE_TASK.lock"
flock -n 8 || echo "overlap $MILLRACE_TASK" >>journal
flock 9
trap 'echo "$MILLRACE_WORKER stop $MILLRACE_TASK" >>journal; exit' TERM
[ "$MILLRACE_TASK" = stubborn ] && (trap '' TERM; setsid sleep 300 &)
sleep 300 &
echo "$MILLRACE_WORKER start $MILLRACE_TASK" >>journal
wait
"#;

pub(super) struct Rig {
    pub(super) server: Server,
    pub(super) home: TempDir,
    cluster: String,
}

impl Rig {
    pub(super) fn new(server: Server) -> Self {
        Self { server, home: directory(), cluster: unique("tasks") }
    }

    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = millrace(self.server.address(), &["tasks", "--cluster", &self.cluster]);
        command.args(arguments);
        command
    }

    pub(super) fn run(&self, arguments: &[&str]) -> Outcome {
        feed(&mut self.command(arguments), b"")
    }

    pub(super) fn leader(&self) -> Process {
        let flags = ["leader", "--tick", "50ms", "--session-timeout", "1500ms"];
        let mut leader = Process::spawn(&mut self.command(&flags));
        leader.line_after("Leading with token ");
        leader
    }

    pub(super) fn worker(&self, name: &str, lease: &str, tasks: &[&str]) -> Process {
        let mut file = format!("lease = '{lease}'\nstop-timeout = '500ms'\n");
        tasks.iter().for_each(|task| file += &format!("tasks.{task}.command = '''{SCRIPT}'''\n"));
        self.worker_with(name, &file)
    }

    pub(super) fn worker_with(&self, name: &str, file: &str) -> Process {
        let path = self.home.path().join(format!("{name}.toml"));
        fs::write(&path, file).unwrap();
        Process::spawn(self.command(&["worker", "--name", name]).arg(path))
    }

    async fn client(&self) -> TaskClient {
        TaskClient::connect(ControllerConfig::new(self.server.address(), &self.cluster))
            .await
            .unwrap()
    }

    /// Each is a task, and whether to start it.
    pub(super) fn submit<'a>(&self, commands: impl IntoIterator<Item = (&'a str, bool)>) {
        block_on(async {
            let client = self.client().await;
            for (task, is_start) in commands {
                if is_start { client.start(task).await } else { client.stop(task).await }.unwrap();
            }
        });
    }

    #[track_caller]
    pub(super) fn await_workers(&self, names: &[&str]) {
        let read = || block_on(async { self.client().await.assignment().await.unwrap() });
        until("the workers are known", || read().filter(|read| read.workers == names));
    }

    /// Lines of `WORKER start TASK` and `WORKER stop TASK`.
    #[track_caller]
    pub(super) fn journal(&self) -> Vec<String> {
        let text = fs::read_to_string(self.home.path().join("journal")).unwrap_or_default();
        assert!(!text.contains("overlap"), "a task ran twice at once:\n{text}");
        text.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub(super) fn await_running(&self, expected: &str) {
        until(expected, || (self.running() == expected).then_some(()));
    }

    /// Each as `TASK:WORKER`, in order.
    pub(super) fn running(&self) -> String {
        let mut running = BTreeMap::new();
        for line in self.journal() {
            if let Some((worker, task)) = line.split_once(" start ") {
                running.insert(task.to_owned(), format!("{task}:{worker}"));
            }
        }
        running.retain(|task, _| self.has_processes(task));
        Vec::from_iter(running.into_values()).join(" ")
    }

    fn has_processes(&self, task: &str) -> bool {
        File::open(self.home.path().join(format!("{task}.lock"))).unwrap().try_lock().is_err()
    }
}
