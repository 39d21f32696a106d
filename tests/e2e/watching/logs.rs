//! The log's two formats.

use rustix::process::Signal;
use serde_json::Value;

use crate::process::{Process, broker_command, directory};

const HOSTILE: &str = "a\n2026-01-01T00:00:00Z ERROR forged\u{1b}[2J\u{9b}\"";

/// All that a broker writes when its directory, which it logs as it is, has a hostile name.
fn output(format: &str) -> String {
    let folder = directory();
    let mut command = broker_command(&folder.path().join(HOSTILE), 1);
    let mut broker = Process::spawn(command.args(["--log-format", format]));
    broker.address();
    broker.signal(Signal::TERM);
    assert!(broker.wait().success());
    let output = broker.output();
    assert!(!output.contains(|it: char| it.is_control() && it != '\n'), "{output:?}");
    output
}

#[test]
fn a_name_cannot_forge_a_line_of_text() {
    let output = output("text");
    let line = output.lines().find(|line| line.contains("forged")).unwrap();
    assert!(line.contains("Z  INFO broker "), "{line}");
    assert!(line.ends_with(r#"a\n2026-01-01T00:00:00Z ERROR forged\u{1b}[2J\u{9b}""#), "{line}");
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let output = output("json");
    // These two are on standard output.
    let is_notice = |line: &str| line.starts_with("Millrace is") || line.starts_with("Watch it at");
    let logged = output.lines().filter(|line| !is_notice(line));
    let events: Vec<Value> = logged.map(|line| serde_json::from_str(line).unwrap()).collect();
    let event =
        events.iter().find(|it| it["message"].as_str().unwrap().ends_with(HOSTILE)).unwrap();
    assert_eq!(event["level"], "info");
    assert!(event["target"].as_str().unwrap().starts_with("millrace_broker"));
    assert!(chrono::DateTime::parse_from_rfc3339(event["time"].as_str().unwrap()).is_ok());
}
