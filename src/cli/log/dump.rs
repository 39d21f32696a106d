//! `millrace log dump`: partitions, segments, batches or records, as the broker would serve them.

use std::io::{self, Write};
use std::ops::Range;

use millrace_protocol::Offset;
use millrace_protocol::batch::{Marker, Record};
use millrace_storage::LogState;
use millrace_storage::inspect::{Batch, Finding, LogView, Replica, Severity};
use serde_json::{Value, json};

use super::{Selection, about, label, listing, name, span, text_line};
use crate::cli::json::{Data, Header, Line};
use crate::cli::output::{self, Out, printable};
use crate::cli::table::Block;
use crate::cli::{Failure, time};

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("depth")))]
pub(super) struct Command {
    #[command(flatten)]
    selection: Selection,
    /// List segments
    #[arg(long, group = "depth")]
    segments: bool,
    /// Print each batch's header and place
    #[arg(long, group = "depth")]
    batches: bool,
    /// Print each record
    #[arg(long, group = "depth")]
    records: bool,
    /// The first offset to show
    #[arg(long, value_name = "OFFSET", requires = "depth", value_parser = clap::value_parser!(i64).range(0..))]
    from: Option<i64>,
    /// The last offset to show
    #[arg(long, value_name = "OFFSET", requires = "depth", value_parser = clap::value_parser!(i64).range(0..))]
    to: Option<i64>,
}

struct Dump<'a> {
    command: &'a Command,
    out: Out,
    /// A listing in text, which is printed at the end so that its columns line up.
    rows: Vec<Value>,
    has_met_damage: bool,
}

fn overlap(a: &Range<Offset>, b: &Range<Offset>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub(super) fn run(command: &Command) -> Result<(), Failure> {
    if let Some((from, to)) = command.from.zip(command.to).filter(|(from, to)| from > to) {
        return Err(Failure::new(format!("--from {from} is after --to {to}")));
    }
    let (directory, wanted) = command.selection.open()?;
    let mut dump = Dump { command, out: Out::new(), rows: Vec::new(), has_met_damage: false };
    directory.logs.findings.iter().try_for_each(|finding| dump.warn(None, finding))?;
    for log in directory.logs.logs(&wanted) {
        let (replica, log) = log.map_err(Failure::new)?;
        dump.log(replica, &log)?;
    }
    if !(command.selection.json || command.batches || command.records) {
        let columns = match command.segments {
            true => listing::SEGMENT_COLUMNS,
            false => listing::PARTITION_COLUMNS,
        };
        Block::table(&dump.rows.into(), columns).write(&mut dump.out)?;
    }
    dump.out.flush()?;
    match dump.has_met_damage {
        true => Err(Failure::new("there is damage, so the output may be incomplete")),
        false => Ok(()),
    }
}

impl Dump<'_> {
    /// Lesser findings do not change what is shown, and are left to `verify`.
    fn warn(&mut self, replica: Option<&Replica>, finding: &Finding) -> io::Result<()> {
        if finding.severity() == Severity::Damage {
            self.has_met_damage = true;
            self.out.flush()?;
            output::note(self.command.selection.describe(replica, finding));
        }
        Ok(())
    }

    fn row(&mut self, row: Value) -> io::Result<()> {
        if self.command.selection.json {
            return output::json_line(&mut self.out, &row);
        }
        self.rows.push(row);
        Ok(())
    }

    fn log<S: LogState>(&mut self, replica: &Replica, log: &LogView<S>) -> io::Result<()> {
        let &Command { ref selection, segments, batches, records, from, to } = self.command;
        log.findings.iter().try_for_each(|finding| self.warn(Some(replica), finding))?;
        if !(segments || batches || records) {
            return self.row(listing::partition(replica, log));
        }
        let end = Offset(to.map_or(i64::MAX, |last| last.saturating_add(1)));
        let wanted = log.start.max(Offset(from.unwrap_or(0)))..end;
        for segment in log.segments.iter().filter(|it| overlap(&it.offsets(), &wanted)) {
            if segments {
                self.row(listing::segment(selection, replica, segment))?;
                continue;
            }
            for item in log.batches(segment) {
                let offsets = match &item {
                    Ok(batch) => batch.offsets(),
                    Err(finding) => finding.offsets.clone().unwrap_or(segment.offsets()),
                };
                match item {
                    _ if offsets.start >= wanted.end => break,
                    _ if !overlap(&offsets, &wanted) => {}
                    Ok(batch) if batches => self.batch(replica, &batch)?,
                    // A consumer never sees the records of a control batch.
                    Ok(batch) if batch.header.is_control() => {}
                    Ok(batch) => self.records(replica, &batch, &wanted)?,
                    Err(finding) => self.warn(Some(replica), &finding)?,
                }
            }
        }
        Ok(())
    }

    fn batch(&mut self, replica: &Replica, batch: &Batch<'_>) -> io::Result<()> {
        let (header, selection) = (&batch.header, &self.command.selection);
        let codec =
            header.compression().map_or("unknown".into(), |it| format!("{it:?}").to_lowercase());
        let file = selection.shorten(batch.path);
        let producer = (header.producer_id() >= 0)
            .then(|| (header.producer_id(), header.producer_epoch(), header.base_sequence()));
        let marker = Marker::decode(&batch.data)
            .map(|it| (if it.commits { "commit" } else { "abort" }, it.coordinator_epoch));
        let flags = [
            ("transactional", header.is_transactional()),
            ("control", header.is_control()),
            ("log_append_time", header.is_log_append_time()),
        ];
        if selection.json {
            let mut fields = json!({
                "start": header.base_offset().0,
                "end": header.next_offset().0,
                "records": header.record_count(),
                "leader_epoch": header.leader_epoch().0,
                "max_timestamp": header.max_timestamp(),
                "compression": codec,
                "producer": producer.map(|(id, epoch, sequence)| {
                    json!({ "id": id, "epoch": epoch, "sequence": sequence })
                }),
                "marker": marker.map(|(outcome, coordinator_epoch)| {
                    json!({ "outcome": outcome, "coordinator_epoch": coordinator_epoch })
                }),
                "file": file,
                "byte": batch.byte,
                "bytes": batch.data.len(),
            });
            flags.into_iter().for_each(|(flag, is_set)| fields[flag] = is_set.into());
            return output::json_line(&mut self.out, &about(Some(replica), fields));
        }
        let mut parts = vec![
            format!(
                "{} {}: records {}",
                name(replica),
                span(&batch.offsets()),
                header.record_count()
            ),
            format!("epoch {}", header.leader_epoch()),
            format!("time {}", time::format(header.max_timestamp())),
            format!("compression {codec}"),
        ];
        parts.extend(producer.map(|(id, epoch, first)| match marker {
            Some((outcome, coordinator_epoch)) => {
                format!(
                    "producer {id}:{epoch}, {outcome} marker, coordinator epoch {coordinator_epoch}"
                )
            }
            None => format!("producer {id}:{epoch}, sequence {first}"),
        }));
        // Every marker is transactional and a control batch.
        let flags = flags.into_iter().skip(if marker.is_some() { 2 } else { 0 });
        parts.extend(flags.filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.into()));
        parts.push(format!("{} bytes at {} of {file}", batch.data.len(), batch.byte));
        text_line(&mut self.out, &parts.join(", "))
    }

    fn records(
        &mut self,
        replica: &Replica,
        batch: &Batch<'_>,
        wanted: &Range<Offset>,
    ) -> io::Result<()> {
        let (mut written, name) = (Ok(()), name(replica));
        let parsed = batch.records(|record| {
            if written.is_ok() && wanted.contains(&record.offset) {
                written = match self.command.selection.json {
                    true => output::json_line(&mut self.out, &as_json(replica, record)),
                    false => as_text(&mut self.out, &name, record),
                };
            }
        });
        written?;
        parsed.or_else(|finding| self.warn(Some(replica), &finding))
    }
}

/// The form that `consume` writes and `produce` reads.
fn as_json<'a>(replica: &'a Replica, record: Record<'a>) -> Line<'a> {
    let data = |bytes: Option<&'a [u8]>| bytes.map(|bytes| Data(bytes.into()));
    let header = |(key, value)| Header { key: String::from_utf8_lossy(key), value: data(value) };
    Line {
        topic: label(replica).map(|it| (*it.topic).into()),
        partition: label(replica).map(|it| it.partition),
        offset: Some(record.offset.0),
        timestamp: Some(record.timestamp),
        key: data(record.key),
        value: data(record.value),
        headers: record.headers.map(header).collect(),
    }
}

fn as_text(out: &mut Out, name: &str, record: Record<'_>) -> io::Result<()> {
    let quoted = |bytes: Option<&[u8]>| {
        bytes
            .map_or("null".into(), |bytes| format!("\"{}\"", printable(bytes).replace('"', "\\\"")))
    };
    let (name, time) = (printable(name.as_bytes()), time::format(record.timestamp));
    write!(
        out,
        "{name} {} {time} key={} value={}",
        record.offset,
        quoted(record.key),
        quoted(record.value)
    )?;
    for (key, value) in record.headers {
        write!(out, " {}={}", quoted(Some(key)), quoted(value))?;
    }
    writeln!(out)
}
