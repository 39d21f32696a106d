//! Giving commands through `observer --connect`, and reading its tables.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::process::{OBSERVER, Process, until};

/// Each look starts a process, which should not starve those that it looks at.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Console {
    pub observer: String,
    pub flags: Vec<String>,
}

/// The answer to a command, as `--json` gives it.
pub(crate) struct Listing(pub Value);

impl Console {
    pub(crate) fn at(observer: String) -> Self {
        Self { observer, flags: Vec::new() }
    }

    pub(crate) fn begin(&self, line: &str) -> Process {
        let mut command = Command::new(OBSERVER);
        command.args(["--connect", &self.observer, "--json", "--log-level", "off", "-c", line]);
        Process::spawn(command.args(&self.flags))
    }

    pub(crate) fn ask(&self, line: &str) -> Listing {
        let mut process = self.begin(line);
        let status = process.wait();
        // DISCONNECT shows its progress on standard error.
        let output = process.output();
        let lines =
            output.lines().filter(|line| !line.contains("left to move") || line.starts_with('{'));
        let answer: Value = serde_json::from_str(&String::from_iter(lines)).expect(&output);
        assert_eq!(status.code(), Some(if answer["ok"] == true { 0 } else { 1 }), "{answer}");
        Listing(answer)
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Listing {
        let answer = self.ask(line);
        assert_eq!(answer.0["ok"], true, "{line}: {}", answer.0);
        answer
    }

    #[track_caller]
    pub(crate) fn check_refusal(&self, line: &str, words: &str) {
        let Listing(answer) = self.ask(line);
        let error = answer["error"].as_str().unwrap_or_default();
        assert!(answer["ok"] == false && error.contains(words), "{line}: {answer}");
    }

    /// The first answer to LIST ALL that is as wanted.
    #[track_caller]
    pub(crate) fn until(&self, what: &str, is_wanted: impl Fn(&Listing) -> bool) -> Listing {
        let mut last = Value::Null;
        until(what, || {
            let listing = self.ask("LIST ALL");
            if listing.0["ok"] == true && is_wanted(&listing) {
                return Some(listing);
            }
            // The test harness shows this only for a failure.
            if last != listing.0 {
                println!("waiting until {what}: {}", listing.0);
                last = listing.0;
            }
            std::thread::sleep(LOOK_INTERVAL);
            None
        })
    }

    /// Waits for this many voters and live brokers, with every replica in sync.
    #[track_caller]
    pub(crate) fn until_whole(&self, observers: usize, brokers: usize) -> Listing {
        self.until("the cluster is whole", |all| {
            let is_voting = |row: &&Value| row["role"] != "learner" && row["reachable"] == true;
            all.rows("observers").iter().filter(is_voting).count() == observers
                && all.find("observers", "role", "leader").is_some()
                && all.rows("brokers").iter().filter(|row| row["state"] == "alive").count()
                    == brokers
                && all.is_healthy()
        })
    }
}

impl Listing {
    pub(crate) fn rows(&self, table: &str) -> &[Value] {
        self.0[table].as_array().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn find(&self, table: &str, column: &str, text: &str) -> Option<&Value> {
        self.rows(table).iter().find(|row| row[column] == text)
    }

    /// The leader of a partition such as `orders/0`.
    pub(crate) fn leader(&self, partition: &str) -> Option<usize> {
        Some(self.find("partitions", "id", partition)?["leader"].as_u64()? as usize)
    }

    /// One of a partition's sets of brokers, such as `isr`, sorted.
    pub(crate) fn brokers(&self, partition: &str, column: &str) -> Vec<usize> {
        let row = self.find("partitions", "id", partition).unwrap();
        let mut ids: Vec<usize> = serde_json::from_value(row[column].clone()).unwrap();
        ids.sort_unstable();
        ids
    }

    /// How many `replicas` or `leaders` a broker has.
    pub(crate) fn count(&self, broker: usize, column: &str) -> usize {
        let row = self.rows("brokers").iter().find(|row| row["id"] == broker);
        row.map_or(0, |row| row[column].as_u64().unwrap() as usize)
    }

    /// Whether every replica is in sync, and none is moving.
    pub(crate) fn is_healthy(&self) -> bool {
        self.rows("partitions").iter().all(|row| row["state"] == "healthy")
    }

    /// Whether every partition has a leader, and this broker is in no ISR.
    pub(crate) fn does_without(&self, broker: usize) -> bool {
        self.rows("partitions").iter().all(|row| {
            !row["leader"].is_null() && row["isr"].as_array().unwrap().iter().all(|id| id != broker)
        })
    }
}
