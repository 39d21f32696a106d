//! Observers and brokers that a test starts, ends and starts again.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::Signal;
use tempfile::TempDir;

use super::console::{Console, Listing};
use crate::client::Client;
use crate::process::{BROKER, OBSERVER, Process, cpus, directory, take_turn, until};

/// Members are numbered from 1, and a broker's number is its id.
pub(crate) const THREE: [usize; 3] = [1, 2, 3];
const MOST_MEMBERS: usize = 5;

/// Below the range that the kernel hands out, so that it stays free while its owner is down.
pub(crate) fn free_address() -> String {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next =
        || 20_000 + (std::process::id() * 499 + TRIED.fetch_add(1, Ordering::Relaxed)) % 12_000;
    let mut addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", next()));
    addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

/// Removing a process from either map kills it.
pub(crate) struct Rig {
    pub brokers: BTreeMap<usize, Process>,
    pub observers: BTreeMap<usize, Process>,
    /// The executors of each broker that starts from now on.
    pub cores: usize,
    pub broker_flags: &'static [&'static str],
    pub observer_flags: &'static [&'static str],
    /// For brokers, observers and consoles alike.
    pub trust_flags: Vec<String>,
    broker_addresses: [String; MOST_MEMBERS],
    observer_addresses: [String; MOST_MEMBERS],
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Rig {
    pub(crate) fn empty() -> Self {
        Self {
            _turn: take_turn(),
            brokers: BTreeMap::new(),
            observers: BTreeMap::new(),
            cores: 1,
            broker_flags: &[],
            observer_flags: &[],
            trust_flags: Vec::new(),
            broker_addresses: std::array::from_fn(|_| free_address()),
            observer_addresses: std::array::from_fn(|_| free_address()),
            folder: directory(),
        }
    }

    pub(crate) fn start(observers: usize, brokers: usize) -> Self {
        let mut rig = Self::empty();
        rig.fill(observers, brokers);
        rig
    }

    pub(crate) fn fill(&mut self, observers: usize, brokers: usize) {
        (1..=observers).for_each(|number| self.start_observer(number));
        (1..=brokers).for_each(|id| self.start_broker(id));
        self.until_whole();
    }

    pub(crate) fn broker_address(&self, id: usize) -> &str {
        &self.broker_addresses[id - 1]
    }

    pub(crate) fn observer_address(&self, number: usize) -> &str {
        &self.observer_addresses[number - 1]
    }

    pub(crate) fn broker_data(&self, id: usize) -> PathBuf {
        self.folder.path().join(format!("broker-{id}"))
    }

    pub(crate) fn observer_data(&self, number: usize) -> PathBuf {
        self.folder.path().join(format!("observer-{number}"))
    }

    /// With no id and no observer.
    pub(crate) fn broker_command(&self, id: usize) -> Command {
        let (host, port) = self.broker_address(id).split_once(':').unwrap();
        let cpus = Vec::from_iter(cpus(id - 1 + self.cores)[id - 1..].iter().map(usize::to_string));
        let mut command = Command::new(BROKER);
        command.args([
            "--host",
            host,
            "--port",
            port,
            "--cores",
            &cpus.join(","),
            "--memory",
            "64MiB",
        ]);
        command.args(["--retry-interval", "100ms", "--data-dir"]).arg(self.broker_data(id));
        command.args(self.broker_flags).args(&self.trust_flags);
        command
    }

    /// With nobody to follow.
    pub(crate) fn observer_command(&self, number: usize) -> Command {
        let mut command = Command::new(OBSERVER);
        command.args(["--listen", self.observer_address(number), "--data-dir"]);
        command.arg(self.observer_data(number)).args(self.observer_flags).args(&self.trust_flags);
        command
    }

    pub(crate) fn start_broker(&mut self, id: usize) {
        let mut command = self.broker_command(id);
        command.args(["--broker-id", &id.to_string(), &self.observer_addresses[..3].join(",")]);
        self.brokers.insert(id, Process::spawn(&mut command));
    }

    /// Broker 1, whose embedded observer has the place of observer 1.
    pub(crate) fn start_standalone(&mut self) {
        let (_, port) = self.observer_address(1).split_once(':').unwrap();
        let mut command = self.broker_command(1);
        let mut broker =
            Process::spawn(command.args(["--broker-id", "1", "--observer-port", port]));
        broker.address();
        self.brokers.insert(1, broker);
    }

    pub(crate) fn start_observer(&mut self, number: usize) {
        let mut command = self.observer_command(number);
        if number > 1 {
            command.args(["--follow", self.observer_address(1)]);
        }
        self.observers.insert(number, Process::spawn(&mut command));
    }

    pub(crate) fn kill_broker(&mut self, id: usize) {
        self.brokers.remove(&id).unwrap();
    }

    pub(crate) fn kill_observer(&mut self, number: usize) {
        self.observers.remove(&number).unwrap();
    }

    pub(crate) fn kill_all(&mut self) {
        self.brokers.values().chain(self.observers.values()).for_each(|it| it.signal(Signal::KILL));
        self.brokers.clear();
        self.observers.clear();
    }

    pub(crate) fn console_of(&self, number: usize) -> Console {
        Console { observer: self.observer_address(number).into(), flags: self.trust_flags.clone() }
    }

    pub(crate) fn console(&self) -> Console {
        self.console_of(*self.observers.keys().next().unwrap_or(&1))
    }

    pub(crate) fn client(&mut self, id: usize) -> Client {
        Client::connect(&self.brokers.get_mut(&id).unwrap().address())
    }

    /// Every value in partition 0, from whichever broker leads it meanwhile.
    pub(crate) fn values(&mut self, topic: &str) -> Vec<Vec<u8>> {
        let ids = Vec::from_iter(self.brokers.keys().copied());
        until("a leader serves it", || {
            ids.iter().find_map(|id| self.client(*id).try_values(topic, 0).ok())
        })
    }

    /// Waits until every running process has its place, and every replica is in sync.
    #[track_caller]
    pub(crate) fn until_whole(&mut self) -> Listing {
        // Until a restarted broker is ready, the metadata may still describe its last run.
        self.brokers.values_mut().for_each(|broker| drop(broker.address()));
        self.console().until_whole(self.observers.len().max(1), self.brokers.len())
    }

    pub(crate) fn leading_observer(&self, all: &Listing) -> Option<usize> {
        let address = &all.find("observers", "role", "leader")?["address"];
        (1..=MOST_MEMBERS).find(|number| address == self.observer_address(*number))
    }
}

/// The two of [`THREE`] that are not `member`.
pub(crate) fn others(member: usize) -> [usize; 2] {
    [member % 3 + 1, (member + 1) % 3 + 1]
}
