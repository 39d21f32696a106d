//! Which partitions are read, from where and to where.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use clap::ValueHint;
use millrace::values;
use millrace_client::{Admin, Client, Consumer, OffsetReset, Position, TopicPartition};

use crate::cli::{Failure, output, time};

pub(super) type Offsets = BTreeMap<TopicPartition, i64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    First,
    End,
    Offset(i64),
    Last(i64),
    Time(SystemTime),
}

fn start(text: &str) -> Result<Start, &'static str> {
    match (&*text.trim().to_lowercase(), text.trim().parse::<i64>()) {
        ("start" | "beginning" | "earliest", _) => Ok(Start::First),
        ("end" | "latest", _) => Ok(Start::End),
        (_, Ok(offset @ 0..)) => Ok(Start::Offset(offset)),
        (_, Ok(back)) => Ok(Start::Last(back.saturating_neg())),
        _ => Err("expected start, end, an offset, or -N for the last N; --since takes a time"),
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Range {
    /// What to read
    #[arg(value_name = "TOPIC", required = true, value_hint = ValueHint::Other)]
    topics: Vec<String>,
    /// Read only these partitions
    #[arg(short, long, value_name = "N,...", value_delimiter = ',', conflicts_with = "group")]
    #[arg(alias = "partition", value_parser = values::number::<i32>(0..=i32::MAX.into()))]
    partitions: Vec<i32>,
    /// Where each partition is read from: start, end (which follows), an offset, or -N for its last N
    #[arg(short, long, value_name = "WHERE", default_value = "start", value_parser = start)]
    #[arg(allow_negative_numbers = true)]
    offset: Start,
    /// Start at a time: 2026-01-31T09:30:00Z, 2026-01-31, -2h, or milliseconds since 1970
    #[arg(short, long, value_name = "TIME", allow_hyphen_values = true, value_parser = time::parse)]
    #[arg(conflicts_with_all = ["offset", "group"])]
    since: Option<SystemTime>,
    /// Wait for new messages [default: stop where each partition ended when the command began]
    #[arg(short, long)]
    follow: bool,
}

impl Range {
    pub(super) fn topics(&self) -> BTreeSet<&str> {
        self.topics.iter().map(String::as_str).collect()
    }

    /// From the end to the end there would be nothing to read.
    pub(super) fn follows(&self) -> bool {
        self.follow || self.offset == Start::End
    }

    /// Where a group starts in a partition for which it has committed nothing.
    pub(super) fn group_reset(&self) -> Result<OffsetReset, Failure> {
        match self.offset {
            Start::First => Ok(OffsetReset::Earliest),
            Start::End => Ok(OffsetReset::Latest),
            _ => Err(Failure::new(
                "a group resumes from its committed offsets, so --offset must be start or end; \
                 `millrace group` can move them",
            )),
        }
    }

    /// The chosen partitions, each with its first offset.
    pub(super) async fn partitions(&self, client: &Client) -> Result<Offsets, Failure> {
        let mut firsts = Offsets::new();
        for topic in self.topics() {
            let found = Admin::new(client).describe_topic(topic).await?.partitions;
            if let Some(id) =
                self.partitions.iter().find(|id| !found.iter().any(|it| it.id == **id))
            {
                let last = found.len().saturating_sub(1);
                return Err(Failure::new(format!(
                    "{topic} has no partition {id}; its last is {last}"
                )));
            }
            for partition in found {
                if self.partitions.is_empty() || self.partitions.contains(&partition.id) {
                    let first = partition.start_offset.unwrap_or(0);
                    firsts.insert(TopicPartition::new(topic, partition.id), first);
                }
            }
        }
        Ok(firsts)
    }

    /// Assigns the partitions and moves to the start of each, outside any group.
    pub(super) async fn assign(
        &self,
        client: &Client,
        consumer: &mut Consumer,
        firsts: &Offsets,
        ends: &Offsets,
    ) -> Result<(), Failure> {
        let start = self.since.map_or(self.offset, Start::Time);
        let by_time = match start {
            Start::Time(time) => Admin::new(client).offsets_at(ends.keys().cloned(), time).await?,
            _ => Offsets::new(),
        };
        let furthest = ends.values().copied().max().unwrap_or(0);
        if let Start::Offset(offset) = start
            && offset > furthest
        {
            return Err(Failure::new(format!(
                "offset {offset} is beyond the end, which is {furthest}"
            )));
        }
        consumer.assign(ends.keys().cloned()).await?;
        for ((partition, &end), &first) in ends.iter().zip(firsts.values()) {
            let offset = match start {
                Start::First => first,
                Start::End => end,
                Start::Offset(offset) => offset,
                Start::Last(count) => end - count,
                Start::Time(_) => by_time.get(partition).copied().unwrap_or(end),
            };
            if offset < first && matches!(start, Start::Offset(_)) {
                output::note(format_args!("warning: {partition} now starts at offset {first}"));
            }
            consumer.seek(partition, Position::Offset(offset.max(first).min(end))).await?;
        }
        Ok(())
    }
}
