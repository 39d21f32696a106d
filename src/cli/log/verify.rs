//! `millrace log verify`: a line for each finding, then a summary.

use std::io;

use millrace_storage::inspect::{Finding, Replica, Severity, Totals};
use serde_json::json;

use super::{Selection, about};
use crate::cli::Failure;
use crate::cli::output::Out;

#[derive(Debug, clap::Args)]
pub(super) struct Command {
    #[command(flatten)]
    selection: Selection,
    /// Exit with 1 for a warning too
    #[arg(long)]
    strict: bool,
}

/// It goes on when its output is closed, since the exit status must still tell the truth.
struct Report<'a> {
    selection: &'a Selection,
    out: Out,
    written: io::Result<()>,
    /// By severity.
    counts: [u64; 3],
}

impl Report<'_> {
    fn print(&mut self, text: &str, json: &serde_json::Value) {
        if self.written.is_ok() {
            self.written = self.selection.print(&mut self.out, text, json);
        }
    }

    fn add(&mut self, replica: Option<&Replica>, finding: &Finding) {
        self.counts[finding.severity() as usize] += 1;
        let fields = json!({
            "severity": finding.severity().to_string(),
            "kind": finding.problem.kind(),
            "file": self.selection.shorten(&finding.path),
            "byte": finding.byte,
            "start": finding.offsets.as_ref().map(|it| it.start.0),
            "end": finding.offsets.as_ref().map(|it| it.end.0),
            "message": finding.problem.to_string(),
        });
        self.print(&self.selection.describe(replica, finding), &about(replica, fields));
    }
}

pub(super) fn run(Command { selection, strict }: &Command) -> Result<(), Failure> {
    let (directory, wanted) = selection.open()?;
    let mut report = Report { selection, out: Out::new(), written: Ok(()), counts: [0; 3] };
    directory.verify_shared_files().iter().for_each(|finding| report.add(None, finding));
    let mut totals = Totals::default();
    for log in directory.logs.logs(&wanted) {
        let (replica, log) = log.map_err(Failure::new)?;
        totals += log.verify(|finding| report.add(Some(replica), &finding));
    }

    let Totals { segments, batches, records, bytes } = totals;
    let (partitions, journals) = (wanted.len(), directory.logs.live_journals());
    let [harmless, warnings, damage] = [Severity::Harmless, Severity::Warning, Severity::Damage]
        .map(|it| report.counts[it as usize]);
    let text = format!(
        "checked: partitions {partitions}, live journals {journals}, segments {segments}, batches \
         {batches}, records {records}, bytes {bytes}; found: damage {damage}, warnings {warnings}, \
         harmless {harmless}"
    );
    let summary = json!({
        "kind": "summary", "partitions": partitions, "live_journals": journals, "segments": segments,
        "batches": batches, "records": records, "bytes": bytes,
        "damage": damage, "warnings": warnings, "harmless": harmless,
    });
    report.print(&text, &summary);
    let path = selection.directory.display();
    match (damage, warnings) {
        (1.., _) => Err(Failure::new(format!("{path} is damaged"))),
        (0, 1..) if *strict => Err(Failure::new(format!("{path} has warnings"))),
        _ => Ok(report.written?),
    }
}
