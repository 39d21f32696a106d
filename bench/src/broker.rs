//! The broker's process, and what /proc says about it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::Result;
use crate::process::{Gauge, Process, field};
use rustix::fs::OFlags;
use rustix::process::{Pid, Signal, kill_process};

const READY: &str = "Millrace is ready on ";
/// How long a start or a stop may take before the broker counts as hung.
const PATIENCE: Duration = Duration::from_secs(30);
/// The directories that hold records. The observer's files are not on the data path.
const DATA_DIRECTORIES: [&str; 2] = ["journal", "replicas"];

#[derive(Debug)]
pub struct Broker {
    process: Process,
    data: PathBuf,
    pub address: String,
    pub time_to_ready: Duration,
}

#[derive(Debug)]
pub struct OpenFile {
    pub path: PathBuf,
    pub direct: bool,
}

impl Broker {
    pub fn start(program: &Path, data: &Path, cpu: usize) -> Result<Self> {
        Self::start_with(program, data, &["--cores", &cpu.to_string()])
    }

    pub fn start_with(program: &Path, data: &Path, flags: &[&str]) -> Result<Self> {
        Self::start_logging(program, data, flags, Stdio::inherit())
    }

    pub fn start_logging(program: &Path, data: &Path, flags: &[&str], log: Stdio) -> Result<Self> {
        let started = Instant::now();
        let mut process = Process::spawn(
            Command::new(program)
                .args(flags)
                .args(["--port", "0", "--data-dir"])
                .arg(data)
                .stdin(Stdio::null())
                .stderr(log)
                .stdout(Stdio::piped()),
        )?;
        let output = BufReader::new(process.0.stdout.take().expect("standard output is piped"));
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(std::io::Result::ok) {
                if let Some(address) = line.strip_prefix(READY) {
                    _ = sender.send((address.to_owned(), started.elapsed()));
                }
            }
        });
        let (address, time_to_ready) = receiver
            .recv_timeout(PATIENCE)
            .map_err(|_| "the broker never said that it was ready")?;
        Ok(Self { process, data: data.to_owned(), address, time_to_ready })
    }

    pub fn gauge(&self) -> Gauge {
        self.process.gauge()
    }

    pub fn open_data_files(&self) -> Result<Vec<OpenFile>> {
        let mut files = Vec::new();
        for descriptor in fs::read_dir(self.gauge().proc("fd"))? {
            let descriptor = descriptor?;
            let details =
                fs::read_to_string(self.gauge().proc("fdinfo").join(descriptor.file_name()));
            // The broker may close a file while it is being looked at.
            let (Ok(path), Ok(details)) = (fs::read_link(descriptor.path()), details) else {
                continue;
            };
            if path.is_file()
                && DATA_DIRECTORIES.iter().any(|name| path.starts_with(self.data.join(name)))
            {
                let flags = u32::from_str_radix(field(&details, "flags:").unwrap_or_default(), 8)?;
                files.push(OpenFile { path, direct: flags & OFlags::DIRECT.bits() != 0 });
            }
        }
        Ok(files)
    }

    pub fn replica_bytes(&self) -> u64 {
        replica_bytes(&self.data)
    }

    pub fn stop(mut self) -> Result<ExitStatus> {
        let (child, asked) = (&mut self.process.0, Instant::now());
        kill_process(Pid::from_child(child), Signal::TERM)?;
        while child.try_wait()?.is_none() && asked.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        child.kill()?;
        Ok(child.wait()?)
    }
}

/// A broker's segments, indexes and checkpoints.
pub fn replica_files(data: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let entries = |directory| fs::read_dir(directory).into_iter().flatten().flatten();
    entries(data.join("replicas")).flat_map(move |replica| entries(replica.path()))
}

/// Their size. A file that goes meanwhile counts as gone.
pub fn replica_bytes(data: &Path) -> u64 {
    replica_files(data).flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum()
}
