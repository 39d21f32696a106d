//! A program that is being measured, and what /proc says about it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use crate::Result;

/// It does not outlive the benchmark's interest in it.
#[derive(Debug)]
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        let program = command.get_program().display();
        Ok(Self(child.map_err(|error| format!("cannot start {program}: {error}"))?))
    }

    pub fn gauge(&self) -> Gauge {
        Gauge(self.0.id())
    }
}

/// Reads about the process with this id, whoever started it.
#[derive(Clone, Copy, Debug)]
pub struct Gauge(pub u32);

impl Gauge {
    pub fn resident_bytes(&self) -> Result<u64> {
        Ok(self.status("VmRSS:")?.parse::<u64>()? << 10)
    }

    /// The CPUs that it may use, such as `0` or `0-3`.
    pub fn cpus(&self) -> Result<String> {
        self.status("Cpus_allowed_list:")
    }

    fn status(&self, name: &str) -> Result<String> {
        let status = fs::read_to_string(self.proc("status")).unwrap_or_default();
        Ok(field(&status, name).ok_or(format!("process {} is not running", self.0))?.into())
    }

    /// Of all its threads, those that have ended too, to a hundredth of a second.
    pub fn cpu_time(&self) -> Result<Duration> {
        user_and_system(&self.proc("stat"), 11)
    }

    /// Of its living threads that have this name, to a nanosecond.
    pub fn cpu_time_of(&self, name: &str) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in fs::read_dir(self.proc("task"))? {
            let thread = thread?.path();
            if fs::read_to_string(thread.join("comm")).is_ok_and(|found| found.trim_end() == name) {
                let schedstat = fs::read_to_string(thread.join("schedstat"))?;
                total += Duration::from_nanos(field(&schedstat, "").unwrap_or_default().parse()?);
            }
        }
        Ok(total)
    }

    pub(crate) fn proc(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.0).into()
    }
}

/// Of every child that this program has waited for, to a hundredth of a second.
pub fn children_cpu_time() -> Result<Duration> {
    user_and_system(Path::new("/proc/self/stat"), 13)
}

/// The sum of two counts of clock ticks, `first` fields after the program's name.
fn user_and_system(stat: &Path, first: usize) -> Result<Duration> {
    let stat = fs::read_to_string(stat)?;
    let (_, after_name) = stat.rsplit_once(')').ok_or("/proc has an unknown format")?;
    let counts = after_name.split_whitespace().skip(first).take(2);
    counts.map(|ticks| Ok(Duration::from_millis(ticks.parse::<u64>()? * 10))).sum()
}

/// The first word after `name` on its line.
pub(crate) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
