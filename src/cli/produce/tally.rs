//! What has been sent: a progress bar on a terminal, and a summary at the end.

use std::io::{self, IsTerminal};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

const WITH_TOTAL: &str = "{wide_bar} {percent:>3}%  {msg}, {binary_bytes_per_sec}, {eta} left";
const WITHOUT_TOTAL: &str = "{spinner} {msg}, {binary_bytes}, {binary_bytes_per_sec}";

#[derive(Debug, Default)]
pub(super) struct Tally {
    pub sent: u64,
    /// Of the keys and values that were sent.
    pub bytes: u64,
    /// Refused, or given up on. After a timeout, such a message may be stored all the same.
    pub unconfirmed: u64,
    pub skipped: u64,
    bar: Option<ProgressBar>,
}

impl Tally {
    pub(super) fn with_bar(input_bytes: Option<u64>) -> Self {
        let bar = io::stderr().is_terminal().then(|| {
            let (bar, template) = match input_bytes {
                Some(total) => (ProgressBar::new(total), WITH_TOTAL),
                None => (ProgressBar::no_length(), WITHOUT_TOTAL),
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            bar.with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { bar, ..Self::default() }
    }

    pub(super) fn show(&self, bytes_read: u64) {
        if let Some(bar) = &self.bar {
            bar.set_message(counted(self.sent, "message"));
            bar.set_position(bytes_read);
        }
    }

    /// Takes the bar away.
    pub(super) fn summary(self, topic: &str) -> String {
        let sent = counted(self.sent, "message");
        let mut summary = format!("Sent {sent} ({}) to {topic}", HumanBytes(self.bytes));
        if self.skipped > 0 {
            summary += &format!("; skipped {}", counted(self.skipped, "empty line"));
        }
        if self.unconfirmed > 0 {
            summary += &format!("; {} not acknowledged", HumanCount(self.unconfirmed));
        }
        summary
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
