//! The processes of a cluster, and what their console and logs say.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use millrace_loadgen::Options;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::process::Process;
use crate::{Result, machine};

pub const TOPIC: &str = "load";
const MEMBERS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(90);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Site {
    pub broker: PathBuf,
    pub observer: PathBuf,
    pub disk: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Member {
    pub process: Process,
    pub data: PathBuf,
    log: PathBuf,
    pub address: String,
}

impl Member {
    fn start(command: &mut Command, data: PathBuf, ready: &str) -> Result<Self> {
        let log = data.with_extension("txt");
        let file = File::create(&log)?;
        command.arg("--data-dir").arg(&data);
        let command = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let mut process = Process::spawn(command)?;
        let address = until("a member is ready", || {
            let text = fs::read_to_string(&log)?;
            if process.0.try_wait()?.is_some() {
                return Err(format!("a member ended as it started:\n{text}").into());
            }
            let line = text.split_once(ready).and_then(|(_, rest)| rest.split_once('\n'));
            Ok(line.map(|(address, _)| address.to_owned()))
        })?;
        Ok(Self { process, data, log, address })
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.process.0), signal)?)
    }
}

pub fn until<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(found) = probe()? {
            return Ok(found);
        }
        thread::sleep(LOOK_INTERVAL);
    }
    Err(format!("gave up waiting until {what}").into())
}

pub fn rows<'a>(answer: &'a Value, table: &str) -> &'a [Value] {
    answer[table].as_array().map_or(&[], Vec::as_slice)
}

/// Whether every replica in the answer is in sync, and none is moving.
pub fn is_healthy(answer: &Value) -> bool {
    rows(answer, "partitions").iter().all(|row| row["state"] == "healthy")
}

#[derive(Debug)]
pub struct Cluster<'a> {
    pub brokers: Vec<Member>,
    pub observers: Vec<Member>,
    site: &'a Site,
    data: TempDir,
}

impl<'a> Cluster<'a> {
    /// Returns once it has a topic with three replicas of each partition, all in sync.
    pub fn start(site: &'a Site, partitions: usize) -> Result<Self> {
        let mut cluster = Self::without_brokers(site, MEMBERS)?;
        (0..MEMBERS).try_for_each(|_| cluster.add_broker(&[]))?;
        cluster.create(TOPIC, partitions, MEMBERS)?;
        Ok(cluster)
    }

    pub fn without_brokers(site: &'a Site, count: usize) -> Result<Self> {
        let data = machine::directory_on_disk(site.disk.as_deref())?;
        let mut observers = Vec::<Member>::new();
        for number in 0..count {
            let mut command = Command::new(&site.observer);
            command.args(["--listen", "127.0.0.1:0"]);
            command.args(observers.first().iter().flat_map(|first| ["-f", &first.address]));
            let directory = data.path().join(format!("observer-{number}"));
            observers.push(Member::start(&mut command, directory, "Observer is listening on ")?);
        }
        Ok(Self { brokers: Vec::new(), observers, site, data })
    }

    /// Brokers get the ids 1, 2 and so on.
    pub fn add_broker(&mut self, flags: &[&str]) -> Result<()> {
        let id = (self.brokers.len() + 1).to_string();
        let mut command = Command::new(&self.site.broker);
        command.args(["--host", "127.0.0.1", "--port", "0", "--broker-id", &id]);
        command.args(flags).arg(&self.observers[0].address);
        let directory = self.data.path().join(format!("broker-{id}"));
        self.brokers.push(Member::start(&mut command, directory, "Millrace is ready on ")?);
        Ok(())
    }

    /// Returns once every replica is in sync.
    pub fn create(&self, topic: &str, partitions: usize, replicas: usize) -> Result<()> {
        self.until_whole()?;
        self.ask(&format!("CREATE TOPIC {topic} PARTITIONS {partitions} REPLICAS {replicas}"))?;
        self.until_whole()
    }

    pub fn ask(&self, line: &str) -> Result<Value> {
        let arguments = ["--connect", &self.observers[0].address, "--json", "-c", line];
        let output = Command::new(&self.site.observer).args(arguments).output()?;
        let answer: Value = serde_json::from_slice(&output.stdout)?;
        match answer["error"].as_str() {
            Some(error) => Err(format!("{line}: {error}").into()),
            None => Ok(answer),
        }
    }

    fn until_whole(&self) -> Result<()> {
        until("the cluster is whole", || {
            let all = self.ask("LIST ALL")?;
            let voters = rows(&all, "observers").iter().filter(|row| row["role"] != "learner");
            let alive = rows(&all, "brokers").iter().filter(|row| row["state"] == "alive");
            let members = [self.observers.len(), self.brokers.len()];
            Ok(([voters.count(), alive.count()] == members && is_healthy(&all)).then_some(()))
        })
    }

    /// The broker that leads the most partitions, and the observer that leads the quorum.
    pub fn leaders(&self) -> Result<[&Member; 2]> {
        let all = self.ask("LIST ALL")?;
        let broker = rows(&all, "brokers").iter().max_by_key(|row| row["leaders"].as_u64());
        let observer = rows(&all, "observers").iter().find(|row| row["role"] == "leader");
        let member = |row: Option<&Value>| {
            let is_it = |it: &&Member| row.is_some_and(|row| row["address"] == *it.address);
            self.members().find(is_it).ok_or("the cluster has no leader")
        };
        Ok([member(broker)?, member(observer)?])
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.brokers.iter().chain(&self.observers)
    }

    /// How often the members have logged `text`.
    pub fn mentions(&self, text: &str) -> Result<usize> {
        self.members().map(|it| Ok(fs::read_to_string(&it.log)?.matches(text).count())).sum()
    }

    /// A verified load on the topic, with acks=all.
    pub fn load(&self) -> Options {
        let addresses = Vec::from_iter(self.brokers.iter().map(|broker| broker.address.as_str()));
        let options = Options::new(&addresses.join(","));
        Options { topic: TOPIC.into(), verify: true, quiet: true, ..options }
    }
}
