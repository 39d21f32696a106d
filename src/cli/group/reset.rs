//! `millrace group reset`. Every new offset is worked out and checked before any is committed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::SystemTime;

use clap::value_parser;
use millrace_client::{Admin, ErrorKind, TopicPartition};
use serde_json::json;

use super::Selection;
use crate::cli::table::{Block, Format};
use crate::cli::{Failure, output, time, topic};

type Offsets = BTreeMap<TopicPartition, i64>;

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("target").required(true)))]
#[command(after_help = "\
Examples:
  millrace group reset billing --to-start --dry-run
  millrace group reset billing --to-time -2h -t orders
  millrace group reset billing --shift -100 -t orders:0,3")]
pub(super) struct Reset {
    group: String,
    /// Read everything again
    #[arg(long, group = "target")]
    to_start: bool,
    /// Skip all that is there now
    #[arg(long, group = "target")]
    to_end: bool,
    /// Go to this offset, which must lie within each partition
    #[arg(long, group = "target", value_name = "OFFSET")]
    #[arg(value_parser = value_parser!(i64).range(0..))]
    to_offset: Option<i64>,
    /// Go to the first record of this time or later: RFC 3339, milliseconds, or such as -2h
    #[arg(long, group = "target", value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = time::parse)]
    to_time: Option<SystemTime>,
    /// Move forward, or back if negative, stopping at either end
    #[arg(long, group = "target", value_name = "COUNT", allow_negative_numbers = true)]
    shift: Option<i64>,
    /// A topic, or some of its partitions; may be repeated [default: all that have an offset]
    #[arg(short, long = "topic", value_name = "TOPIC[:N,...]")]
    topics: Vec<Selection>,
    /// Show the new offsets, and commit nothing
    #[arg(long)]
    dry_run: bool,
}

impl Reset {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let is_new = self.check_group(admin).await?;
        let committed = admin.committed_offsets(&self.group).await?;
        let mut ranges = BTreeMap::new();
        for Selection { topic, partitions } in self.selections(&committed)? {
            ranges.extend(topic::ranges(admin, &topic, &partitions).await?);
        }
        let by_time = match self.to_time {
            Some(time) => admin.offsets_at(ranges.keys().cloned(), time).await?,
            None => Offsets::new(),
        };

        let (mut rows, mut offsets, mut clamped) = (Vec::new(), Offsets::new(), 0);
        for (place, range) in ranges {
            let old = committed.get(&place).copied();
            let wanted = match by_time.get(&place) {
                Some(offset) => *offset,
                None => self.target(&place, &range, old)?,
            };
            let new = wanted.min(*range.end()).max(*range.start());
            clamped += usize::from(self.shift.is_some() && new != wanted);
            rows.push(json!({
                "topic": &*place.topic,
                "partition": place.partition,
                "old": old,
                "new": new,
                "lag": range.end() - new,
            }));
            offsets.insert(place, new);
        }

        if !self.dry_run {
            admin.set_offsets(&self.group, offsets).await?;
        }
        if clamped > 0 {
            output::note(format_args!(
                "partitions whose shift stops at their start or end: {clamped}"
            ));
        }
        if is_new {
            output::note(format_args!("group {} is new", self.group));
        }
        if self.dry_run {
            output::note("dry run: nothing is committed");
        }
        let columns = ["topic", "partition", "old", "new", "lag"];
        format.print(&rows.into(), |rows| [Block::table(rows, &columns)])
    }

    /// Tells whether the reset would create the group.
    async fn check_group(&self, admin: &Admin) -> Result<bool, Failure> {
        let members = match admin.describe_group(&self.group).await {
            Ok(group) => group.members,
            Err(it) if it.kind() == ErrorKind::GroupNotFound && !self.topics.is_empty() => {
                return Ok(true);
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(first) = members.first() {
            let (group, count, client, host) =
                (&self.group, members.len(), &first.client_id, &first.host);
            let who = match count {
                1 => format!("a member, {client} at {host}: stop it"),
                _ => format!("{count} members, such as {client} at {host}: stop them"),
            };
            let message = format!("group {group} has {who} before resetting the group's offsets");
            // A preview is worth having before the consumers are stopped.
            if !self.dry_run {
                return Err(Failure::new(message));
            }
            output::note(message);
        }
        Ok(false)
    }

    fn selections(&self, committed: &Offsets) -> Result<Vec<Selection>, Failure> {
        if !self.topics.is_empty() {
            return Ok(self.topics.clone());
        }
        if committed.is_empty() {
            let message = format!("group {} has no offsets: name a topic with --topic", self.group);
            return Err(Failure::new(message));
        }
        let places = Vec::from_iter(committed.keys());
        let selections = places.chunk_by(|a, b| a.topic == b.topic).map(|places| Selection {
            topic: places[0].topic.to_string(),
            partitions: places.iter().map(|place| place.partition).collect(),
        });
        Ok(selections.collect())
    }

    fn target(
        &self,
        place: &TopicPartition,
        range: &RangeInclusive<i64>,
        old: Option<i64>,
    ) -> Result<i64, Failure> {
        let (start, end) = (*range.start(), *range.end());
        let refuse = |why: String| Failure::new(format!("{why}, so nothing was changed"));
        match (self.to_offset, self.shift) {
            (Some(offset), _) if range.contains(&offset) => Ok(offset),
            (Some(offset), _) => Err(refuse(format!(
                "offset {offset} is outside {place}, which spans {start} to {end}"
            ))),
            (_, Some(shift)) => old.map(|old| old.saturating_add(shift)).ok_or_else(|| {
                refuse(format!("group {} has no offset for {place} to shift", self.group))
            }),
            _ => Ok(if self.to_start { start } else { end }),
        }
    }
}
