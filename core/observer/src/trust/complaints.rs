//! Warnings about peers, who may try again many times a second.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::WireError;

/// In each span a warning is logged once, and only so many different ones are.
const SPAN: Duration = Duration::from_secs(10);
const WARNINGS: usize = 8;

struct Complaints {
    since: Option<Instant>,
    made: Vec<String>,
    left_out: u64,
}

impl Complaints {
    const fn new() -> Self {
        Self { since: None, made: Vec::new(), left_out: 0 }
    }

    /// The line to log, if any.
    fn filter(&mut self, warning: String, now: Instant) -> Option<String> {
        if self.since.is_none_or(|since| now >= since + SPAN) {
            (self.since, self.made) = (Some(now), Vec::new());
        }
        if self.made.len() >= WARNINGS || self.made.contains(&warning) {
            self.left_out += 1;
            return None;
        }
        self.made.push(warning.clone());
        Some(match std::mem::take(&mut self.left_out) {
            0 => warning,
            count => format!("{warning} (warnings about peers left out before this: {count})"),
        })
    }
}

/// One allowance serves the whole process, as one log does.
pub(crate) fn complain(warning: impl Display) {
    static COMPLAINTS: Mutex<Complaints> = Mutex::new(Complaints::new());
    let mut complaints = COMPLAINTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(line) = complaints.filter(warning.to_string(), Instant::now()) {
        tracing::warn!("{line}");
    }
}

/// The caller's port is left out, since each try has another.
pub(crate) fn report_refusal_of(caller: Option<SocketAddr>, error: &WireError) {
    if let WireError::Refused(refusal) = error {
        let caller = caller.map_or("a caller that has left".into(), |it| it.ip().to_string());
        complain(format_args!("refused an internal connection from {caller}: {refusal}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_and_floods_are_counted_instead_of_logged() {
        let (mut complaints, start) = (Complaints::new(), Instant::now());
        let mut logged = |warning: usize, now| complaints.filter(warning.to_string(), now);
        assert_eq!(logged(0, start).as_deref(), Some("0"));
        assert_eq!((1..100).filter_map(|warning| logged(warning, start)).count(), WARNINGS - 1);
        assert_eq!(logged(0, start + SPAN / 2), None);
        let line = logged(0, start + SPAN).unwrap();
        assert_eq!(line, "0 (warnings about peers left out before this: 93)");
        assert_eq!(logged(0, start + SPAN), None);
    }
}
