//! Ports and data directories for several processes started from one folder with no flags.
//!
//! A slot is a port, and a directory named after it. So a process that is restarted into the slot
//! that it left has the same identity.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Not a standalone broker's directory, whose data is another cluster's.
const FOLDER: &str = "millrace-cluster";
const SLOTS: u16 = 1000;
/// How long a killed process may take to finish its I/O and let go of its slot.
const DYING: Duration = Duration::from_secs(5);
/// Its port is closed a moment before or after its lock.
const CLOSING: Duration = Duration::from_millis(200);

/// Held until it is dropped.
#[derive(Debug)]
pub struct Slot {
    pub port: u16,
    pub directory: PathBuf,
    _lock: File,
}

pub fn directory(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

impl Slot {
    /// The first free one from `first` that is not `reserved`, with a listener on its port.
    pub fn take(
        program: &str,
        host: &str,
        first: u16,
        reserved: &[u16],
    ) -> Result<(Self, TcpListener), String> {
        let unusable = |cause| format!("cannot use {FOLDER}: {cause}; give --data-dir");
        fs::create_dir_all(FOLDER).map_err(unusable)?;
        for port in (first..first + SLOTS).filter(|port| !reserved.contains(port)) {
            let directory = directory(&format!("{program}-{port}"));
            let Some(lock) = lock(&directory.with_extension("lock")).map_err(unusable)? else {
                continue;
            };
            let patience = if directory.exists() { CLOSING } else { Duration::ZERO };
            if let Some(listener) = listen(host, port, patience)? {
                return Ok((Self { port, directory, _lock: lock }, listener));
            }
        }
        Err(format!("all {SLOTS} ports from {first} are in use: give one"))
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Took the slot with port {} and data in {}", self.port, self.directory.display())
    }
}

/// `None` if the port stays in use for as long as `patience`.
pub fn listen(host: &str, port: u16, patience: Duration) -> Result<Option<TcpListener>, String> {
    let failed = |cause: io::Error| format!("cannot listen on {host}, port {port}: {cause}");
    // One address only: falling back to another would hide that the port is taken.
    let address = match host.eq_ignore_ascii_case("localhost") {
        true => Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port))),
        false => (host, port).to_socket_addrs().map_err(failed)?.min(),
    };
    let address = address.ok_or_else(|| failed(ErrorKind::AddrNotAvailable.into()))?;
    let deadline = Instant::now() + patience;
    loop {
        match TcpListener::bind(address) {
            Ok(listener) => return Ok(Some(listener)),
            Err(error) if error.kind() != ErrorKind::AddrInUse => return Err(failed(error)),
            Err(_) if Instant::now() >= deadline => return Ok(None),
            Err(_) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// `None` if a living process holds it. The file names its holder, so that a restart right after
/// SIGKILL waits for its own slot instead of taking the next.
fn lock(path: &Path) -> io::Result<Option<File>> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let (deadline, mut was_dying) = (Instant::now() + DYING, false);
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(TryLockError::WouldBlock) => {}
        }
        // Read each time: a process that has just taken the slot may not have signed it yet.
        let holder = fs::read_to_string(path)?;
        match holder.trim().parse().ok().map(is_dying) {
            Some(Some(false)) => return Ok(None),
            Some(Some(true)) => was_dying = true,
            _ => {}
        }
        // A holder that cannot be seen may be alive in another namespace.
        let spare = if was_dying { Duration::ZERO } else { DYING - CLOSING };
        if Instant::now() + spare >= deadline {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    file.set_len(0)?;
    file.write_all(std::process::id().to_string().as_bytes())?;
    Ok(Some(file))
}

/// `None` if there is no such process.
fn is_dying(process: u32) -> Option<bool> {
    const SIGKILL: u64 = 1 << 8;
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.lines().filter_map(|line| line.split_once(":\t")).any(|field| match field {
        ("State", state) => state.starts_with(['Z', 'X']),
        ("SigPnd" | "ShdPnd", set) => u64::from_str_radix(set, 16).is_ok_and(|s| s & SIGKILL != 0),
        _ => false,
    }))
}
