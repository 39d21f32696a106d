//! What the machine allows: CPUs, memory, open files and io_uring.

use std::fs;
use std::io;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::limits::{
    AMPLE_CORE_MEMORY_BYTES, DEFAULT_CORE_MEMORY_BYTES, MESSAGE_BYTES, MIN_CORE_MEMORY_BYTES,
    Shares,
};
use crate::{BrokerError, Settings, allocator};

/// Descriptors for listeners, the observer and their connections.
const CONTROL_FILES: u64 = 128;
/// Descriptors for an executor's rings, its journal, and the files that its jobs have open.
const CORE_FILES: u64 = 48;
/// Segment files that a core keeps open.
const SEGMENT_FILES: std::ops::RangeInclusive<u64> = 8..=1024;

/// What the broker will use.
#[derive(Debug)]
pub(crate) struct Resources {
    pub cpus: Vec<usize>,
    pub core_memory_bytes: usize,
    pub segment_files: usize,
    pub connections: usize,
}

impl Resources {
    pub(crate) fn plan(settings: &Settings) -> Result<Self, BrokerError> {
        let cpus = choose_cpus(settings.cpus.as_deref())?;
        let cores = cpus.len();
        let default = || (memory_limit() / 4).min(cores * DEFAULT_CORE_MEMORY_BYTES);
        let memory = settings.memory_bytes.unwrap_or_else(default);
        let core_memory_bytes = memory / cores;
        if core_memory_bytes < MIN_CORE_MEMORY_BYTES {
            let needed_mib = (cores * MIN_CORE_MEMORY_BYTES) >> 20;
            return Err(BrokerError::Memory { given_mib: memory >> 20, needed_mib, cores });
        }
        if core_memory_bytes >= AMPLE_CORE_MEMORY_BYTES {
            allocator::use_huge_pages(memory / 4);
            allocator::keep_freed_memory();
        }
        let frame_bytes = Shares::of(core_memory_bytes).frame_bytes();
        if frame_bytes < MESSAGE_BYTES + (1 << 20) {
            tracing::warn!(
                "with this little memory, requests over {} KiB are refused: give --memory {}MiB \
                 to take messages of 10 MiB",
                frame_bytes >> 10,
                cores * 32
            );
        }

        // Connections must never use up the descriptors that storage needs.
        let limit = raise(Resource::Nofile);
        let spare = limit.saturating_sub(CONTROL_FILES + cores as u64 * CORE_FILES);
        let segment_files = (spare / 8 / cores as u64).min(*SEGMENT_FILES.end());
        if segment_files < *SEGMENT_FILES.start() {
            return Err(BrokerError::OpenFiles { limit, cores });
        }
        let possible =
            usize::try_from(spare - 2 * segment_files * cores as u64).unwrap_or(usize::MAX);
        if possible < settings.max_connections {
            tracing::warn!("`ulimit -n` leaves room for only {possible} connections");
        }
        let connections = possible.min(settings.max_connections);
        Ok(Self { cpus, core_memory_bytes, segment_files: segment_files as usize, connections })
    }
}

/// Raises a limit as far as is allowed, and returns it.
fn raise(resource: Resource) -> u64 {
    let maximum = getrlimit(resource).maximum;
    let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    getrlimit(resource).current.unwrap_or(u64::MAX)
}

fn choose_cpus(wanted: Option<&[usize]>) -> Result<Vec<usize>, BrokerError> {
    let set = sched_getaffinity(None).map_err(BrokerError::system("list the usable CPUs"))?;
    let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).collect();
    let Some(wanted) = wanted else { return Ok(allowed) };
    if let Some(&cpu) = wanted.iter().find(|cpu| !allowed.contains(cpu)) {
        let ranges = allowed.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        return Err(BrokerError::Cpu { cpu, allowed: ranges.collect::<Vec<_>>().join(",") });
    }
    Ok(wanted.to_vec())
}

fn memory_limit() -> usize {
    let system = rustix::system::sysinfo();
    let installed = system.totalram as usize * system.mem_unit as usize;
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let read = |path: &Path| fs::read_to_string(path).ok();
    cgroup_limit(&membership, read).map_or(installed, |limit| limit.min(installed))
}

/// The lowest memory limit of the process's cgroup and those above it, in either version.
fn cgroup_limit(membership: &str, read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let groups = membership.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        match controllers {
            "" => Some(("/sys/fs/cgroup", group, "memory.max")),
            _ if controllers.split(',').any(|name| name == "memory") => {
                Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"))
            }
            _ => None,
        }
    });
    let files = groups.flat_map(|(mount, group, file)| {
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        levels.map(move |level| Path::new(mount).join(level).join(file))
    });
    files.filter_map(|file| read(&file)?.trim().parse().ok()).min()
}

/// Finds out what glommio would otherwise panic about.
pub(crate) fn check_io_uring() -> Result<(), BrokerError> {
    raise(Resource::Memlock);
    // SAFETY: with no entries and a null pointer the call creates nothing and writes nowhere.
    unsafe { libc::syscall(libc::SYS_io_uring_setup, 0, std::ptr::null_mut::<u8>()) };
    match io::Error::last_os_error() {
        error if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EINVAL)) => Ok(()),
        error => Err(BrokerError::NoIoUring(error.to_string())),
    }
}

/// Says why an executor could not be made.
pub(crate) fn explain(error: glommio::GlommioError<()>, cores: usize) -> BrokerError {
    let message = error.to_string();
    // glommio wraps the cause in text: its own check of the limit, or the kernel's ENOMEM.
    let is_too_low = message.contains("MemLockLimit") || message.contains("os error 12");
    let limit = getrlimit(Resource::Memlock).current;
    match limit.filter(|_| is_too_low) {
        Some(limit) => BrokerError::Memlock { limit_kib: limit >> 10, cores },
        None => BrokerError::NoIoUring(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_cgroup_limit_counts() {
        let read = |path: &Path| {
            let limit = match path.to_str()? {
                "/sys/fs/cgroup/a/b/memory.max" => "max\n",
                "/sys/fs/cgroup/a/memory.max" => "700\n",
                "/sys/fs/cgroup/memory.max" => "900\n",
                "/sys/fs/cgroup/memory/memory.limit_in_bytes" => "500\n",
                _ => return None,
            };
            Some(limit.to_owned())
        };
        assert_eq!(cgroup_limit("0::/a/b\n", read), Some(700));
        assert_eq!(cgroup_limit("0::/\n", read), Some(900));
        assert_eq!(cgroup_limit("5:cpu:/x\n4:memory:/docker/x\n", read), Some(500));
        assert_eq!(cgroup_limit("5:cpu:/x\n", read), None);
    }
}
