//! Giving commands through `observer --connect`, and reading its tables.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::process::{OBSERVER, Process, until};

/// Each look starts a process, which should not starve those that it looks at.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// The console of the observer at this address.
pub(super) struct Console(pub String);

/// The answer to a command, as `--json` gives it.
pub(super) struct Listing(pub Value);

impl Console {
    pub(super) fn ask(&self, line: &str) -> Listing {
        let mut command = Command::new(OBSERVER);
        command.args(["--connect", &self.0, "--json", "--log-level", "off", "-c", line]);
        let mut process = Process::spawn(&mut command);
        let status = process.wait();
        let answer: Value = serde_json::from_str(&process.output()).unwrap();
        assert_eq!(status.code(), Some(if answer["ok"] == true { 0 } else { 1 }), "{answer}");
        Listing(answer)
    }

    #[track_caller]
    pub(super) fn run(&self, line: &str) -> Listing {
        let answer = self.ask(line);
        assert_eq!(answer.0["ok"], true, "{line}: {}", answer.0);
        answer
    }

    #[track_caller]
    pub(super) fn check_refusal(&self, line: &str, words: &str) {
        let Listing(answer) = self.ask(line);
        let error = answer["error"].as_str().unwrap_or_default();
        assert!(answer["ok"] == false && error.contains(words), "{line}: {answer}");
    }

    /// The first answer to LIST ALL that is as wanted.
    #[track_caller]
    pub(super) fn until(&self, what: &str, is_wanted: impl Fn(&Listing) -> bool) -> Listing {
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
    pub(super) fn until_whole(&self, observers: usize, brokers: usize) -> Listing {
        self.until("the cluster is whole", |all| {
            let is_voting = |row: &&Value| row["role"] != "learner" && row["reachable"] == true;
            all.rows("observers").iter().filter(is_voting).count() == observers
                && all.find("observers", "role", "leader").is_some()
                && all.rows("brokers").iter().filter(|row| row["state"] == "alive").count()
                    == brokers
                && all.rows("partitions").iter().all(|row| row["state"] == "healthy")
        })
    }
}

impl Listing {
    pub(super) fn rows(&self, table: &str) -> &[Value] {
        self.0[table].as_array().map_or(&[], Vec::as_slice)
    }

    pub(super) fn find(&self, table: &str, column: &str, text: &str) -> Option<&Value> {
        self.rows(table).iter().find(|row| row[column] == text)
    }

    /// The leader of a partition such as `orders/0`.
    pub(super) fn leader(&self, partition: &str) -> Option<usize> {
        Some(self.find("partitions", "id", partition)?["leader"].as_u64()? as usize)
    }

    /// Whether every partition has a leader, and this broker is in no ISR.
    pub(super) fn does_without(&self, broker: usize) -> bool {
        self.rows("partitions").iter().all(|row| {
            !row["leader"].is_null() && row["isr"].as_array().unwrap().iter().all(|id| id != broker)
        })
    }
}
