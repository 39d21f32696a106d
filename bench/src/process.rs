//! A program that is being measured, and what /proc says about it.

use std::fs;
use std::path::PathBuf;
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

    pub fn resident_bytes(&self) -> Result<u64> {
        let status = fs::read_to_string(self.proc("status"))?;
        let kibibytes: u64 = field(&status, "VmRSS:").ok_or("the program has exited")?.parse()?;
        Ok(kibibytes << 10)
    }

    /// Of all its threads, those that have ended too, to a hundredth of a second.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(self.proc("stat"))?;
        let (_, after_name) = stat.rsplit_once(')').ok_or("/proc has an unknown format")?;
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| Ok(Duration::from_millis(ticks.parse::<u64>()? * 10))).sum()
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
        format!("/proc/{}/{entry}", self.0.id()).into()
    }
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
