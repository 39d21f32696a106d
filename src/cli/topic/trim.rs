//! `millrace topic trim`: deleting the records before an offset or a time.

use std::collections::BTreeMap;
use std::time::SystemTime;

use clap::value_parser;
use millrace_client::Admin;
use serde_json::json;

use crate::cli::table::{Block, Format};
use crate::cli::{Failure, output, time};

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("point").required(true)))]
#[command(after_help = "\
Examples:
  millrace topic trim orders --before-time -7d --dry-run
  millrace topic trim orders -p 0,3 --before-offset 1000")]
pub(super) struct Trim {
    topic: String,
    /// Delete the records before this offset
    #[arg(long, group = "point", value_name = "OFFSET")]
    #[arg(value_parser = value_parser!(i64).range(0..))]
    before_offset: Option<i64>,
    /// Delete up to the first record of this time or later: RFC 3339, milliseconds, or such as -2h
    #[arg(long, group = "point", value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = time::parse)]
    before_time: Option<SystemTime>,
    /// Delete every record
    #[arg(long, group = "point")]
    all: bool,
    /// Only these partitions
    #[arg(short, long, value_name = "N,...", value_delimiter = ',')]
    partitions: Vec<i32>,
    /// Show what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Trim {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let ranges = super::ranges(admin, &self.topic, &self.partitions).await?;
        let by_time = match self.before_time {
            Some(time) => admin.offsets_at(ranges.iter().map(|it| it.0.clone()), time).await?,
            None => BTreeMap::new(),
        };
        let (mut rows, mut cuts) = (Vec::new(), Vec::new());
        for (place, range) in ranges {
            let (start, end) = range.into_inner();
            if let Some(offset) = self.before_offset.filter(|offset| *offset > end) {
                let message = format!("offset {offset} is beyond the end of {place}, {end}");
                return Err(Failure::new(format!("{message}, so nothing was deleted")));
            }
            let wanted = self.before_offset.or(by_time.get(&place).copied()).unwrap_or(end);
            let new_start = wanted.min(end).max(start);
            rows.push(json!({
                "partition": place.partition,
                "old_start": start,
                "new_start": new_start,
                "end": end,
            }));
            cuts.push((place, new_start));
        }
        if self.dry_run {
            output::note("dry run: nothing is deleted");
        } else {
            admin.delete_records(cuts).await?;
        }
        let columns = ["partition", "old_start", "new_start", "end"];
        format.print(&rows.into(), |rows| [Block::table(rows, &columns)])
    }
}
