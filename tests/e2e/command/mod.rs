//! The `millrace` program, as a user runs it.

mod consume;
mod group;
mod log;
mod pipes;
mod produce;
pub(crate) mod repair;
mod tasks;
mod tasks_rig;
mod topic;
mod transaction;

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};

use crate::process::until;

pub(crate) const MILLRACE: &str = env!("CARGO_BIN_EXE_millrace");

/// The program, aimed at `brokers`. `Process::spawn` suits one that keeps running.
pub(crate) fn millrace(brokers: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(MILLRACE);
    command.env("MILLRACE_BROKERS", brokers).args(arguments);
    command
}

/// Runs the program to its end, with no input.
#[track_caller]
pub(crate) fn run(brokers: &str, arguments: &[&str]) -> Outcome {
    feed(&mut millrace(brokers, arguments), b"")
}

/// Runs a command to its end, with `input` on its standard input.
#[track_caller]
pub(crate) fn feed(command: &mut Command, input: &[u8]) -> Outcome {
    let mut running = Running::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (mut pipe, input) = (running.0.stdin.take().unwrap(), input.to_vec());
    // The program may stop reading at an error.
    std::thread::spawn(move || pipe.write_all(&input));
    running.finish()
}

/// A program whose input and output the test chose. It is killed when dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::piped()).spawn().unwrap())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Waits for the end, and reads the pipes that the test has not taken.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Outcome {
        let (stdout, stderr) = (drain(self.0.stdout.take()), drain(self.0.stderr.take()));
        let status = until("millrace ends", || self.0.try_wait().unwrap());
        let stderr = String::from_utf8(stderr.join().unwrap()).unwrap();
        Outcome { status, stdout: stdout.join().unwrap(), stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<Vec<u8>> {
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        bytes
    })
}

#[derive(Debug)]
#[must_use]
pub(crate) struct Outcome {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Outcome {
    /// The output of a run that succeeded.
    #[track_caller]
    pub(crate) fn bytes(self) -> Vec<u8> {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        self.stdout
    }

    /// The output of a run that succeeded, as text.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    /// The run failed, or was refused as misuse, with an error that holds each of `words`.
    #[track_caller]
    pub(crate) fn fails(self, words: &[&str]) {
        let Self { status, stderr, .. } = self;
        assert!(matches!(status.code(), Some(1 | 2)), "{status}: {stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{words:?} are not in: {stderr}");
    }
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run("unused", &["completions", shell]).ok();
        assert!(["completions", "brokers"].iter().all(|word| script.contains(word)), "{shell}");
    }
    run("unused", &["completions", "csh"]).fails(&["csh", "bash"]);
}
