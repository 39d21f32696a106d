//! The gate's checks and their outcomes.

use std::fmt::{self, Display};
use std::time::Duration;

#[derive(Debug)]
struct Check {
    name: &'static str,
    passed: bool,
    measured: String,
}

#[derive(Debug, Default)]
pub(crate) struct Verdict(Vec<Check>);

impl Verdict {
    pub(crate) fn add(&mut self, name: &'static str, passed: bool, measured: impl Display) {
        self.0.push(Check { name, passed, measured: measured.to_string() });
    }

    pub(crate) fn time_under(&mut self, name: &'static str, time: Duration, limit: Duration) {
        self.add(name, time < limit, format!("{time:.2?} (limit {limit:?})"));
    }

    pub(crate) fn passed(&self) -> bool {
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
