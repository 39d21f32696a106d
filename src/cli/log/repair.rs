//! `millrace log repair`: a line for each damaged partition, then a summary.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use millrace_broker::StoppedDirectory;
use millrace_storage::inspect::{Replica, Severity};
use millrace_storage::salvage::{LocalDisk, Plan, Proof, Report};
use millrace_storage::{Layout, LogState, StorageError};
use serde_json::json;

use super::{Selection, about, name, span};
use crate::cli::Failure;
use crate::cli::output::{self, Out};

#[derive(Debug, clap::Args)]
pub(super) struct Command {
    #[command(flatten)]
    selection: Selection,
    /// Say what would be lost, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also keep the batches after a destroyed header, though they could be part of a record's value
    #[arg(long)]
    keep_unproven: bool,
}

const PEERS: &str = "warning: a replicated partition is better left to repair itself from a peer, \
                     which loses nothing: just start the broker. Its repaired replica is used only \
                     if no other can lead, and only after ELECT ... FORCE in the observer's console";

fn damaged(directory: &StoppedDirectory, wanted: &[Replica]) -> Result<Vec<Replica>, Failure> {
    let mut found = Vec::new();
    for log in directory.logs.logs(wanted) {
        let ((replica, log), mut is_damaged) = (log.map_err(Failure::new)?, false);
        log.verify(|finding| is_damaged |= finding.severity() == Severity::Damage);
        found.extend(is_damaged.then(|| replica.clone()));
    }
    Ok(found)
}

/// Returns where the originals are.
fn carry_out(plan: Plan<impl LogState>, directory: &Path) -> Result<PathBuf, String> {
    let bytes = plan.report.bytes;
    let no_room = |cause: String| {
        format!("no room for about {bytes} bytes ({cause}): make some, and run this again")
    };
    if let Ok(disk) = rustix::fs::statvfs(directory)
        && let free = disk.f_bfree.saturating_mul(disk.f_frsize)
        && disk.f_blocks > 0
        && free < bytes
    {
        return Err(no_room(format!("{free} are free")));
    }
    let done = plan.carry_out(&LocalDisk).now_or_never().expect("a local disk blocks");
    done.map_err(|error| match &error {
        StorageError::Io(cause)
            if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
        {
            no_room(error.to_string())
        }
        _ => error.to_string(),
    })
}

fn describe(report: &Report, originals: Option<&str>) -> String {
    let lost = match report.lost.is_empty() {
        true => "nothing".into(),
        false => Vec::from_iter(report.lost.iter().map(span)).join(", "),
    };
    let verb = if originals.is_some() { "lost" } else { "would lose" };
    let mut parts =
        vec![format!("{verb} {lost}"), format!("the next offset is {}", report.offsets.end)];
    if report.is_end_unknown {
        parts.push("it may have had later records, of which no trace is left".into());
    }
    if let unproven @ 1.. = report.unproven {
        let effect = if originals.is_some() { "would have kept" } else { "would keep" };
        parts.push(format!("--keep-unproven {effect} {unproven} of those"));
    }
    parts.extend(originals.map(|path| format!("the originals are in {path}")));
    parts.join("; ")
}

pub(super) fn run(Command { selection, dry_run, keep_unproven }: &Command) -> Result<(), Failure> {
    let path = &selection.directory;
    let open = if *dry_run { StoppedDirectory::open } else { StoppedDirectory::open_to_repair };
    let (directory, wanted) = selection.select(open(path).map_err(Failure::new)?)?;
    let damaged = damaged(&directory, &wanted)?;
    if !damaged.is_empty() {
        output::note(PEERS);
    }

    // The work goes on when the output is closed, and when one partition fails.
    let (mut out, mut written, mut failed) = (Out::new(), Ok(()), 0);
    let proof = if *keep_unproven { Proof::Consecutive } else { Proof::Strict };
    for (replica, plan) in directory.logs.plans(&damaged, proof) {
        let outcome = plan.map_err(|error| error.to_string()).and_then(|plan| {
            let report = plan.report.clone();
            Ok((report, (!dry_run).then(|| carry_out(plan, path)).transpose()?))
        });
        let (report, originals) = match outcome {
            Ok((report, originals)) => (report, originals.map(|it| selection.shorten(&it))),
            Err(cause) => {
                output::note(format_args!("error: cannot repair {}: {cause}", name(replica)));
                failed += 1;
                continue;
            }
        };
        let lost = report.lost.iter().map(|it| json!({ "start": it.start.0, "end": it.end.0 }));
        let fields = json!({
            "kind": "repair", "start": report.offsets.start.0, "end": report.offsets.end.0,
            "lost": Vec::from_iter(lost), "unproven": report.unproven,
            "end_unknown": report.is_end_unknown, "bytes": report.bytes, "originals": originals,
        });
        let text = format!("{}: {}", name(replica), describe(&report, originals.as_deref()));
        written = written.and(selection.print(&mut out, &text, &about(Some(replica), fields)));
    }

    // A start deals with a damaged journal, and makes the store's directories again.
    let stores = Layout::new(path).directories();
    let mut others = directory.verify_shared_files();
    others.retain(|it| it.severity() == Severity::Damage);
    others.retain(|it| {
        it.problem.kind() == "unreadable" || !stores.iter().any(|own| it.path.starts_with(own))
    });
    others.iter().for_each(|finding| output::note(selection.describe(None, finding)));

    let (partitions, damaged) = (wanted.len(), damaged.len());
    let repaired = if *dry_run { 0 } else { damaged - failed };
    let text = format!("checked: partitions {partitions}; damaged {damaged}, repaired {repaired}");
    let summary = json!({
        "kind": "summary", "partitions": partitions, "damaged": damaged, "repaired": repaired,
    });
    written = written.and(selection.print(&mut out, &text, &summary));
    match failed + others.len() {
        0 => Ok(written?),
        _ => Err(Failure::new(format!("{} has damage that was not repaired", path.display()))),
    }
}
