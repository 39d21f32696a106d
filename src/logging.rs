//! Logs go to standard error, and a panic on any thread stops the process.
//!
//! Messages hold names that clients chose. Each event is made one line here, with nothing in it
//! that a terminal would obey, so that no caller has to think of that.

use std::fmt::{self, Write as _};
use std::io::Write as _;

use chrono::{SecondsFormat, Utc};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn start(level: LevelFilter, format: Format) {
    // Libraries log their inner workings at levels meant for an operator.
    let libraries =
        if level == LevelFilter::TRACE { LevelFilter::INFO } else { LevelFilter::ERROR };
    let targets = Targets::new().with_target("millrace", level).with_default(libraries.min(level));
    tracing_subscriber::registry().with(Lines(format)).with(targets).init();

    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        match format {
            Format::Text => report(panic),
            Format::Json => write(format, Level::ERROR, "panic", &panic.to_string()),
        }
        std::process::abort();
    }));
}

struct Lines(Format);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, about) = (Message::default(), event.metadata());
        event.record(&mut message);
        write(self.0, *about.level(), about.target(), &message.0);
    }
}

/// An event's text. Only libraries give other fields, which are added to it.
#[derive(Default)]
struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let gap = if self.0.is_empty() { "" } else { " " };
        let _ = match field.name() {
            "message" => write!(self.0, "{gap}{value:?}"),
            name => write!(self.0, "{gap}{name}={value:?}"),
        };
    }
}

/// In one call, so that the lines of two threads never mix.
fn write(format: Format, level: Level, target: &str, message: &str) {
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    let _ = std::io::stderr().write_all(line(format, &time, level, target, message).as_bytes());
}

fn line(format: Format, time: &str, level: Level, target: &str, message: &str) -> String {
    match format {
        Format::Text => {
            let message = escape(message, |unsafe_one| unsafe_one.escape_default().to_string());
            format!("{time} {:>5} {message}\n", level.as_str())
        }
        Format::Json => {
            let level = level.as_str().to_lowercase();
            let [target, message] = [target, message].map(|text| {
                let quoted = serde_json::Value::from(text).to_string();
                escape(&quoted, |unsafe_one| format!("\\u{:04x}", u32::from(unsafe_one)))
            });
            format!(
                r#"{{"time":"{time}","level":"{level}","target":{target},"message":{message}}}"#
            ) + "\n"
        }
    }
}

/// Replaces control characters, Unicode's own line breaks, and the marks that reorder text.
fn escape(text: &str, replacement: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let moves_text = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        match character.is_control() || moves_text {
            true => escaped += &replacement(character),
            false => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é \"a\\b\"\n ERROR\r\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}";

    #[test]
    fn text_stays_on_its_line_and_gives_a_terminal_no_orders() {
        let expected = r#"noon  WARN é "a\b"\n ERROR\r\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}"#;
        assert_eq!(line(Format::Text, "noon", Level::WARN, "m", HOSTILE), format!("{expected}\n"));
    }

    #[test]
    fn json_does_too_and_reads_back_as_it_was() {
        let line = line(Format::Json, "noon", Level::WARN, "m", HOSTILE);
        assert!(line.strip_suffix('\n').unwrap().chars().all(|it| matches!(it, ' '..='~' | 'é')));
        let expected =
            serde_json::json!({"time": "noon", "level": "warn", "target": "m", "message": HOSTILE});
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap(), expected);
    }
}
