//! The CPUs and the disk that a benchmark runs on.

use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use crate::Result;

/// What statfs(2) calls tmpfs and ramfs, on which a sync costs nothing.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

pub fn two_cpus() -> Result<[usize; 2]> {
    let allowed = sched_getaffinity(None)?;
    let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    Ok(*cpus.first_chunk().ok_or("this needs two CPUs, one each for the broker and the load")?)
}

/// Pins the calling thread, and the processes that it starts from now on.
pub fn pin(cpu: usize) -> Result<()> {
    confine(&[cpu])
}

pub fn confine(cpus: &[usize]) -> Result<()> {
    let mut only = CpuSet::new();
    cpus.iter().for_each(|cpu| only.set(*cpu));
    Ok(sched_setaffinity(None, &only)?)
}

/// With no parent given, it is made beside this program.
pub fn directory_on_disk(parent: Option<&Path>) -> Result<TempDir> {
    let beside = std::env::current_exe()?.with_file_name("");
    let parent = parent.unwrap_or(&beside);
    // The paths in /proc, with which it is compared, have no links in them.
    let parent = parent.canonicalize().map_err(|error| format!("{}: {error}", parent.display()))?;
    if IN_MEMORY.contains(&(rustix::fs::statfs(&parent)?.f_type as u32)) {
        let parent = parent.display();
        return Err(format!("{parent} is in memory; give --disk a directory on a real disk").into());
    }
    Ok(TempDir::with_prefix_in("bench-data-", parent)?)
}

/// The time for which a hypervisor has kept this machine's CPUs waiting since it started.
pub fn stolen_time() -> Option<std::time::Duration> {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    let hundredths: u64 = stat.split_whitespace().nth(8)?.parse().ok()?;
    Some(std::time::Duration::from_millis(hundredths * 10))
}

/// What the device under `path` has been sent since the machine started, by anyone.
pub fn bytes_written(path: &Path) -> Option<u64> {
    let device = rustix::fs::stat(path).ok()?.st_dev;
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let stat = std::fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).ok()?;
    Some(stat.split_whitespace().nth(6)?.parse::<u64>().ok()? * 512)
}
