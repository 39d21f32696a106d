//! A benchmark's checks and their outcomes.

use std::fmt::{self, Display};
use std::process::ExitCode;
use std::time::Duration;

#[derive(Debug)]
struct Check {
    name: String,
    passed: bool,
    measured: String,
}

#[derive(Debug, Default)]
pub struct Verdict(Vec<Check>);

impl Verdict {
    pub fn add(&mut self, name: &str, passed: bool, measured: impl Display) {
        self.0.push(Check { name: name.into(), passed, measured: measured.to_string() });
    }

    pub fn time_under(&mut self, name: &str, time: Duration, limit: Duration) {
        self.add(name, time < limit, format!("{time:.2?} (limit {limit:?})"));
    }

    /// Prints the outcome, and gives the exit status for it.
    pub fn conclude(outcome: crate::Result<Self>) -> ExitCode {
        match outcome {
            Ok(verdict) => {
                println!("\n{verdict}");
                if verdict.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
            }
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        }
    }

    fn passed(&self) -> bool {
        self.0.iter().all(|check| check.passed)
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check { name, passed, measured } in &self.0 {
            writeln!(f, "{:6}{name:22}{measured}", if *passed { "ok" } else { "FAIL" })?;
        }
        write!(f, "\nThe gate {}", if self.passed() { "passed" } else { "FAILED" })
    }
}
