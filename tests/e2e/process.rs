//! Starting and ending the programs under test.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

pub(crate) const BROKER: &str = env!("CARGO_BIN_EXE_broker");
pub(crate) const OBSERVER: &str = env!("CARGO_BIN_EXE_observer");
/// No test measures time. This only keeps a failing one from hanging.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub(crate) fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// For a test that runs a cluster or takes a default port. Two at once would starve a small
/// machine, or collide.
pub(crate) fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A directory on the checkout's disk, since the system's may be in memory.
pub(crate) fn directory() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// `count` of the usable CPUs, repeating them if need be.
pub(crate) fn cpus(count: usize) -> Vec<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let usable = (0..rustix::thread::CpuSet::MAX_CPU).filter(move |cpu| allowed.is_set(*cpu));
    usable.cycle().take(count).collect()
}

pub(crate) fn cpu_list(count: usize) -> String {
    cpus(count).iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

/// A broker on a free port. Flags added later replace these.
pub(crate) fn broker_command(data: &Path, cores: usize) -> Command {
    let mut command = Command::new(BROKER);
    command.args(["--port", "0", "--cores", &cpu_list(cores), "--data-dir"]).arg(data);
    command
}

/// A running program, killed when dropped.
pub(crate) struct Process {
    child: Child,
    input: Option<ChildStdin>,
    output: Arc<Mutex<String>>,
    readers: Vec<std::thread::JoinHandle<()>>,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let output = Arc::new(Mutex::new(String::new()));
        let streams: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        let readers = streams.map(|stream| {
            let output = output.clone();
            std::thread::spawn(move || {
                for line in BufReader::new(stream).lines().map_while(Result::ok) {
                    output.lock().unwrap().push_str(&format!("{line}\n"));
                }
            })
        });
        Self { input: child.stdin.take(), child, output, readers: readers.into() }
    }

    /// Standard output and standard error, so far.
    pub(crate) fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    /// The rest of the first line that holds `text`.
    #[track_caller]
    pub(crate) fn line_after(&mut self, text: &str) -> String {
        until(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            if has_ended {
                self.wait();
            }
            let rest = self.output().split_once(text).map(|(_, rest)| rest.to_owned());
            assert!(rest.is_some() || !has_ended, "it ended without saying {text:?}");
            Some(rest?.lines().next()?.to_owned())
        })
    }

    /// A broker's address, once it is ready.
    #[track_caller]
    pub(crate) fn address(&mut self) -> String {
        self.line_after("Millrace is ready on ")
    }

    /// Types a command at an observer, and returns the last line of its answer.
    #[track_caller]
    pub(crate) fn answer_to(&mut self, command: &str) -> String {
        let before = self.output().len();
        writeln!(self.input.as_mut().unwrap(), "{command}").unwrap();
        until(command, || {
            let is_last = |line: &&str| *line == "OK" || line.starts_with("ERR: ");
            self.output()[before..].lines().find(is_last).map(str::to_owned)
        })
    }

    /// Returns once every thread has stopped, which is some time after the signal.
    pub(crate) fn freeze(&self) {
        self.signal(Signal::STOP);
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        until("it stops", || waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap());
    }

    pub(crate) fn proc(&self, entry: &str) -> PathBuf {
        Path::new("/proc").join(self.child.id().to_string()).join(entry)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        let status = until("the program ends", || self.child.try_wait().unwrap());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        status
    }

    #[track_caller]
    pub(crate) fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait().code(), Some(0));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.child.id(), self.output());
        }
    }
}

/// The program fails with one line that holds each of `words`.
#[track_caller]
pub(crate) fn check_refusal(command: &mut Command, words: &[&str]) {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait().code(), Some(1));
    let output = process.output();
    assert_eq!(output.lines().count(), 1, "{output}");
    assert!(words.iter().all(|word| output.contains(word)), "{words:?} are not all in: {output}");
}
