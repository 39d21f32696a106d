//! Live progress on standard error.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Options;

const BAR_STEPS: u64 = 1000;
const BAR_INTERVAL: Duration = Duration::from_millis(250);
const LINE_INTERVAL: Duration = Duration::from_secs(1);

/// A run's totals at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub elapsed: Duration,
    pub acknowledged: u64,
    pub read: u64,
}

#[derive(Debug)]
pub(crate) struct Progress<'a> {
    options: &'a Options,
    /// `None` when standard error is not a terminal.
    bar: Option<ProgressBar>,
    shown: Totals,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        let bar = (!options.quiet && io::stderr().is_terminal()).then(|| {
            let style =
                ProgressStyle::with_template("{bar:12} {wide_msg}").expect("the template is valid");
            ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { options, bar, shown: Totals::default() }
    }

    /// Shows `totals`, if it is time to.
    pub(crate) fn update(&mut self, doing: &str, totals: Totals) {
        let interval = totals.elapsed.saturating_sub(self.shown.elapsed);
        if self.options.quiet
            || interval < if self.bar.is_some() { BAR_INTERVAL } else { LINE_INTERVAL }
        {
            return;
        }
        let rate =
            |now: u64, before: u64| now.saturating_sub(before) as f64 / interval.as_secs_f64();
        let line = format!(
            "{:4.0} s  {doing}: {} acknowledged ({:.0}/s), {} read ({:.0}/s)",
            totals.elapsed.as_secs_f64(),
            totals.acknowledged,
            rate(totals.acknowledged, self.shown.acknowledged),
            totals.read,
            rate(totals.read, self.shown.read),
        );
        self.shown = totals;
        match &self.bar {
            Some(bar) => {
                bar.set_position((self.fraction_done() * BAR_STEPS as f64) as u64);
                bar.set_message(line);
            }
            // A closed standard error is no reason to end a run.
            None => _ = writeln!(io::stderr(), "{line}"),
        }
    }

    fn fraction_done(&self) -> f64 {
        let Totals { elapsed, acknowledged, read } = self.shown;
        let by_time = self.options.time_limit().map(|limit| elapsed.div_duration_f64(limit));
        let by_count =
            self.options.records.map(|limit| acknowledged.max(read) as f64 / limit as f64);
        by_time.unwrap_or(0.0).max(by_count.unwrap_or(0.0)).min(1.0)
    }
}
