//! The figures that Prometheus's own libraries give for every process.

use std::fs;
use std::time::SystemTime;

use rustix::process::{Resource, getrlimit};

use crate::Exposition;

/// The unit of times in `/proc`, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// The memory that this process has in RAM. `None` without `/proc`.
pub fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name, in brackets, may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u64 = times.map(|time| time.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(ticks as f64 / TICKS_PER_SECOND)
}

/// This blocks, for milliseconds if there are many connections.
pub(crate) fn describe(out: &mut Exposition, started: SystemTime) {
    let version = [([env!("CARGO_PKG_VERSION").to_owned()], true)];
    out.gauges("build_info", "The program's version.", ["version"], version);
    let started = started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    out.gauge("process_start_time_seconds", "When the process started, since 1970.", started);
    if let Some(seconds) = cpu_seconds() {
        out.counter("process_cpu_seconds", "CPU time of all threads.", seconds);
    }
    if let Some(bytes) = resident_bytes() {
        out.gauge("process_resident_memory_bytes", "Memory in RAM.", bytes);
    }
    if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
        out.gauge("process_open_fds", "Open file descriptors.", descriptors.count());
    }
    if let Some(limit) = getrlimit(Resource::Nofile).current {
        out.gauge("process_max_fds", "The limit on file descriptors.", limit);
    }
}
